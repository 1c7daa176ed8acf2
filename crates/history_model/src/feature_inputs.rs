//! How each feature is worked out. One code path serves the agent and replay.

use itertools::Itertools;
use scull_cluster::{Hardware, Inventory, Node, Usage};

use super::{
    feature::Feature,
    history::{History, Relatives},
    subject::Subject,
};

/// A finished run's own figures, which only an analysis after the fact is given.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Hindsight {
    pub elapsed_s: i64,
    pub nodes: u32,
    pub usage: Usage,
}

/// Everything that features are read from.
pub(crate) struct FeatureInputs<'a> {
    pub subject: &'a Subject<'a>,
    pub relatives: Relatives<'a>,
    nodes: Vec<&'a Node>,
    pub hindsight: Option<Hindsight>,
}

impl<'a> FeatureInputs<'a> {
    pub fn gather(subject: &'a Subject, history: &'a History, inventory: &'a Inventory) -> Self {
        let nodes = subject.nodes.iter().filter_map(|name| inventory.get(name)).collect();
        FeatureInputs { subject, relatives: history.relatives(subject), nodes, hindsight: None }
    }

    /// The features' values, with NaN for what isn't known.
    pub fn row(&self, features: &'a [Feature]) -> impl Iterator<Item = f32> {
        features.iter().map(|feature| self.value(feature).unwrap_or(f32::NAN))
    }

    fn value(&self, feature: &Feature) -> Option<f32> {
        let Subject { now, submit, resources, .. } = *self.subject;
        let step = self.subject.step.as_ref();
        let stated = |count: u32| (count > 0).then_some(count as f32);
        let groups = || self.nodes.iter().filter_map(|node| node.group.as_ref());
        let hardware = || self.nodes.iter().filter_map(|node| node.hardware.as_ref());
        let least = |of: fn(&Hardware) -> f32| hardware().map(of).reduce(f32::min);
        let used =
            |of: fn(Usage) -> Option<f64>| of(self.hindsight?.usage).map(|amount| amount as f32);
        match feature {
            Feature::TimeLimit => self.subject.time_limit_s.map(|limit| limit as f32),
            Feature::Nodes => stated(resources.nodes),
            Feature::Cpus => stated(resources.cpus),
            Feature::Gpus => Some(resources.gpus as f32),
            Feature::HourOfDay => Some((now.rem_euclid(86_400) / 3600) as f32),
            Feature::SubmitHour => Some((submit.rem_euclid(86_400) / 3600) as f32),
            // The epoch began on a Thursday.
            Feature::SubmitWeekday => {
                Some(((submit.div_euclid(86_400) + 3).rem_euclid(7) + 1) as f32)
            }
            Feature::Wait => Some((step.map_or(now, |step| step.job_start) - submit) as f32),
            // Until it starts, a job may name several partitions.
            Feature::InPartition(name) => Some(self.subject.partition)
                .filter(|own| !own.is_empty() && !own.contains(','))
                .map(|own| f32::from(own == name)),
            Feature::StepNumber => Some(step?.number as f32),
            Feature::StepNodes => stated(step?.nodes),
            Feature::StepTasks => stated(step?.tasks?),
            Feature::CpuFrequency => Some(step?.cpu_khz? as f32),
            Feature::JobAge => Some((now - step?.job_start) as f32),
            Feature::JobShare(class, window) => self.relatives.shares?[0].share(*class, *window),
            Feature::StepShare(class, window) => self.relatives.shares?[1].share(*class, *window),
            Feature::Past(kin, measure) => {
                Some(self.relatives.track(*kin)?.measure(*measure, submit, now))
            }
            Feature::Beside(comparison) => {
                self.relatives.recent?.compare(*comparison, self.subject)
            }
            Feature::PreviousStepFailed => {
                self.subject.ended_steps().next().map(|step| f32::from(step.state.is_failure()))
            }
            Feature::EarlierStepsFailed => {
                share(self.subject.ended_steps().map(|step| step.state.is_failure()))
            }
            Feature::Groups => stated(groups().unique().count() as u32),
            Feature::InGroup(name) => share(groups().map(|group| group == name)),
            Feature::NodeFailureRate => Some(self.relatives.worst_node_failures?.0),
            Feature::NodeFailureRun => Some(self.relatives.worst_node_failures?.1),
            Feature::NodeHealth => {
                self.nodes.iter().filter_map(|node| node.concern_before(now)).reduce(f32::max)
            }
            Feature::NodeCpus => least(|hardware| hardware.cpus as f32),
            Feature::NodeMemory => least(|hardware| hardware.memory_mib as f32 / 1024.0),
            Feature::NodeGpus => least(|hardware| hardware.gpus as f32),
            Feature::HardwareKinds => {
                stated(hardware().unique_by(|it| (it.cpus, it.memory_mib, it.gpus)).count() as u32)
            }
            Feature::WithFeature(name) => share(hardware().map(|it| it.features.contains(name))),
            Feature::Elapsed => Some(self.hindsight?.elapsed_s as f32),
            Feature::DiskRead => used(|usage| usage.disk_read_bytes),
            Feature::DiskWrite => used(|usage| usage.disk_write_bytes),
            Feature::VirtualMemory => used(|usage| usage.virtual_memory_bytes),
            Feature::MeanWatts => {
                let run = self.hindsight?;
                let node_seconds = run.elapsed_s.max(1) * i64::from(run.nodes.max(1));
                Some(used(|usage| usage.energy_joules)? / node_seconds as f32)
            }
        }
    }
}

fn share(flags: impl Iterator<Item = bool>) -> Option<f32> {
    let (set, all) = flags.fold((0u32, 0u32), |(set, all), flag| (set + u32::from(flag), all + 1));
    (all > 0).then(|| set as f32 / all as f32)
}
