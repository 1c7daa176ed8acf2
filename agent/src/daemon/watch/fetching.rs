//! Fetches each target's readings, and works out which of them were its own.

use std::{collections::HashSet, sync::Arc};

use anyhow::Result;
use log::debug;
use scull_cluster::{Allocation, JobId, Step, Target, Timestamp};
use scull_series::Occupancy;
use scull_store::Store;
use scull_telemetry::{Probes, Source};

use crate::{
    config::Config,
    daemon::series::{MOST_TICKS_FETCHED, Traces},
};

pub struct Fetcher {
    pub traces: Traces,
    previous: (Timestamp, Arc<[Allocation]>),
    /// The steps that have ended in running jobs, while their readings may be still to fetch.
    /// `None` after a gap in the listings.
    ended_steps: Option<Vec<(JobId, Step)>>,
}

impl Fetcher {
    /// `None` where the site has named no source of power.
    pub fn open(config: &Config, probes: &Arc<Probes>) -> Result<Option<Fetcher>> {
        let Some(power) = &config.power else { return Ok(None) };
        let source = Source::open(power, config.slurm_client())?.with_probes(probes);
        let traces = Traces::new(source, config.tick.as_secs() as i64, MOST_TICKS_FETCHED);
        Ok(Some(Fetcher { traces, previous: Default::default(), ended_steps: None }))
    }

    pub fn fetch(
        &mut self,
        config: &Config,
        store: &Store,
        targets: &[Target<'_>],
        (time, allocations): (Timestamp, &Arc<[Allocation]>),
    ) -> Result<()> {
        let tick_s = config.tick.as_secs() as i64;
        let (previous_time, previous) =
            std::mem::replace(&mut self.previous, (time, allocations.clone()));
        self.ended_steps.take_if(|_| time - previous_time > 2 * tick_s);
        let running: HashSet<_> = allocations
            .iter()
            .flat_map(Allocation::step_parts)
            .map(|it| (&it.job_id, it.number))
            .collect();
        for it in previous.iter().flat_map(Allocation::step_parts) {
            if let Some(ended) =
                self.ended_steps.as_mut().filter(|_| !running.contains(&(&it.job_id, it.number)))
            {
                let (number, start, node_list) =
                    (it.number, it.start, it.node_list.as_str().into());
                ended.push((
                    it.job_id.clone(),
                    Step { number, start, end: previous_time, node_list, ..Step::default() },
                ));
            }
        }

        let ids: HashSet<_> = targets.iter().map(Target::id).collect();
        let finished = self.traces.take_finished(|id| ids.contains(id));
        if !finished.is_empty() && !config.dynamic.keep_power.is_zero() {
            store.atomically(|| {
                finished.iter().try_for_each(|(id, it)| store.put_step_power(&id.run.id, it))
            })?;
        }
        self.traces.of_jobs = Default::default();
        self.traces.sync_idle_power(store)?;
        let time = self.traces.latest_readable(time);
        let occupancy_since = |from: Timestamp| {
            let mut occupancy = Occupancy::default();
            occupancy.add_active(allocations, time);
            occupancy.add_active(&previous, previous_time);
            occupancy.add_ended(&store.ended_since(from - tick_s)?);
            anyhow::Ok(occupancy)
        };
        // A job's GPUs are watched between its steps too.
        if targets.is_empty() && !allocations.iter().any(Allocation::has_gpus) {
            self.ended_steps = Some(Vec::new());
            // With no step to judge, a source that is down harms nobody.
            if let Err(error) = self.traces.learn_idle_power(time, &occupancy_since(time)?) {
                debug!("reading the idle nodes' power: {error:#}");
            }
            return Ok(());
        }
        let lacking = self.traces.earliest_lacking(targets, time)?;
        // A neighbour or a step that left unseen would look like a fall in power, so the past is
        // read only where sacct says who was there.
        let mut knows_past =
            store.synced_until()?.is_some_and(|until| until >= time - 2 * tick_s - 60);
        let ended_steps = self.ended_steps.get_or_insert_with(|| {
            let with_steps = allocations.iter().filter(|it| !it.steps.is_empty());
            let jobs: Vec<_> = with_steps.flat_map(|it| &it.components).collect();
            config
                .slurm_client()
                .finished_steps(&jobs)
                .inspect_err(|_| knows_past = false)
                .unwrap_or_default()
        });
        let from = if knows_past { lacking } else { time };
        ended_steps.retain(|(_, step)| step.end >= from - tick_s);
        let mut occupancy = occupancy_since(from)?;
        occupancy.add_ended_steps(ended_steps);
        let extended = self.traces.extend(targets, from, time, &occupancy);
        self.ended_steps.take_if(|_| extended.is_err() && !knows_past);
        extended
    }
}
