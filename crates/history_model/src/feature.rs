//! The features that a model may read, and which of them a cluster has.

use std::{cmp::Reverse, str::FromStr};

use itertools::Itertools;
use scull_engine::Moment;
use serde::{Deserialize, Serialize};

use super::{
    history::Kin,
    recent::Comparison,
    site::Site,
    track::{Class, Measure, WINDOWS},
};

/// How many partitions, node groups and node features each get a feature of their own.
const MOST_NAMES: usize = 48;

/// The paper's families of features.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum FeatureSet {
    /// Configuration: what was asked for.
    C,
    /// The user's history.
    U,
    /// Topology: where the nodes are, and how jobs have fared on them.
    T,
    /// The nodes' hardware.
    H,
    /// Statistics of the finished run.
    S,
    /// Power of the finished run.
    P,
}

impl FeatureSet {
    /// The sets that are known before a job runs.
    pub const LIVE: [FeatureSet; 4] = [FeatureSet::C, FeatureSet::U, FeatureSet::T, FeatureSet::H];
}

impl FromStr for FeatureSet {
    type Err = &'static str;

    fn from_str(letter: &str) -> Result<Self, Self::Err> {
        use FeatureSet::*;
        let is_it = |set: &Self| format!("{set:?}").eq_ignore_ascii_case(letter.trim());
        [C, U, T, H, S, P].into_iter().find(is_it).ok_or("the feature sets are C, U, T, H, S and P")
    }
}

/// One number that a model may read. Models are stored with these, so a variant is never
/// renamed or given another meaning.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Feature {
    TimeLimit,
    Nodes,
    Cpus,
    Gpus,
    HourOfDay,
    SubmitHour,
    SubmitWeekday,
    Wait,
    InPartition(String),
    StepNumber,
    StepNodes,
    StepTasks,
    CpuFrequency,
    JobAge,
    JobShare(Class, u16),
    StepShare(Class, u16),
    Past(Kin, Measure),
    Beside(Comparison),
    PreviousStepFailed,
    EarlierStepsFailed,
    Groups,
    InGroup(String),
    NodeFailureRate,
    NodeFailureRun,
    NodeCpus,
    NodeMemory,
    NodeGpus,
    HardwareKinds,
    WithFeature(String),
    Elapsed,
    DiskRead,
    DiskWrite,
    VirtualMemory,
    MeanWatts,
    NodeHealth,
}

impl Feature {
    /// Every feature of these sets that can be known at this moment on this cluster.
    pub(crate) fn catalogue(moment: Moment, sets: &[FeatureSet], site: Site<'_>) -> Vec<Feature> {
        use {Feature::*, Measure::*};
        let Site { jobs, inventory } = site;
        let (placed, is_step) = (moment != Moment::Submit, moment == Moment::Step);
        let shares = |classes: &'static [Class]| {
            classes.iter().flat_map(|&class| WINDOWS.map(|window| (class, window)))
        };
        let mut measures =
            vec![Count, FailedInLast(3), FailedInLast(10), FailedInLast(64), FastRate, SlowRate];
        let endings = [Class::Failed, Class::Completed, Class::Timeout, Class::Cancelled];
        measures.extend(endings.map(LastWas));
        measures.extend([FailuresInARow, OthersInARow, SinceLast, SinceFailure, SinceCompletion]);
        measures.extend([LastRan, LastShareOfLimit, SubmitGap]);
        measures.extend(placed.then_some(SubmitAfterLastEnd));
        let pasts = |kins: &[Kin]| {
            kins.iter().cartesian_product(&measures).map(|(&kin, &m)| Past(kin, m)).collect_vec()
        };

