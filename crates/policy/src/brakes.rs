//! Reasons not to stop a job, however sure the model is.

use std::{collections::HashSet, fmt, time::Duration};

use serde::{Deserialize, Serialize};

use crate::{
    decision::Decision,
    job::{Timestamp, submission_id},
};

/// How long a stop counts towards the two that the same work may have.
pub const REPEAT_WINDOW_S: i64 = 30 * 86_400;
/// How long a stop counts towards the caps.
pub const HOUR_S: i64 = 3600;
/// A share of a nearly idle cluster would allow no stop at all.
const SMALLEST_SHARE_CAP: usize = 5;
/// The sick jobs of fewer users than this are those users' own trouble.
const FEWEST_SICK_USERS: usize = 3;

/// Caps on how much scull may stop.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Brakes {
    /// Over the whole cluster.
    pub stops_per_hour: usize,
    /// Of one user's work.
    pub stops_per_user_per_hour: usize,
    /// The stops in an hour, as a share of the jobs that are running.
    pub share_of_running_per_hour: f64,
    /// With this share of the scored jobs looking sick, the cause is likely not in the jobs.
    pub sick_share: f64,
    /// And at least this many.
    pub sick_jobs: usize,
    /// A job this close to its limit, or within the last tenth if that is shorter, runs on.
    #[serde(with = "humantime_serde")]
    pub near_limit: Duration,
}

impl Default for Brakes {
    fn default() -> Self {
        Brakes {
            stops_per_hour: 60,
            stops_per_user_per_hour: 20,
            share_of_running_per_hour: 0.05,
            sick_share: 0.25,
            sick_jobs: 10,
            near_limit: Duration::from_secs(900),
        }
    }
}

/// A stop, as the brakes count it. Work is the same if its user and job name are.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub struct PastStop<'a> {
    pub at: Timestamp,
    pub user: &'a str,
    pub name: &'a str,
    /// The job and the step. `None` for a refusal at submit.
    pub target: Option<(&'a str, Option<u32>)>,
}

impl<'a> From<&'a Decision> for PastStop<'a> {
    fn from(decision: &'a Decision) -> Self {
        let target = decision.job.as_ref().map(|run| (run.id.as_str(), decision.step));
        PastStop { at: decision.at, user: &decision.user, name: &decision.name, target }
    }
}

impl PastStop<'_> {
    /// All the tasks of an array are one attempt at the work.
    fn attempt(&self) -> Option<(&str, Option<u32>)> {
        self.target.map(|(job, step)| (submission_id(job), step))
    }
}

/// Why a stop became a warning.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Brake {
    /// The site's rules can't be applied until the job has nodes.
    UntilLaunch,
    /// The site's rule is to warn, or to requeue a job that can't be.
    SiteRule,
    /// The model has not been validated on the site's data, and the admin has not named it.
    UntrustedModel,
    /// The admin has paused all stops.
    Paused,
    /// Many jobs look sick at once.
    ManySick,
    /// The spared jobs show that the level overruns its budget.
    OverBudget,
    /// The job has little time left anyway.
    NearLimit,
    /// Its owner said that a stop of the same work was wrong.
    CalledWrong,
    /// Someone who submits the same work a third time means it.
    StoppedTwice,
    /// The user's cap is reached.
    UserCap,
    /// One of the cluster's caps is reached.
    ClusterCap,
}

impl fmt::Display for Brake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Brake::UntilLaunch => "it is judged again when it starts",
            Brake::SiteRule => "the site's rules only warn here",
            Brake::UntrustedModel => {
                "this model has not been validated on this cluster, so it only warns"
            }
            Brake::Paused => "the admin has paused scull",
            Brake::ManySick => "many jobs look sick at once, so the cause may lie outside them",
            Brake::OverBudget => "this level has lately been wrong too often, so it only warns",
            Brake::NearLimit => "it is nearly at its time limit",
            Brake::CalledWrong => "you have said that scull was wrong about this work",
            Brake::StoppedTwice => {
                "scull has stopped this work twice already and will not stop it a third time"
            }
            Brake::UserCap => "scull has stopped as many of your jobs this hour as it may",
            Brake::ClusterCap => "scull has stopped as many jobs this hour as it may",
        })
    }
}

