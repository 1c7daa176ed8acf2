//! How real jobs pause, fall to one core and resume. The rates and lengths are fitted to jobs of
//! SURF's Lisa cluster, and rounded up.

use std::ops::Range;

use ndarray::{Array2, s};

use super::Load;
use crate::dice::Dice;

/// The share of readings in which the system's daemons do much more than usual.
const DAEMON_BURSTS: f32 = 0.05;

/// What a step still does while it is not at full work.
#[derive(Clone, Copy)]
enum Lull {
    Asleep,
    /// It sleeps, and wakes now and then, as a notebook or a server does.
    Waking,
    OneCore,
    FewCores,
}

impl Load<'_> {
    /// The more nodes a step holds, the less often its owner leaves them all waiting.
    pub(super) fn pause_as_real_jobs_do(&mut self) {
        let (rate, end) = ((self.nodes as f32).powi(-2), self.ticks);
        if self.dice.chance(0.1 * rate) {
            let (lull, length) = (self.any_lull(), self.dice.count(15, 150));
            self.lull(0..length, lull);
        }
        if self.dice.chance(0.02 * rate) {
            let (period, lull) = (self.dice.count(30, 150), self.any_lull());
            let length = self.dice.count(period / 6, period / 2);
            self.every(period).for_each(|start| self.lull(start..start + length, lull));
        }
        for (share, lull, shortest, longest) in [
            (0.08, Lull::Asleep, 15.0, 125.0),
            (0.01, Lull::Waking, 60.0, 720.0),
            (0.06, Lull::OneCore, 8.0, 120.0),
            (0.09, Lull::FewCores, 8.0, 120.0),
        ] {
            // A job that pauses once is likely to do so again.
            let mut chance = share * rate;
            while self.dice.chance(chance) {
                let length = self.dice.between(f32::sqrt(shortest), f32::sqrt(longest)).powi(2);
                let start = self.dice.count(4, end.saturating_sub(length as usize + 10).max(60));
                self.lull(start..start + length as usize, lull);
                chance = 0.3;
            }
        }
        for (share, lull) in [(0.055, Lull::OneCore), (0.03, Lull::FewCores)] {
            if self.dice.chance(share * rate) {
                let start = self.dice.count(10, 150);
                self.lull(start..end, lull);
            }
        }
    }

    /// A core or two throughout, perhaps with one spell on all of them.
    pub(super) fn few_cores(&mut self) {
        let (full, lull) = (self.cells.clone(), *self.dice.pick(&[Lull::OneCore, Lull::FewCores]));
        self.lull(0..self.ticks, lull);
        if self.dice.chance(0.25) {
            let start = self.dice.below(self.ticks);
            let spell = start..(start + self.dice.count(3, 80)).min(self.ticks);
            self.cells.slice_mut(s![.., spell.clone()]).assign(&full.slice(s![.., spell]));
        }
    }

    fn any_lull(&mut self) -> Lull {
        *self.dice.pick(&[Lull::Asleep, Lull::Asleep, Lull::OneCore, Lull::FewCores])
    }

    /// Tasks may end one by one before it. What work is left runs on the first node.
    fn lull(&mut self, ticks: Range<usize>, lull: Lull) {
        let cores = match lull {
            Lull::Asleep | Lull::Waking => 0.0,
            Lull::OneCore => self.dice.between(0.6, 1.6).max(1.0),
            Lull::FewCores => self.dice.scale(0.5, 5.0),
        };
        let jitter = if self.dice.chance(0.3) { 0.0 } else { self.dice.scale(0.005, 0.4) };
        let wakes = if matches!(lull, Lull::Waking) { self.dice.scale(0.015, 0.1) } else { 0.0 };
        let ramp =
            if ticks.start > 0 && self.dice.chance(0.4) { self.dice.count(2, 30) } else { 0 };
        for tick in ticks.start.saturating_sub(ramp)..ticks.end.min(self.ticks) {
            let woken = if self.dice.chance(wakes) { self.dice.scale(0.05, 1.0) } else { 0.0 };
            let first = self.core * (cores * (1.0 + self.dice.noise(jitter)) + woken);
            let left = ticks.start.saturating_sub(tick) as f32 / (ramp + 1) as f32;
            for (node, load) in self.cells.column_mut(tick).indexed_iter_mut() {
                *load = left * *load + (1.0 - left) * if node == 0 { first } else { 0.0 };
            }
        }
    }
}

/// Some series count the system's own daemons too, and some lag as a load average does.
pub fn blur(load: &mut Array2<f32>, cpus: u32, dice: &mut Dice) {
    let daemons = if dice.chance(0.4) { dice.scale(0.003, 0.06) / cpus as f32 } else { 0.0 };
    let lag = if dice.chance(0.25) { dice.between(0.2, 0.6) } else { 0.0 };
    for mut node in load.rows_mut() {
        let mut last = None;
        for load in &mut node {
            let mean = if dice.chance(DAEMON_BURSTS) { 8.0 * daemons } else { daemons };
            *load += dice.wait(mean);
            *load += lag * (last.unwrap_or(*load) - *load);
            last = Some(*load);
        }
    }
}
