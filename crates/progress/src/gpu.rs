//! What a GPU is doing, from its use, its memory activity and its power.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{
    Answer, Suspect,
    answer::{MOST_SUSPECTS, capital},
};

/// A context that does nothing can show a trace of the graphics engine's activity.
const IDLE_PERCENT: f32 = 0.5;
const FULL_PERCENT: f32 = 95.0;
/// Where memory activity is not known, a kernel that only waits is told by drawing less than this
/// share of what work did.
const LITTLE_POWER: f32 = 0.5;
/// Its power changes by no more than this share.
const WAVER: f32 = 0.15;

/// One GPU at one tick.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GpuState {
    /// It is in use, and nothing says that this is not work.
    Working,
    /// It runs no kernel.
    Idle,
    /// It is at full use and steady power and shows no work, as when a collective waits.
    Spinning,
}

/// One GPU, for as long as one job holds it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct GpuHistory {
    /// The most that three readings in a row have all reached while it was in use.
    busy_watts: f32,
    latest: [f32; 3],
    /// What it drew when it began to spin.
    spin_watts: Option<f32>,
}

impl GpuHistory {
    /// Takes a reading. `watts` is `None` unless all of that power is this job's.
    pub fn push(
        &mut self,
        percent: f32,
        memory_percent: Option<u32>,
        watts: Option<f32>,
    ) -> GpuState {
        let watts = watts.filter(|&it| it > 0.0 && percent > IDLE_PERCENT);
        self.latest = [self.latest[1], self.latest[2], watts.unwrap_or(0.0)];
        self.busy_watts = self.latest.into_iter().fold(f32::MAX, f32::min).max(self.busy_watts);
        let is_light = |&watts: &f32| match memory_percent {
            Some(memory_percent) => memory_percent == 0,
            None => watts < LITTLE_POWER * self.busy_watts,
        };
        let little = watts.filter(|watts| percent >= FULL_PERCENT && is_light(watts));
        let first = self.spin_watts.or(little);
        self.spin_watts =
            first.filter(|it| little.is_some_and(|now| (now / it - 1.0).abs() <= WAVER));
        match self.spin_watts {
            Some(_) => GpuState::Spinning,
            None if percent > IDLE_PERCENT || memory_percent > Some(0) => GpuState::Working,
            None => GpuState::Idle,
        }
    }
}

/// One of a job's GPUs.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs)]
pub struct NamedGpu<'a> {
    /// Empty where there is only this machine.
    pub node: &'a str,
    pub name: String,
    pub state: GpuState,
}

impl NamedGpu<'_> {
    /// As in "GPU 2 on n3".
    pub fn title(&self) -> String {
        let place = if self.node.is_empty() { "" } else { " on " };
        let kind = if self.name.starts_with(|c: char| c.is_ascii_digit()) { "GPU " } else { "" };
        format!("{kind}{}{place}{}", self.name, self.node)
    }
}

/// Sentences on GPUs of which some spin and none works, and those that differ from the rest.
pub fn describe_spinning(gpus: &[NamedGpu<'_>]) -> (String, Vec<Suspect>) {
    const SPINS: &str = "at full use with no sign of work";
    let (spinning, idle): (Vec<_>, Vec<_>) =
        gpus.iter().partition(|it| it.state == GpuState::Spinning);
    let [(usual, usually), (odd, oddly)] = match idle.len() <= spinning.len() {
        true => [(spinning, SPINS), (idle, "idle")],
        false => [(idle, "idle"), (spinning, SPINS)],
    };
    let say = |gpus: &[&NamedGpu<'_>], doing: &str| match gpus {
        [one] => format!("{} is {doing}", one.title()),
        _ => format!("{} GPUs are {doing}", gpus.len()),
    };
    let suspect = |it: &&NamedGpu<'_>| Suspect {
        node: Some(it.node.to_owned()).filter(|it| !it.is_empty()),
        rank: None,
        pid: None,
        reason: say(&[it], oddly),
    };
    let suspects = odd.iter().filter(|_| odd.len() <= MOST_SUSPECTS).map(suspect).collect_vec();
    let of_odd = match odd.iter().map(|it| it.node).all_equal_value() {
        Ok(node) if odd.len() > 1 && !node.is_empty() => {
            format!("{}, all on {node}", say(&odd, oddly))
        }
        _ => say(&odd, oddly),
    };
    let sentences = [say(&usual, usually)].into_iter().chain((!odd.is_empty()).then_some(of_odd));
    (sentences.map(|it| capital(&it) + ".").join(" "), suspects)
}

impl Answer {
    /// Adds what a stuck job's GPUs show. A process that differs is a better suspect than its GPU.
    pub(crate) fn with_gpus(mut self, gpus: &[NamedGpu<'_>]) -> Answer {
        let (sentences, suspects) = describe_spinning(gpus);
        self.detail = format!("{} {sentences}", self.detail).trim_start().to_owned();
        if self.suspects.is_empty() {
            self.suspects = suspects;
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::{GpuState::*, *};

    fn last_two(readings: &[(f32, f32)]) -> [GpuState; 2] {
        let mut history = GpuHistory::default();
        let states =
            readings.iter().map(|&(percent, watts)| history.push(percent, None, Some(watts)));
        *states.collect_vec().last_chunk().unwrap()
    }

    #[test]
    fn a_gpu_spins_only_at_full_use_and_a_steady_half_of_the_power_that_this_job_drew() {
        let after_work = |rest: &[(f32, f32)]| last_two(&[&[(98.0, 600.0); 3], rest].concat());
        assert_eq!(after_work(&[(100.0, 120.0), (100.0, 124.0)]), [Spinning; 2]);
        assert_eq!(after_work(&[(100.0, 120.0), (100.0, 200.0)]), [Spinning, Working]);
        assert_eq!(after_work(&[(100.0, 350.0), (60.0, 120.0)]), [Working; 2]);
        assert_eq!(after_work(&[(0.0, 70.0), (100.0, 0.0)]), [Idle, Working]);
        let light_all_along = [(100.0, 120.0); 9];
        assert_eq!(last_two(&light_all_along), [Working; 2]);
        assert_eq!(last_two(&[&[(100.0, 600.0); 2], &light_all_along[..]].concat()), [Working; 2]);
    }

    #[test]
    fn where_memory_activity_is_known_it_decides_and_the_earlier_power_does_not() {
        let mut history = GpuHistory::default();
        assert_eq!(history.push(100.0, Some(0), Some(150.0)), Spinning);
        (0..3).for_each(|_| _ = history.push(100.0, Some(40), Some(600.0)));
        assert_eq!(history.push(100.0, Some(1), Some(150.0)), Working);
    }

    #[test]
    fn the_node_whose_gpus_differ_is_named() {
        let gpu = |(node, name, state): (_, &str, _)| NamedGpu { node, name: name.into(), state };
        let spin = [("n1", "0", Spinning), ("n1", "1", Spinning), ("n2", "0", Spinning)];
        let described = |more: &[_]| {
            describe_spinning(&spin.iter().chain(more).copied().map(gpu).collect_vec())
        };
        assert_eq!(described(&[]), ("3 GPUs are at full use with no sign of work.".into(), vec![]));
        assert!(described(&[("n2", "1", Idle)]).0.ends_with("work. GPU 1 on n2 is idle."));
        let (words, suspects) = described(&[("n3", "0", Idle), ("n3", "1", Idle)]);
        assert!(words.ends_with("2 GPUs are idle, all on n3.") && suspects.len() == 2, "{words}");
    }
}
