//! Learns what each node draws when idle, from the times when it holds no job.

use std::collections::{HashMap, VecDeque};

use scull_cluster::Resources;
use serde::{Deserialize, Serialize};

/// An epilog, and a meter that lags or holds its value, still show the last job for this long.
const SETTLING_TICKS: u32 = 3;
/// After that, this many readings in a row are kept, and then one in `THINNING` up to
/// `MOST_OF_ONE_SPELL`. So one spell of work that Slurm does not know of, such as a burn-in, can't
/// push out what earlier spells showed.
const FIRST_READINGS: u32 = 20;
const THINNING: u32 = 30;
const MOST_OF_ONE_SPELL: u32 = 30;
/// A spell begins anew after so many readings in a row were this share of the idle power or less,
/// as when a stray process has ended.
const LOWER_READINGS: u32 = 10;
const LOWER: f32 = 0.95;
const KEPT_READINGS: usize = 60;
/// Fewer readings that agree than this give no idle power.
const FEWEST_READINGS: usize = 5;
/// Readings agree if they are within this share of one another, or within one step of the meter.
const AGREEMENT: f32 = 0.08;
/// Below this share of its peak a node is switched off, and only its BMC draws power.
const SWITCHED_OFF: f32 = 0.08;
/// A larger change than this share of the reading is taken for work, not for a step of the meter.
pub(crate) const WIDEST_STEP: f32 = 0.3;
/// One busy core must add this share of the idle power, and this share of the meter's step, to be
/// told from none. Idle power is known only to about 2%.
const VISIBLE_RISE: f32 = 0.08;
const VISIBLE_STEPS: f32 = 0.8;
/// A node is taken to have this many CPUs at least, so that noise alone never passes for a core.
const FEWEST_CPUS: u32 = 4;

/// What is known of a node's idle power when a step starts on it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct IdlePower {
    /// What the node draws when it holds no job.
    pub watts: f32,
    /// Once the node has drawn this much, one busy core of it is known to show above `watts`. It is
    /// 0 if that is known already, and infinite if it can't be known.
    pub core_shows_from: f32,
}

impl IdlePower {
    /// An idle power that someone has stated, of a node on which one busy core shows.
    pub fn stated(watts: f32) -> IdlePower {
        IdlePower { watts, core_shows_from: 0.0 }
    }

    /// That of a node with these CPUs and GPUs, whose meter moves in steps of `step_watts` and has
    /// read `peak_watts`. One core is taken to add an equal share of the rise from idle to peak.
    /// That says nothing where GPUs draw most of it.
    pub fn of_node(watts: f32, peak_watts: f32, step_watts: f32, size: NodeSize) -> IdlePower {
        let visible = f32::max(VISIBLE_RISE * watts, VISIBLE_STEPS * step_watts);
        let needed = watts + size.cpus.max(FEWEST_CPUS) as f32 * visible;
        let core_shows_from = match size.has_gpus {
            true => f32::INFINITY,
            false if peak_watts >= needed => 0.0,
            false => needed,
        };
        IdlePower { watts, core_shows_from }
    }

    /// Whether one busy core is known to show already.
    pub fn shows_one_core(&self) -> bool {
        self.core_shows_from == 0.0
    }
}

/// How much of a node some jobs hold.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct NodeSize {
    pub cpus: u32,
    pub has_gpus: bool,
}

impl NodeSize {
    /// A job's share of one of its nodes.
    pub fn of(job: Resources) -> NodeSize {
        NodeSize { cpus: job.cpus.div_ceil(job.nodes.max(1)), has_gpus: job.gpus > 0 }
    }

    /// What two jobs hold side by side.
    pub fn plus(self, other: NodeSize) -> NodeSize {
        NodeSize { cpus: self.cpus.saturating_add(other.cpus), ..self.or_more(other) }
    }

    fn or_more(self, other: NodeSize) -> NodeSize {
        NodeSize { cpus: self.cpus.max(other.cpus), has_gpus: self.has_gpus || other.has_gpus }
    }
}

