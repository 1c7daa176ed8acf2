//! The jobs that wait for one to succeed. They are held before scull does anything after which that
//! job could end COMPLETED with its work unfinished.

use scull_cluster::{JobId, Outcome, RawJobId, Record, Run, State, Timestamp};
use serde::{Deserialize, Serialize};

const MOST_NAMED: usize = 20;

/// A waiting job, or the waiting tasks of an array, as Slurm lists them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Dependent {
    /// Such as `9`, `9_[1-40]` or `9+1`.
    pub id: JobId,
    /// Such as `afterok:7_*(unfulfilled),after:8+10(unfulfilled)`.
    pub conditions: String,
    /// Whether anyone holds it.
    pub is_held: bool,
    /// Its owner.
    pub user: String,
}

/// Each kind of dependency in a job's conditions, with the job or array that it names.
pub fn conditions_in(conditions: &str) -> impl Iterator<Item = (&str, &str)> {
    conditions.split([',', '?']).flat_map(|condition| {
        let mut words = condition.split('(').next().unwrap_or(condition).split(':');
        let kind = words.next().unwrap_or_default();
        words.map(move |job| (kind, job.split('+').next().unwrap_or(job).trim_end_matches("_*")))
    })
}

impl Dependent {
    /// Whether it waits for this job in any way.
    pub fn waits_for(&self, job: &JobId) -> bool {
        conditions_in(&self.conditions)
            .any(|(_, named)| named == job.whole() || named == job.submission())
    }

    /// The part of it that would start if this job ended COMPLETED, as scontrol takes it.
    pub(crate) fn released_by(&self, job: &JobId) -> Option<JobId> {
        let is_on = |kind: &str| {
            let mut all = conditions_in(&self.conditions);
            all.any(|(own, named)| {
                own == kind && (named == job.whole() || named == job.submission())
            })
        };
        let (own, task) = (self.id.whole(), job.split_once('_').map(|(_, task)| task));
        match (self.id.split_once('_'), task) {
            _ if is_on("afterok") => Some(own.into()),
            _ if !is_on("aftercorr") => None,
            (Some((array, tasks)), Some(task)) => {
                has_task(tasks, task.parse().ok()?).then(|| format!("{array}_{task}").into())
            }
            _ => Some(own.into()),
        }
    }
}

/// From `3`, or from a list such as `[1-9:2,12]`.
fn has_task(tasks: &str, task: u32) -> bool {
    let is_in = |range: &str| {
        let (range, step) = range.split_once(':').unwrap_or((range, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let [first, last, step] = [first, last, step].map(|number| number.parse::<u32>().ok());
        Some((first?..=last?).contains(&task) && (task - first?).is_multiple_of(step?))
    };
    tasks.trim_matches(['[', ']']).split(',').any(|range| is_in(range) == Some(true))
}

/// A job that is held for the sake of another.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HeldJob {
    /// As scontrol takes it.
    pub id: JobId,
    /// What it waited for, as scontrol takes that.
    pub conditions: String,
    /// Its owner.
    pub user: String,
    /// Whether Slurm has taken the hold. From then on, a release is its owner's and stands.
    pub has_held: bool,
}

/// The record of the hold on one run's dependents.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DependentsHold {
    /// When it began.
    pub at: Timestamp,
    /// The run that they wait for.
    pub job: Run,
    /// The raw ids of that job's components, by which a dependency can also name it.
    pub raw_ids: Vec<RawJobId>,
    /// The job into whose output its owner is told.
    pub output: Option<RawJobId>,
    /// That owner.
    pub user: String,
    /// That job's name.
    pub name: String,
    /// The jobs that it holds.
    pub held: Vec<HeldJob>,
    /// How the run ended, once that is known.
    pub ending: Option<State>,
    /// Always `InForce`.
    pub outcome: Outcome,
    /// When scull let go of them, and why.
    pub ended: Option<(Timestamp, String)>,
}

impl Record for DependentsHold {
    const KIND: &str = "dependents";
}