impl Brakes {
    /// What holds this stop back, given the earlier ones and, where known, how many jobs run.
    pub fn hold(
        &self,
        stop: &PastStop<'_>,
        past: &[PastStop<'_>],
        running_jobs: Option<usize>,
    ) -> Option<Brake> {
        let within = |seconds| past.iter().filter(move |earlier| stop.at - earlier.at < seconds);
        let same_work = || {
            within(REPEAT_WINDOW_S)
                .filter(|earlier| (earlier.user, earlier.name) == (stop.user, stop.name))
        };
        let other_attempts: HashSet<_> = same_work()
            .filter_map(PastStop::attempt)
            .filter(|&other| Some(other) != stop.attempt())
            .collect();
        // Each refusal is an attempt of its own, and so is each run of a job that scull requeued.
        let repeats = same_work()
            .filter(|earlier| earlier.target.is_none() || earlier.target == stop.target)
            .count();
        let share_cap = running_jobs.map_or(usize::MAX, |jobs| {
            ((jobs as f64 * self.share_of_running_per_hour) as usize).max(SMALLEST_SHARE_CAP)
        });
        if other_attempts.len() + repeats >= 2 {
            Some(Brake::StoppedTwice)
        } else if within(HOUR_S).filter(|earlier| earlier.user == stop.user).count()
            >= self.stops_per_user_per_hour
        {
            Some(Brake::UserCap)
        } else {
            (within(HOUR_S).count() >= self.stops_per_hour.min(share_cap))
                .then_some(Brake::ClusterCap)
        }
    }

    /// Whether a job would have too little left to be worth stopping at `time`.
    pub fn is_near_limit(&self, decision: &Decision, time: Timestamp) -> bool {
        decision.job.as_ref().zip(decision.time_limit_s).is_some_and(|(run, limit_s)| {
            run.start + limit_s - time <= (self.near_limit.as_secs() as i64).min(limit_s / 10)
        })
    }

    /// Whether so many of the scored jobs look sick that the file system or the sensors are suspect.
    /// `sick_owners` has one entry for each sick job.
    pub fn are_many_sick(&self, sick_owners: &[&str], scored_jobs: usize) -> bool {
        sick_owners.len() >= self.sick_jobs
            && sick_owners.len() as f64 >= self.sick_share * scored_jobs as f64
            && sick_owners.iter().collect::<HashSet<_>>().len() >= FEWEST_SICK_USERS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stop<'a>(user: &'a str, name: &'a str, job: &'a str) -> PastStop<'a> {
        PastStop { at: 0, user, name, target: Some((job, None)) }
    }

    #[test]
    fn the_same_work_is_not_stopped_a_third_time() {
        let past = [stop("a", "sim", "1"), PastStop { target: None, ..stop("a", "sim", "") }];
        let hold = |next| Brakes::default().hold(&next, &past, None);
        assert_eq!(hold(stop("a", "sim", "3")), Some(Brake::StoppedTwice));
        assert_eq!([hold(stop("a", "other", "3")), hold(stop("b", "sim", "3"))], [None, None]);
        assert_eq!(hold(PastStop { at: REPEAT_WINDOW_S, ..stop("a", "sim", "3") }), None);
    }

    #[test]
    fn a_job_that_was_requeued_twice_is_not_requeued_for_ever() {
        let run = stop("a", "sim", "1");
        assert_eq!(
            [1, 2].map(|runs| Brakes::default().hold(&run, &vec![run; runs], None)),
            [None, Some(Brake::StoppedTwice)]
        );
    }

    #[test]
    fn an_array_is_one_attempt_but_each_task_counts_towards_the_caps() {
        let brakes = Brakes { stops_per_hour: 7, stops_per_user_per_hour: 4, ..Brakes::default() };
        let (task, next, other) =
            (stop("a", "sim", "1_1"), stop("a", "sim", "1_2"), stop("b", "sim", "2"));
        assert_eq!(brakes.hold(&next, &[task; 3], None), None);
        assert_eq!(brakes.hold(&next, &[task; 4], None), Some(Brake::UserCap));
        assert_eq!(brakes.hold(&other, &[task; 7], None), Some(Brake::ClusterCap));
        assert_eq!(
            [140, 139].map(|running| brakes.hold(&other, &[task; 6], Some(running))),
            [None, Some(Brake::ClusterCap)]
        );
        assert_eq!(brakes.hold(&PastStop { at: HOUR_S, ..next }, &[task; 7], None), None);
    }

    #[test]
    fn many_are_sick_only_when_they_are_many_a_large_share_and_several_users() {
        let many = |owners: &[&str], each, scored| {
            Brakes::default().are_many_sick(&owners.repeat(each), scored)
        };
        let three = ["a", "b", "c"];
        assert_eq!(
            [
                many(&three, 4, 48),
                many(&three, 4, 49),
                many(&three, 3, 9),
                many(&three[1..], 9, 18)
            ],
            [true, false, false, false]
        );
    }
}
