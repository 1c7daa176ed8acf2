//! Reasons not to stop a job, however sure the model is.

use std::{collections::HashSet, fmt, time::Duration};

use scull_cluster::Timestamp;
use serde::{Deserialize, Serialize};
use smart_default::SmartDefault;

use crate::Decision;

/// How long a stop counts towards the two that the same work may have.
pub const REPEAT_WINDOW_S: i64 = 30 * 86_400;
/// A share of a nearly idle cluster would allow no stop at all.
const SMALLEST_SHARE_CAP: usize = 5;
/// The sick jobs of fewer users than this are those users' own trouble.
const FEWEST_SICK_USERS: usize = 3;

/// Caps on how much scull may stop.
#[derive(Debug, Clone, Copy, PartialEq, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Brakes {
    /// Over the whole cluster.
    #[default(60)]
    pub stops_per_hour: usize,
    /// Of one user's work.
    #[default(20)]
    pub stops_per_user_per_hour: usize,
    /// The stops in an hour, as a share of the jobs that are running.
    #[default(0.05)]
    pub share_of_running_per_hour: f64,
    /// With this share of the scored jobs looking sick, the cause is likely not in the jobs.
    #[default(0.25)]
    pub sick_share: f64,
    /// And at least this many.
    #[default(10)]
    pub sick_jobs: usize,
    /// A job this close to its limit, or within the last tenth if that is shorter, runs on.
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_secs(900))]
    pub near_limit: Duration,
}

/// A limit on the stops in an hour.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Cap {
    #[serde(rename = "stops_per_user_per_hour")]
    User,
    #[serde(rename = "stops_per_hour")]
    Cluster,
    #[serde(rename = "share_of_running_per_hour")]
    ShareOfRunning,
}

impl Cap {
    /// Every cap.
    pub const ALL: [Cap; 3] = [Cap::User, Cap::Cluster, Cap::ShareOfRunning];

    /// Its key in the config.
    pub fn key(self) -> &'static str {
        match self {
            Cap::User => "brakes.stops_per_user_per_hour",
            Cap::Cluster => "brakes.stops_per_hour",
            Cap::ShareOfRunning => "brakes.share_of_running_per_hour",
        }
    }

    /// What it is recorded as.
    pub fn brake(self) -> Brake {
        if self == Cap::User { Brake::UserCap } else { Brake::ClusterCap }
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
    /// The config doesn't let the probe's findings stop jobs.
    OnlyWarns,
    /// Nor interactive jobs.
    Interactive,
    /// The probe sees work.
    Progressing,
    /// The probe sees it wait on storage or a device.
    Blocked,
    /// The job has GPUs whose use is not read, so a fall in power may be a phase on its CPUs.
    MayBeOnCpus,
    /// The probe sees it stuck, and its owner wants it requeued for that.
    AwaitsRequeue,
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
    /// The job was drawn to be left alone, to show how such jobs end.
    Spared,
    /// The job is older than the store's restore, so its owner may have kept it unheard.
    Restored,
    /// Many nodes have unusual readings at once.
    ManyOutliers,
    /// Many nodes are predicted to fail at once.
    ManyPredicted,
    /// As many nodes are withheld as may be.
    NodeShare,
    /// Nodes have been withheld as often this hour as they may be.
    NodeCap,
}

impl fmt::Display for Brake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Brake::UntilLaunch => "it is judged again when it starts",
            Brake::SiteRule => "the site's rules only warn here",
            Brake::UntrustedModel => {
                "the model behind this has not been validated on this cluster's jobs, so it only warns"
            }
            Brake::OnlyWarns => "this site only warns about jobs that make no progress",
            Brake::Interactive => "this site only warns about interactive jobs",
            Brake::Progressing => "it is still making progress",
            Brake::Blocked => "it waits on storage or a device, which is likely the site's fault",
            Brake::MayBeOnCpus => "scull can't see its GPUs, and it may be at work on its CPUs",
            Brake::AwaitsRequeue => "it will be requeued if it stays stuck",
            Brake::Paused => "the admin has paused scull",
            Brake::ManySick => "many jobs look hung at once, so the cause may be an outage",
            Brake::OverBudget => "this level has lately been wrong too often, so it only warns",
            Brake::NearLimit => "it is nearly at its time limit",
            Brake::CalledWrong => "you have said that scull was wrong about this work",
            Brake::StoppedTwice => {
                "scull has stopped this work twice already and will not stop it a third time"
            }
            Brake::UserCap => "scull has stopped as many of your jobs this hour as it may",
            Brake::ClusterCap => "scull has stopped as many jobs this hour as it may",
            Brake::Spared => "scull spares some such jobs at random, to learn how they end",
            Brake::Restored => "scull's records were restored from a backup, and may lack a `scull keep` for it",
            Brake::ManyOutliers => "many nodes have unusual readings at once",
            Brake::ManyPredicted => "many nodes are predicted to fail at once",
            Brake::NodeShare => "it would withhold more of the nodes than nodes.brakes.share allows",
            Brake::NodeCap => "nodes were withheld as often this hour as nodes.brakes.per_hour allows",
        })
    }
}

impl Brakes {
    /// The cluster's cap that a stop would pass. `by_user` has each user's stops in the last hour,
    /// and whether this one is theirs too.
    pub fn cluster_cap(
        &self,
        by_user: impl Iterator<Item = (bool, usize)>,
        running_jobs: Option<usize>,
    ) -> Option<Cap> {
        let share_cap = running_jobs.map_or(usize::MAX, |jobs| {
            ((jobs as f64 * self.share_of_running_per_hour) as usize).max(SMALLEST_SHARE_CAP)
        });
        let (mut all, mut towards_share) = (0, 0);
        for (is_own, stops) in by_user {
            all += stops;
            // The share may be below one user's cap, and nobody may use it up for everyone else.
            towards_share += if is_own { stops } else { stops.min(share_cap / 2) };
        }
        let by_share = (towards_share >= share_cap).then_some(Cap::ShareOfRunning);
        (all >= self.stops_per_hour).then_some(Cap::Cluster).or(by_share)
    }

    /// Whether a job would have too little left to be worth stopping at `time`.
    pub fn is_near_limit(&self, decision: &Decision, time: Timestamp) -> bool {
        decision.job.as_ref().zip(decision.time_limit_s).is_some_and(|(run, limit_s)| {
            run.start + limit_s - time <= (self.near_limit.as_secs() as i64).min(limit_s / 10)
        })
    }

    /// How many of the scored jobs must look sick for the file system or the sensors to be suspect.
    /// `sick_owners` has one entry for each that does.
    pub fn many_sick(&self, sick_owners: &[&str], scored_jobs: usize) -> usize {
        match sick_owners.iter().collect::<HashSet<_>>().len() {
            ..FEWEST_SICK_USERS => usize::MAX,
            _ => self.sick_jobs.max((self.sick_share * scored_jobs as f64).ceil() as usize),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_are_sick_only_when_they_are_many_a_large_share_and_several_users() {
        let many = |owners: &[&str], each, scored| {
            owners.len() * each >= Brakes::default().many_sick(&owners.repeat(each), scored)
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