        let mut all = vec![TimeLimit, Nodes, Cpus, Gpus, HourOfDay, SubmitWeekday];
        all.extend(commonest(jobs.iter().map(|job| &job.partition)).map(InPartition));
        all.extend(shares(&Class::OF_JOBS).map(|(class, window)| JobShare(class, window)));
        all.extend(pasts(&[Kin::User, Kin::Shape]));
        all.extend([FastRate, SlowRate, FailedInLast(64), SinceLast].map(|m| Past(Kin::Size, m)));
        for kin in [Kin::SharedName, Kin::Account] {
            all.extend([FastRate, FailedInLast(64)].map(|m| Past(kin, m)));
        }
        all.extend(Comparison::all().map(Beside));
        if jobs.iter().any(|job| !job.name.is_empty()) {
            all.extend(pasts(&[Kin::Name]));
        }
        if placed {
            let of_array =
                [Count, LastWas(Class::Failed), FailedInLast(10), FailedInLast(64), FailuresInARow];
            all.extend(of_array.map(|m| Past(Kin::Array, m)));
            all.extend([SubmitHour, Wait, Groups, NodeFailureRate, NodeFailureRun]);
            all.extend([NodeCpus, NodeMemory, NodeGpus, HardwareKinds]);
            let nodes = || inventory.values();
            all.extend(nodes().any(|node| !node.concern.is_empty()).then_some(NodeHealth));
            all.extend(commonest(nodes().flat_map(|node| &node.group)).map(InGroup));
            let features = nodes().flat_map(|node| &node.hardware).flat_map(|it| &it.features);
            all.extend(commonest(features).map(WithFeature));
        }
        if is_step {
            all.extend([StepNumber, StepNodes, StepTasks, CpuFrequency, JobAge]);
            all.extend([PreviousStepFailed, EarlierStepsFailed]);
            all.extend(shares(&Class::OF_STEPS).map(|(class, window)| StepShare(class, window)));
            all.extend(pasts(&Kin::OF_STEPS));
        }
        all.extend([Elapsed, DiskRead, DiskWrite, VirtualMemory, MeanWatts]);
        // The windows already say these.
        all.retain(|feature| {
            !matches!(feature, Past(Kin::User | Kin::UserSteps, LastWas(_) | FailedInLast(10)))
        });
        all.retain(|feature| sets.contains(&feature.set()));
        all
    }

    /// Whether the paper's tree could read it.
    pub(crate) fn is_in_paper(&self) -> bool {
        use Feature::*;
        match self {
            JobShare(..) | StepShare(..) => true,
            SubmitHour | SubmitWeekday | Wait | InPartition(_) | StepNumber | JobAge => false,
            NodeHealth => false,
            _ => !self.reads_history(),
        }
    }

    /// Whether it turns on how earlier work ended.
    pub(crate) fn reads_history(&self) -> bool {
        self.set() == FeatureSet::U
            || matches!(self, Feature::NodeFailureRate | Feature::NodeFailureRun)
    }

    /// The family it belongs to.
    pub fn set(&self) -> FeatureSet {
        use Feature::*;
        match self {
            TimeLimit | Nodes | Cpus | Gpus | HourOfDay | SubmitHour | SubmitWeekday | Wait
            | InPartition(_) => FeatureSet::C,
            StepNumber | StepNodes | StepTasks | CpuFrequency | JobAge => FeatureSet::C,
            JobShare(..) | StepShare(..) | Past(..) | Beside(_) | PreviousStepFailed
            | EarlierStepsFailed => FeatureSet::U,
            Groups | InGroup(_) | NodeFailureRate | NodeFailureRun => FeatureSet::T,
            NodeCpus | NodeMemory | NodeGpus | HardwareKinds | WithFeature(_) | NodeHealth => {
                FeatureSet::H
            }
            Elapsed | DiskRead | DiskWrite | VirtualMemory => FeatureSet::S,
            MeanWatts => FeatureSet::P,
        }
    }
}

fn commonest<'a>(
    names: impl Iterator<Item = &'a (impl AsRef<str> + 'a)>,
) -> impl Iterator<Item = String> {
    let counts = names.map(AsRef::as_ref).filter(|name| !name.is_empty()).counts();
    let ranked = counts.into_iter().sorted_by_key(|&(name, count)| (Reverse(count), name));
    ranked.take(MOST_NAMES).map(|(name, _)| name.to_owned())
}
