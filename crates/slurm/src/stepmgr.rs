//! The steps of jobs whose first node manages them (stepmgr, from Slurm 24.05). squeue lists none.

use std::{
    collections::{HashMap, HashSet},
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use scull_cluster::{ActiveJob, ActiveStep};

use crate::{
    client::{Client, Delimiter},
    queue::{none_if_purged, parse_step},
};

const ASK_AGAIN: Duration = Duration::from_secs(600);

impl Client {
    /// The running jobs that have none of these steps, on a cluster that allows stepmgr.
    pub(crate) fn maybe_under_stepmgr<'a>(
        &self,
        jobs: &'a [ActiveJob],
        steps: &[ActiveStep],
    ) -> Vec<&'a ActiveJob> {
        let with_steps: HashSet<_> = steps.iter().map(|it| &it.job_id).collect();
        let others: Vec<_> =
            jobs.iter().filter(|it| it.running && !with_steps.contains(&it.id)).collect();
        if !others.is_empty() && self.allows_stepmgr() { others } else { Vec::new() }
    }

    fn allows_stepmgr(&self) -> bool {
        static KNOWN: Mutex<Option<(Instant, bool)>> = Mutex::new(None);
        let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
        if known.is_none_or(|(at, _)| at.elapsed() > ASK_AGAIN) {
            let asked = self.setup().map(|it| it.allows_stepmgr).ok();
            *known = asked.or(known.map(|it| it.1)).map(|it| (Instant::now(), it));
        }
        known.is_some_and(|it| it.1)
    }

    /// Those of many jobs in one query, a few seconds late. None if the accounts can't be read,
    /// which leaves these jobs unjudged and holds up no other.
    pub(crate) fn accounted_steps(&self, jobs: &[&ActiveJob]) -> Vec<ActiveStep> {
        let (delimiter, starts): (_, HashMap<_, _>) =
            (Delimiter::random(), jobs.iter().map(|it| (&it.id, it.start)).collect());
        let delimit = format!("--delimiter={}", delimiter.as_str());
        let format = "--format=State,JobID,Start,NodeList,JobName";
        let options = [
            "--allusers",
            "--local",
            "--noheader",
            "--parsable",
            "--state=RUNNING",
            &delimit,
            format,
        ];
        let output = if jobs.is_empty() {
            String::new()
        } else {
            self.run("sacct", &options).unwrap_or_default()
        };
        let running =
            delimiter.rows::<5>(&output).into_iter().flatten().filter(|it| it[0] == "RUNNING");
        let is_wanted =
            |it: &ActiveStep| starts.get(&it.job_id).is_some_and(|&start| it.start >= start);
        running.filter_map(|[_, row @ ..]| parse_step(row).ok()?).filter(is_wanted).collect()
    }

    /// Those of one job, from its node itself.
    pub(crate) fn shown_steps(&self, job: &ActiveJob) -> Result<Vec<ActiveStep>> {
        match self
            .run("scontrol", &["--local", "--oneliner", "show", "step", &job.raw_id.0.to_string()])
        {
            Err(error) if error.to_string().contains("not found") => Ok(Vec::new()),
            shown => none_if_purged(shown.and_then(|it| parse_shown(&it))),
        }
    }
}

fn parse_shown(output: &str) -> Result<Vec<ActiveStep>> {
    let step = |line: &str| {
        // The name is the owner's text, so nothing after it is believed.
        let (known, name) = line.split_once(" Name=")?;
        let value = |key| known.split(' ').find_map(|it| it.strip_prefix(key));
        let name = name.rsplit_once(" Network=").map_or(name, |it| it.0);
        value("State=").filter(|&it| it == "RUNNING")?;
        parse_step([value("StepId=")?, value("StartTime=")?, value("NodeList=")?, name]).transpose()
    };
    output.lines().filter_map(step).collect::<Result<_>>().context("scontrol show step")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_running_srun_steps_are_read_and_a_name_sets_no_field() {
        let shown = "StepId=7_2.batch StartTime=90 State=RUNNING NodeList=n1 Name=batch Network=(null)\n\
                     StepId=7_2.0 StartTime=100 State=RUNNING NodeList=n[1-2] Name=a NodeList=n9 Network=(null)\n\
                     StepId=7_2.1 StartTime=Unknown State=PENDING NodeList= Name=b Network=(null)\n";
        let [step] = &parse_shown(shown).unwrap()[..] else { panic!("not one") };
        assert_eq!((&*step.job_id, step.number, step.start), ("7_2", 0, 100));
        assert_eq!([&step.node_list, &step.name], ["n[1-2]", "a NodeList=n9"]);
    }
}
