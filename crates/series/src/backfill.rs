//! Cuts a whole cluster's past readings into the power of its finished steps.

use std::{collections::HashMap, ops::Range};

use anyhow::{Context, Result};
use scull_cluster::{Job, Timestamp, hostlist};

use super::{
    IdlePower, NodePower, NodePowers, NodeSize, PackedSeries, PowerSeries, SeriesKind, StepPower,
    evidence_at,
};

/// How many ticks of the whole cluster are held at a time.
const WINDOW_TICKS: usize = 720;
/// So many ticks before a job are always read, for its nodes' idle power.
const LEAD_TICKS: usize = 30;
const NO_WAIT_S: i64 = 60;

/// The times at which there are readings: `ticks` of them, from `first` on.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub struct Grid {
    pub first: Timestamp,
    pub tick_s: i64,
    pub ticks: usize,
    pub kind: SeriesKind,
}

impl Grid {
    /// The time of a tick.
    pub fn time_of(&self, tick: usize) -> Timestamp {
        self.first + tick as i64 * self.tick_s
    }

    /// The ticks from `start` up to `end`, as far as the grid has them.
    fn between(&self, start: Timestamp, end: Timestamp) -> Range<usize> {
        let next_tick = |time: Timestamp| {
            (((time - self.first).max(0) as u64).div_ceil(self.tick_s as u64) as usize)
                .min(self.ticks)
        };
        next_tick(start)..next_tick(end)
    }

    /// A job that it covers in part would seem to begin or end where it did not.
    fn covers(&self, start: Timestamp, end: Timestamp) -> bool {
        self.first - self.tick_s < start && end <= self.time_of(self.ticks)
    }
}

/// A job that holds nodes in the present window.
struct Running<'a> {
    job: &'a Job,
    ticks: Range<usize>,
    nodes: Vec<String>,
    /// What was known of its nodes when it started.
    idle: HashMap<String, IdlePower>,
    steps: Vec<Cut>,
}

struct Cut {
    step: Option<u32>,
    ticks: Range<usize>,
    series: PowerSeries,
}

/// Gives `keep` the power of each step that the grid covers and that has evidence at some tick.
/// `read` gives each node's readings for so many ticks from one tick on; it is called once for
/// each window in which a job ran, or just after which one started. A node's readings are gaps while
/// two jobs or steps hold it. Returns what the readings showed of the idle power of the jobs' nodes.
pub fn backfill(
    jobs: &[Job],
    grid: Grid,
    mut read: impl FnMut(usize, usize) -> Result<HashMap<String, Vec<f32>>>,
    mut keep: impl FnMut(&Job, StepPower) -> Result<()>,
) -> Result<NodePowers> {
    let mut waiting: Vec<_> = (jobs.iter())
        .filter_map(|job| Some((grid.between(job.start?, job.end), job)))
        .filter(|(ticks, _)| !ticks.is_empty())
        .collect();
    waiting.sort_by_key(|(ticks, _)| std::cmp::Reverse(ticks.start));
    let (mut running, mut powers) = (Vec::new(), HashMap::new());
    if !grid.kind.is_share() {
        powers = nodes_of(&waiting)?;
    }
    for first in (0..grid.ticks).step_by(WINDOW_TICKS) {
        let window = first..(first + WINDOW_TICKS).min(grid.ticks);
        while let Some((ticks, job)) = waiting.pop_if(|(ticks, _)| ticks.start < window.end) {
            running
                .push(Running::new(job, ticks, grid).with_context(|| format!("job {}", job.id))?);
        }
        let next_start = waiting.last().map(|(ticks, _)| ticks.start);
        if running.is_empty() && next_start.is_none_or(|tick| tick > window.end + LEAD_TICKS) {
            continue;
        }
        let mut readings = read(first, window.len())?;
        learn_idle(&mut powers, &mut running, &readings, &window);
        mask_shared(&mut readings, running.iter().map(|job| (&job.nodes[..], &job.ticks)), &window);
        running.iter_mut().for_each(|job| job.extend(&readings, &window));
        for ended in running.extract_if(.., |job| job.ticks.end <= window.end) {
            for Cut { step, ticks, series } in ended.steps {
                if (1..=series.ticks()).any(|age| evidence_at(&series, age).is_ok()) {
                    let series =
                        series.of_kind(grid.kind).with_idle(|node| ended.idle.get(node).copied());
                    let (start, series) = (grid.time_of(ticks.start), PackedSeries::new(&series));
                    keep(ended.job, StepPower { step, start, tick_s: grid.tick_s, series })?;
                }
            }
        }
    }
    Ok(powers.into_iter().map(|(node, past)| (node, past.sure)).collect())
}

/// What a node's past readings have shown so far.
struct NodePast {
    /// From all of them. This is for the past's own steps.
    all: NodePower,
    /// Only from the ticks in `known`. This is for the agent.
    sure: NodePower,
    /// The ticks at which the history would name a job that was on the node. A later job may have
    /// been running still, and an earlier one may have ended before the history begins.
    known: Range<usize>,
}