/// What one node's meter has shown. This is what the store keeps.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct NodePower {
    /// Readings from when it held no job, oldest first.
    idle_readings: VecDeque<f32>,
    /// The most that two different readings in a row both reached, so that one spike can't set it.
    peak_watts: f32,
    /// The smallest change from one reading to the next; 0 until there has been a small one.
    step_watts: f32,
    /// The most that jobs have held of it at once.
    size: NodeSize,
    #[serde(skip)]
    latest_watts: f32,
    #[serde(skip)]
    free_ticks: u32,
    /// The idle power when a reading was last kept, and how many readings in a row were lower.
    #[serde(skip)]
    lower: (f32, u32),
}

impl NodePower {
    /// Takes one tick's reading, and what jobs held of the node then, if any did. Says whether
    /// there is something new to keep.
    pub fn push(&mut self, watts: f32, held: Option<NodeSize>) -> bool {
        let before = (self.peak_watts, self.step_watts, self.size);
        self.free_ticks = if held.is_some() { 0 } else { self.free_ticks.saturating_add(1) };
        self.size = self.size.or_more(held.unwrap_or_default());
        let is_reading = watts.is_normal() && watts > 0.0;
        if is_reading && watts != self.latest_watts {
            self.peak_watts = self.peak_watts.max(watts.min(self.latest_watts));
            self.step_watts = finer_step(self.step_watts, self.latest_watts, watts);
            self.latest_watts = watts;
        }
        if is_reading && self.free_ticks > SETTLING_TICKS + FIRST_READINGS {
            self.look_for_a_fall(watts);
        }
        let is_kept = is_reading && self.is_due();
        if is_kept {
            self.idle_readings.drain(..self.idle_readings.len().saturating_sub(KEPT_READINGS - 1));
            self.idle_readings.push_back(watts);
            self.lower.0 = self.idle_power(NodeSize::default()).map_or(0.0, |idle| idle.watts);
        }
        is_kept || before != (self.peak_watts, self.step_watts, self.size)
    }

    fn look_for_a_fall(&mut self, watts: f32) {
        let (idle_watts, readings) = &mut self.lower;
        let is_lower = (SWITCHED_OFF * self.peak_watts..=LOWER * *idle_watts).contains(&watts);
        *readings = if is_lower { *readings + 1 } else { 0 };
        if *readings >= LOWER_READINGS {
            (self.free_ticks, *readings) = (SETTLING_TICKS + 1, 0);
        }
    }

    /// Whether this tick's reading is one of those that are kept of a spell with no job.
    fn is_due(&self) -> bool {
        let Some(place) = self.free_ticks.checked_sub(SETTLING_TICKS + 1) else { return false };
        let is_thinned_in = place % THINNING == 0;
        place < FIRST_READINGS
            || is_thinned_in && place / THINNING <= MOST_OF_ONE_SPELL - FIRST_READINGS
    }

    /// Whether it has held no job for long enough to show its idle power.
    pub fn knows_idle(&self) -> bool {
        self.idle_power(NodeSize::default()).is_some()
    }

    /// Its idle power, for a step that is about to hold `held` of it.
    ///
    /// That is the mean of the readings that agree with the lower quartile. An idle power that is too high
    /// could stop work, and one that is too low can't, so it falls quickly and rises slowly.
    pub fn idle_power(&self, held: NodeSize) -> Option<IdlePower> {
        let is_on = |watts: &f32| *watts >= SWITCHED_OFF * self.peak_watts;
        let mut readings: Vec<_> = self.idle_readings.iter().copied().filter(is_on).collect();
        readings.sort_by(f32::total_cmp);
        let quartile = *readings.get(readings.len() / 4)?;
        let reach = f32::max(AGREEMENT * quartile, 1.1 * self.step_watts);
        readings.retain(|watts| (watts - quartile).abs() <= reach);
        let watts = readings.iter().sum::<f32>() / readings.len() as f32;
        // A meter that has only ever read one value may be frozen.
        let is_known = readings.len() >= FEWEST_READINGS && self.peak_watts > 0.0;
        let size = self.size.or_more(held);
        is_known.then(|| IdlePower::of_node(watts, self.peak_watts, self.step_watts, size))
    }
}

