//! The hours that checkpoint signals kept.

use std::collections::BTreeMap;

use anyhow::Result;
use rusqlite::params;
use scull_checkpoint::{Fate, Intervention, Kept, Kind, Written};
use scull_cluster::{Outcome, Run, State, Timestamp, Unit, hostlist};
use scull_logs::SKEW_S;

use crate::Store;

/// A node that fails later than this after a job was moved off it didn't fail as predicted.
const FORESEEN_S: i64 = 1800;

impl Store {
    /// What the signals since a time kept, for one user or all.
    pub fn kept_since(&self, time: Timestamp, user: Option<&str>, unit: Unit) -> Result<Kept> {
        let mut by_run = BTreeMap::<_, Vec<_>>::new();
        for act in self.acts_since::<Intervention>(time)? {
            if let Some(job) = act.job.as_ref().filter(|job| user.is_none_or(|it| it == job.user)) {
                by_run.entry((job.run.id.clone(), job.run.start)).or_default().push(act);
            }
        }
        let mut kept = Kept::default();
        for ((id, start), acts) in by_run {
            let (mut written, run) = (self.acts_under::<Written>(&id, start)?, Run { id, start });
            written.retain(|it| it.job == run);
            kept.add(&acts, &written, self.fate(&run, &acts)?, unit);
        }
        Ok(kept)
    }

    /// Takes a job's word that it has written a checkpoint. Of those that scull didn't ask for,
    /// only the last of a row is kept, so no job can fill the disk.
    pub fn put_written(&self, run: &Run, user: &str, at: Timestamp) -> Result<Written> {
        self.atomically(|| {
            let filter = "+kind = :kind AND job = ? AND +at >= ?";
            let before =
                self.numbered_acts::<Written>(filter, params![run.id.whole(), run.start])?.pop();
            let acts = self.acts_under::<Intervention>(&run.id, run.start)?;
            let written =
                Written::new(at, run.clone(), user.into(), &acts, before.as_ref().map(|it| &it.1));
            match before.filter(|_| written.asked_at.is_none()) {
                Some((id, before)) if before.asked_at.is_none() => self.amend(id, &written)?,
                // Several of its ranks have said the same.
                Some((_, before)) if at - before.at <= before.took_s() => return Ok(before),
                _ => drop(self.record(&written)?),
            }
            Ok(written)
        })
    }

    fn fate(&self, run: &Run, acts: &[Intervention]) -> Result<Fate> {
        let requeue =
            acts.iter().find(|it| (it.kind, it.outcome) == (Kind::Requeue, Outcome::Done));
        if let Some(requeue) = requeue {
            let down =
                self.first_down(requeue.node.as_slice(), [run.start, requeue.at + FORESEEN_S])?;
            return Ok(down.map_or(Fate::Unharmed, |at| Fate::Struck(at.min(requeue.at))));
        }
        let mut struck = Vec::new();
        for job in self.ended_run(run)? {
            // An MPI program often dies of its node before Slurm has missed that.
            if matches!(job.state, State::NodeFail | State::Failed | State::Requeued) {
                let nodes = hostlist::expand(&job.node_list).unwrap_or_default();
                let down = self.first_down(&nodes, [run.start, job.end + SKEW_S])?;
                let lost = (job.state == State::NodeFail).then_some(job.end);
                struck.extend(down.map(|at| at.min(job.end)).or(lost));
            }
        }
        Ok(struck.into_iter().min().map_or(Fate::Unharmed, Fate::Struck))
    }
}

#[cfg(test)]
mod tests {
    use scull_checkpoint::CheckpointedJob;
    use scull_cluster::{Job, Resources};

    use super::*;

    #[test]
    fn a_signal_keeps_hours_only_from_a_nodes_failure_and_a_death_by_it_is_no_label() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        let resources = Resources { cpus: 1, ..Resources::default() };
        let endings = [
            ("1", State::NodeFail, 4000),
            ("2", State::Failed, 4000),
            ("3", State::Failed, 4000),
            ("4", State::Failed, 3601),
            ("5", State::NodeFail, 4000),
        ];
        for (id, state, end) in endings {
            let (run, node_list) = (Run { id: id.into(), start: 0 }, format!("n{id}"));
            let job = Job {
                id: id.into(),
                start: Some(0),
                end,
                state,
                node_list: node_list.into(),
                ..Job::default()
            };
            store.put_job(&job).unwrap();
            let holder = CheckpointedJob {
                run: run.clone(),
                user: "ann".into(),
                resources,
                signal: "USR1".into(),
                cost_s: 60,
            };
            let act = Intervention::new(3600, Kind::Proactive, Some(holder), String::new());
            store.record(&Intervention { outcome: Outcome::Done, ..act }).unwrap();
            assert_eq!(store.put_written(&run, "ann", 3659).unwrap().took_s(), 60);
        }
        store.put_down("n2", 3990).unwrap();
        store.put_down("n5", 3630).unwrap();
        // Job 3 failed by itself, 4 died of the signal, and 5's node went down while it wrote.
        let kept = store.kept_since(0, None, Unit::Cpu).unwrap();
        assert_eq!((kept.proactive, kept.rescued, kept.kept_hours), (5, 2, 2.0));
        assert_eq!(store.kept_since(0, Some("bo"), Unit::Cpu).unwrap(), Kept::default());
        let history: Vec<_> = store.history().unwrap().into_iter().map(|job| job.id).collect();
        assert_eq!(history, ["1", "2", "3", "5"]);
    }
}