/// The nodes that these jobs name. Any other may be in a partition whose history was not imported.
fn nodes_of(jobs: &[(Range<usize>, &Job)]) -> Result<HashMap<String, NodePast>> {
    let first_end = jobs.iter().map(|(ticks, _)| ticks.end).min().unwrap_or(0);
    let mut nodes = HashMap::new();
    for (ticks, job) in jobs {
        // A job that did not queue found its nodes free.
        let has_queued = job.start.is_some_and(|start| start - job.submit > NO_WAIT_S);
        let lead = if has_queued { 0 } else { LEAD_TICKS };
        let known = ticks.start.saturating_sub(lead).min(first_end)..ticks.end;
        for node in hostlist::expand(&job.node_list).with_context(|| format!("job {}", job.id))? {
            let (all, sure) = Default::default();
            let past = nodes.entry(node).or_insert(NodePast { all, sure, known: known.clone() });
            past.known = past.known.start.min(known.start)..past.known.end.max(known.end);
        }
    }
    Ok(nodes)
}

/// Follows each node through a window, and tells the jobs that start in it what was known by then.
fn learn_idle(
    powers: &mut HashMap<String, NodePast>,
    running: &mut [Running<'_>],
    readings: &HashMap<String, Vec<f32>>,
    window: &Range<usize>,
) {
    let mut holders = HashMap::<String, Vec<usize>>::new();
    for (number, job) in running.iter().enumerate() {
        job.nodes.iter().for_each(|node| holders.entry(node.clone()).or_default().push(number));
    }
    for (node, past) in powers {
        let Some(row) = readings.get(node) else { continue };
        let mut holders = holders.remove(node).unwrap_or_default();
        let mut held = vec![None::<NodeSize>; window.len()];
        for job in holders.iter().map(|&number| &running[number]) {
            for held in &mut held[places(&job.ticks, window)] {
                *held = Some(held.unwrap_or_default().plus(NodeSize::of(job.job.resources)));
            }
        }
        holders.retain(|&number| running[number].ticks.start >= window.start);
        holders.sort_by_key(|&number| std::cmp::Reverse(running[number].ticks.start));
        for (tick, (&watts, held)) in window.clone().zip(row.iter().zip(held)) {
            while let Some(number) = holders.pop_if(|number| running[*number].ticks.start <= tick) {
                let idle = past.all.idle_power(held.unwrap_or_default());
                running[number].idle.extend(idle.map(|idle| (node.clone(), idle)));
            }
            past.all.push(watts, held);
            if past.known.contains(&tick) {
                past.sure.push(watts, held);
            }
        }
    }
}

impl<'a> Running<'a> {
    fn new(job: &'a Job, ticks: Range<usize>, grid: Grid) -> Result<Running<'a>> {
        let nodes = hostlist::expand(&job.node_list)?;
        let mut steps = Vec::new();
        if job.start.is_some_and(|start| grid.covers(start, job.end)) {
            for step in &job.steps {
                let own = hostlist::expand(&step.node_list)?;
                let series = PowerSeries::new(if own.is_empty() { nodes.clone() } else { own });
                let ticks = grid.between(step.start, step.end.min(job.end));
                steps.push(Cut { step: Some(step.number), ticks, series });
            }
            if steps.is_empty() {
                let series = PowerSeries::new(nodes.clone());
                steps.push(Cut { step: None, ticks: ticks.clone(), series });
            }
        }
        Ok(Running { job, ticks, nodes, idle: HashMap::new(), steps })
    }
}

impl Running<'_> {
    fn extend(&mut self, readings: &HashMap<String, Vec<f32>>, window: &Range<usize>) {
        // The power of a node that two of its steps share is neither's.
        let own = |node: &String| Some((node.clone(), readings.get(node)?.clone()));
        let mut readings = self.nodes.iter().filter_map(own).collect();
        mask_shared(
            &mut readings,
            self.steps.iter().map(|cut| (cut.series.nodes(), &cut.ticks)),
            window,
        );
        for Cut { ticks, series, .. } in &mut self.steps {
            let rows: Vec<_> = series.nodes().iter().map(|node| readings.get(node)).collect();
            for place in places(ticks, window) {
                let reading = |row: &Option<&Vec<f32>>| row.and_then(|row| row.get(place).copied());
                series.push_tick(rows.iter().map(|row| reading(row).unwrap_or(f32::NAN)));
            }
        }
    }
}

fn mask_shared<'a>(
    readings: &mut HashMap<String, Vec<f32>>,
    holders: impl Iterator<Item = (&'a [String], &'a Range<usize>)>,
    window: &Range<usize>,
) {
    let mut held = HashMap::<&str, Vec<bool>>::new();
    for (nodes, ticks) in holders {
        for node in nodes {
            let Some(row) = readings.get_mut(node) else { continue };
            let held = held.entry(node).or_insert_with(|| vec![false; row.len()]);
            for place in places(ticks, &(window.start..window.start + row.len())) {
                if std::mem::replace(&mut held[place], true) {
                    row[place] = f32::NAN;
                }
            }
        }
    }
}