/// The smallest step of a meter that is known after it has gone from one reading to the next.
pub(crate) fn finer_step(step_watts: f32, before: f32, after: f32) -> f32 {
    let change = (after - before).abs();
    let is_step = change > 0.0 && change <= WIDEST_STEP * before.min(after);
    if is_step && (step_watts == 0.0 || change < step_watts) { change } else { step_watts }
}

/// What each node's meter has shown, by the node's name.
pub type NodePowers = HashMap<String, NodePower>;

#[cfg(test)]
mod tests {
    use super::*;

    const JOB: Option<NodeSize> = Some(NodeSize { cpus: 16, has_gpus: false });

    /// Spells of so many ticks at so many watts, which waver by 1 W.
    fn after(spells: &[(f32, u32, Option<NodeSize>)]) -> Option<IdlePower> {
        let mut node = NodePower::default();
        for &(watts, ticks, held) in spells {
            for tick in 0..ticks {
                node.push(watts + [-0.5, 0.5][tick as usize % 2], held);
            }
        }
        node.idle_power(NodeSize::default())
            .map(|idle| IdlePower { watts: idle.watts.round(), ..idle })
    }

    #[test]
    fn eight_ticks_with_no_job_give_it_and_the_tail_of_the_job_before_does_not_count() {
        let after_job = |ticks| after(&[(200.0, 30, JOB), (200.0, 3, None), (50.0, ticks, None)]);
        assert_eq!((after_job(4), after_job(5)), (None, Some(IdlePower::stated(50.0))));
    }

    #[test]
    fn a_job_that_sleeps_teaches_nothing() {
        assert_eq!(after(&[(50.0, 500, JOB)]), None);
    }

    #[test]
    fn neither_a_week_of_burn_in_nor_a_week_switched_off_changes_it() {
        for watts in [59.0, 200.0, 10.0] {
            let idle = after(&[(50.0, 30, None), (200.0, 30, JOB), (watts, 10_080, None)]).unwrap();
            assert_eq!(idle.watts, 50.0, "{watts}");
        }
    }

    #[test]
    fn a_lower_idle_power_is_taken_up_after_one_spell_and_a_higher_after_three() {
        let changed = |watts, spells: usize| {
            let spell = |watts| [(watts, 25, None), (200.0, 9, JOB)];
            after(&[spell(60.0).repeat(5), spell(watts).repeat(spells)].concat()).unwrap().watts
        };
        assert_eq!([changed(50.0, 1), changed(70.0, 2), changed(70.0, 3)], [50.0, 60.0, 70.0]);
    }

    #[test]
    fn a_stray_process_in_the_first_free_spell_is_forgotten_half_an_hour_after_it_ends() {
        assert_eq!(after(&[(119.0, 50, None), (100.0, 30, None)]).unwrap().watts, 100.0);
    }

    #[test]
    fn one_core_shows_on_a_small_node_but_not_on_a_large_one_or_one_with_gpus() {
        let shows_from = |cpus, has_gpus| {
            let job = Some(NodeSize { cpus, has_gpus });
            after(&[(50.0, 23, None), (200.0, 30, job)]).unwrap().core_shows_from.round()
        };
        // 128 cores must add 4 W each.
        let all = [shows_from(16, false), shows_from(128, false), shows_from(16, true)];
        assert_eq!(all, [0.0, 562.0, f32::INFINITY]);
    }

    #[test]
    fn nor_does_it_show_on_a_meter_whose_steps_are_wider_than_a_core() {
        let mut node = NodePower::default();
        [56.0; 20].into_iter().for_each(|watts| _ = node.push(watts, None));
        [196.0, 210.0, 196.0].into_iter().for_each(|watts| _ = node.push(watts, JOB));
        assert!(!node.idle_power(NodeSize::default()).unwrap().shows_one_core());
    }
}