impl DependentsHold {
    /// The part of a waiting job that would start if this run ended COMPLETED.
    pub(crate) fn would_release(&self, dependent: &Dependent) -> Option<JobId> {
        let by_component = |raw_id: &RawJobId| dependent.released_by(&raw_id.0.to_string().into());
        let mut components = self.raw_ids.iter().filter(|_| self.job.id.leader().is_some());
        dependent.released_by(&self.job.id).or_else(|| components.find_map(by_component))
    }

    /// Whether a job with this `--dependency` would wait for this run to succeed.
    pub(crate) fn is_awaited_by(&self, conditions: &str) -> bool {
        let id = &self.job.id;
        let is_it = |named: &str| {
            [id.whole(), id.submission()].contains(&named)
                || named.parse().is_ok_and(|number| self.raw_ids.contains(&RawJobId(number)))
        };
        conditions_in(conditions)
            .any(|(kind, named)| ["afterok", "aftercorr"].contains(&kind) && is_it(named))
    }

    /// For the owner of one of the held jobs, who may not see the job that it waits for.
    pub fn message_about(&self, held: &HeldJob) -> String {
        format!(
            "scull holds job {own}, because it waits for job {id} to succeed and scull has cut that job's \
             work short. Its output may be unfinished. To run all the same: scontrol release {own}",
            own = held.id,
            id = self.job.id.whole()
        )
    }

    /// The first few of the jobs that it holds.
    pub fn ids(&self) -> String {
        let ids: Vec<_> = self.held.iter().take(MOST_NAMED).map(|job| &*job.id).collect();
        ids.join(",")
    }

    /// For its owner: what scull did, why, and how to undo it.
    pub fn message(&self, has_commands: bool) -> String {
        let more = if self.held.len() > MOST_NAMED { " and more" } else { "" };
        let (id, ids) = (self.job.id.whole(), self.ids());
        let jobs = format!("the jobs that wait for job {id} to succeed ({ids}{more})");
        let release = match has_commands {
            true => format!("scull keep {id}"),
            false => format!("scontrol release {ids}"),
        };
        match (&self.ended, self.ending) {
            (Some((_, why)), _) => format!("scull held {jobs}, until {why}."),
            (None, Some(_)) => format!(
                "Job {id} ended COMPLETED after scull had cut its work short, so its output may be \
                 unfinished. scull still holds {jobs}. If the output is whole, release them with: {release}"
            ),
            (None, None) => format!(
                "scull holds {jobs}, since it could now end COMPLETED with its work unfinished. If it \
                 is fine, release them with: {release}"
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn dependent(id: &str, conditions: &str) -> Dependent {
        Dependent { id: id.into(), conditions: conditions.into(), ..Dependent::default() }
    }

    #[test]
    fn a_dependency_on_an_array_is_one_on_each_task_and_a_delay_is_no_job() {
        let job = dependent(
            "20",
            "afterok:7_*(unfulfilled),after:9+10(unfulfilled)?afterany:12_3(unfulfilled)",
        );
        assert_eq!(
            ["7_2", "9", "12_3", "12_4", "10", "71"].map(|id| job.waits_for(&id.into())),
            [true, true, true, false, false, false]
        );
    }

    #[test]
    fn only_what_success_would_release_is_held_and_of_corresponding_tasks_only_one() {
        for (id, conditions, expected) in [
            ("9_[1-40]", "afterok:6:7_*(unfulfilled)", Some("9_[1-40]")),
            ("9+1", "afterany:6(unfulfilled)?afterok:7_3(unfulfilled)", Some("9")),
            ("9", "afterany:7_*(unfulfilled),afterok:6(unfulfilled)", None),
            ("9_[1-9:2,12]", "aftercorr:7_*(unfulfilled)", Some("9_3")),
            ("9_[2-8:2]", "aftercorr:7_*(unfulfilled)", None),
        ] {
            assert_eq!(
                dependent(id, conditions).released_by(&"7_3".into()).as_deref(),
                expected,
                "{id}"
            );
        }
    }
}