/// Where these ticks lie in the window.
fn places(ticks: &Range<usize>, window: &Range<usize>) -> Range<usize> {
    let place = |tick: usize| tick.clamp(window.start, window.end) - window.start;
    place(ticks.start)..place(ticks.end)
}

#[cfg(test)]
mod tests {
    use scull_cluster::Step;

    use super::*;

    const GRID: Grid = Grid { first: 0, tick_s: 60, ticks: 3000, kind: SeriesKind::Watts };

    fn job(id: &str, nodes: &str, from_tick: i64, to_tick: i64) -> Job {
        let (start, end) = (Some(60 * from_tick), 60 * to_tick);
        Job { id: id.into(), node_list: nodes.into(), start, end, ..Job::default() }
    }

    /// The windows read, and each step kept. Node n1 reads 200 W up to tick 720 and 100 W after.
    fn cut(jobs: &[Job]) -> (Vec<usize>, Vec<(String, StepPower)>) {
        let (mut windows, mut kept) = (Vec::new(), Vec::new());
        let read = |first: usize, ticks| {
            windows.push(first);
            Ok([("n1".to_owned(), vec![if first < 720 { 200.0 } else { 100.0 }; ticks])].into())
        };
        let keep = |job: &Job, power| {
            kept.push((job.id.to_string(), power));
            Ok(())
        };
        backfill(jobs, GRID, read, keep).unwrap();
        (windows, kept)
    }

    fn watts(power: &StepPower) -> String {
        format!("{:.0?}", power.series.unpack().unwrap().row(0))
    }

    #[test]
    fn a_step_gets_its_own_ticks_across_windows_and_idle_windows_are_not_read() {
        let step = Step { number: 4, start: 60 * 717 + 1, end: 60 * 722, ..Step::default() };
        let (windows, kept) = cut(&[Job { steps: vec![step], ..job("1", "n1", 700, 730) }]);
        let [(_, power)] = &kept[..] else { panic!("{kept:?}") };
        assert_eq!((windows, power.step, power.start), (vec![0, 720], Some(4), 60 * 718));
        assert_eq!(watts(power), "[200, 200, 100, 100]");
    }

    #[test]
    fn a_step_gets_the_idle_power_that_was_known_when_it_started_and_none_from_later() {
        let jobs = [job("1", "n1", 0, 700), job("2", "n1", 730, 740)];
        let watts =
            |tick| if (700..730).contains(&tick) { 50.0 } else { 200.0 + (tick % 2) as f32 };
        let read =
            |first, ticks| Ok([("n1".into(), (first..first + ticks).map(watts).collect())].into());
        let mut idle = Vec::new();
        let keep = |_: &Job, power: StepPower| {
            idle.push(power.series.unpack()?.idle(0).map(|idle| idle.watts));
            Ok(())
        };
        backfill(&jobs, GRID, read, keep).unwrap();
        assert_eq!(idle, [None, Some(50.0)]);
    }

    #[test]
    fn a_job_that_the_history_lacks_before_or_after_its_own_is_not_taken_for_idle_power() {
        let row = |ticks| (0..ticks).map(|tick| 175.0 + (tick % 2) as f32).collect();
        let read = |_, ticks| Ok([("n1".into(), row(ticks))].into());
        let powers = backfill(&[job("1", "n1", 100, 200)], GRID, read, |_, _| Ok(())).unwrap();
        assert!(!powers["n1"].knows_idle());
    }

    #[test]
    fn shared_ticks_are_gaps_and_a_job_without_readings_of_its_own_is_not_kept() {
        let jobs = [job("1", "n1", 0, 8), job("2", "n1", 3, 6), job("3", "n2", 0, 9)];
        let (_, kept) = cut(&jobs);
        let [(id, power)] = &kept[..] else { panic!("{kept:?}") };
        assert_eq!((id.as_str(), power.step), ("1", None));
        assert_eq!(watts(power), "[200, 200, 200, NaN, NaN, NaN, 200, 200]");
    }

    #[test]
    fn a_step_is_not_credited_with_the_power_of_one_that_overlapped_it() {
        let step = |number, to_tick: i64| Step { number, end: 60 * to_tick, ..Step::default() };
        let (_, kept) = cut(&[Job { steps: vec![step(0, 2), step(1, 5)], ..job("1", "n1", 0, 5) }]);
        assert_eq!(watts(&kept[0].1), "[NaN, NaN, 200, 200, 200]");
    }

    #[test]
    fn a_job_that_the_readings_cover_in_part_is_not_kept() {
        assert_eq!(cut(&[job("1", "n1", -5, 50), job("2", "n1", 2990, 3010)]).1, []);
    }
}
