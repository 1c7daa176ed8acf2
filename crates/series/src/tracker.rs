//! One node's past, summed up as its readings arrive. This is how a model that sees a few ticks
//! still knows that a node went idle hours ago.

use super::{AT_IDLE, PowerSeries, Rest, evidence::SILENT_TICKS, kind::as_share};

/// A node is low below this share of its busy power.
const LOW: f32 = 0.7;
/// It is near idle below this share.
const IDLE: f32 = 0.4;
/// Less CPU or GPU use than this share is none: it is one thread of 500.
const UNUSED: f32 = 0.002;
/// A larger change from one reading to the next is a new phase, not roughness.
const ROUGHEST: f32 = 0.15;
/// A server may repeat one sample for this many ticks, as Prometheus does for five minutes.
const MOST_REPEATS: u32 = 5;
/// A slow sensor may hold one dip for this many ticks.
const MOST_HELD: u32 = 10;
/// Two levels of power within this factor are the same work.
const ALIKE: f32 = 1.15;
/// A higher level is a burst until it makes up this share of the last sixty readings or so.
const LASTING: f32 = 0.4;
const RECENT_WEIGHT: f32 = 0.3;
const USUAL_WEIGHT: f32 = 1.0 / 60.0;

/// Counts are of readings, so a gap never adds to the case against a node.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Tracker {
    /// The latest reading.
    pub watts: f32,
    /// The most that two samples in a row both reached, so that one spike can't set it. A burst
    /// is forgotten once it is over.
    pub busy_watts: f32,
    pub readings: u32,
    /// Ticks since the latest reading.
    pub silent_ticks: usize,
    /// The length of the present low spell.
    pub low_ticks: u32,
    /// How many of the latest readings were near idle.
    pub idle_ticks: u32,
    /// How many of the latest readings showed no use at all, were they of CPU or GPU use.
    pub unused_ticks: u32,
    /// The longest low spell that it came back from.
    pub longest_recovered: u32,
    /// How many low spells of two readings or more it came back from.
    pub recoveries: u32,
    /// The same, with old ones fading.
    pub recent_recoveries: f32,
    /// All the readings at which it was not low.
    pub busy_ticks: u32,
    pub roughness: f32,
    pub usual_roughness: f32,
    pub recent_watts: f32,
    pub usual_watts: f32,
    /// The lowest reading before the present low spell: the best guess at its idle power.
    pub floor_watts: f32,
    /// Its readings set against its idle power, where that is known.
    pub rest: Option<Rest>,
    lowest_watts: f32,
    /// The busy power that has lasted.
    settled_watts: f32,
    /// The share of recent readings that were well above that.
    raised_share: f32,
    /// How many readings in a row have repeated the one before.
    repeats: u32,
}

/// At each tick, the busy power of a node that always drew the step's median.
pub(crate) fn typical_busy(series: &PowerSeries) -> Vec<f32> {
    let mut typical = Tracker::default();
    let busy_after = |watts| {
        typical.push(watts, f32::NAN);
        typical.busy_watts
    };
    (0..series.ticks()).map(|tick| series.median_at(tick)).map(busy_after).collect()
}

impl Tracker {
    /// One node of a series, before its first reading.
    pub fn of(series: &PowerSeries, node: usize) -> Tracker {
        let rest = series.idle(node).map(|idle| Rest::new(idle, AT_IDLE));
        Tracker { rest, ..Tracker::default() }
    }

    /// The same after so many ticks.
    pub fn after(series: &PowerSeries, node: usize, ticks: usize, typical_busy: &[f32]) -> Tracker {
        let mut tracker = Tracker::of(series, node);
        let readings = series.row(node)[..ticks].iter().zip(typical_busy);
        readings.for_each(|(&watts, &busy)| tracker.push(watts, busy));
        tracker
    }

    /// `typical_busy` is that of the step's nodes at this tick, or NaN.
    pub fn push(&mut self, watts: f32, typical_busy: f32) {
        if let Some(rest) = &mut self.rest {
            rest.push(watts);
        }
        if watts.is_nan() {
            self.silent_ticks += 1;
            return;
        }
        self.silent_ticks = 0;
        self.repeats = if watts == self.watts { self.repeats + 1 } else { 0 };
        self.unused_ticks = if as_share(watts).abs() < UNUSED { self.unused_ticks + 1 } else { 0 };
        if self.is_held_dip() {
            return;
        }
        self.readings += 1;
        if self.readings == 1 {
            (self.watts, self.lowest_watts) = (watts, watts);
        } else {
            self.update_busy(watts);
            self.forget_burst(watts);
            self.defer_to_peers(watts, typical_busy);
        }
        self.update_averages(watts);
        self.update_spell(watts);
        self.watts = watts;
    }

    /// A repeat near idle still counts, since an idle node's power may well be constant.
    fn is_held_dip(&self) -> bool {
        (1..MOST_HELD).contains(&self.repeats) && self.low_ticks > 0 && self.idle_ticks == 0
    }

    fn update_busy(&mut self, watts: f32) {
        let is_only_value = self.repeats + 1 == self.readings;
        if self.repeats == 0 || self.repeats >= MOST_REPEATS || is_only_value {
            self.busy_watts = self.busy_watts.max(watts.min(self.watts));
        }
    }

    /// A node that goes back to what it usually drew has not fallen.
    fn forget_burst(&mut self, watts: f32) {
        let ceiling = ALIKE * self.settled_watts;
        let weight = USUAL_WEIGHT.max(1.0 / (self.readings - 1) as f32);
        self.raised_share += weight * (f32::from(watts > ceiling) - self.raised_share);
        if self.busy_watts <= ceiling {
            return;
        }
        if watts <= ceiling || watts < LOW * self.busy_watts {
            self.busy_watts = self.settled_watts.max(watts);
        } else if self.raised_share >= LASTING {
            (self.settled_watts, self.raised_share) = (self.busy_watts, 0.0);
        }
    }

    /// Nor has one that draws what its peers do at their busiest, unless that is near idle for it:
    /// then they may never have worked.
    fn defer_to_peers(&mut self, watts: f32, typical_busy: f32) {
        let is_dip = (IDLE * self.busy_watts..LOW * self.busy_watts).contains(&watts);
        if is_dip && typical_busy > 0.0 && ALIKE * watts >= typical_busy {
            self.busy_watts = watts.max(typical_busy);
            self.settled_watts = self.busy_watts;
        }
    }

    fn update_averages(&mut self, watts: f32) {
        // A plain mean until there are enough readings to forget the first ones.
        let even = 1.0 / self.readings as f32;
        let (recent, usual) = (RECENT_WEIGHT.max(even), USUAL_WEIGHT.max(even));
        let change = ((watts - self.watts).abs() / watts.max(self.watts)).min(ROUGHEST);
        self.roughness += recent * (change - self.roughness);
        self.usual_roughness += usual * (change - self.usual_roughness);
        self.recent_watts += recent * (watts - self.recent_watts);
        self.usual_watts += usual * (watts - self.usual_watts);
    }

    fn update_spell(&mut self, watts: f32) {
        self.lowest_watts = self.lowest_watts.min(watts);
        self.idle_ticks = if watts < IDLE * self.busy_watts { self.idle_ticks + 1 } else { 0 };
        self.recent_recoveries *= 1.0 - USUAL_WEIGHT;
        if watts < LOW * self.busy_watts {
            self.low_ticks += 1;
        } else {
            self.longest_recovered = self.longest_recovered.max(self.low_ticks);
            self.recoveries += u32::from(self.low_ticks >= 2);
            self.recent_recoveries += f32::from(self.low_ticks >= 2);
            self.low_ticks = 0;
            self.busy_ticks += 1;
            self.floor_watts = self.lowest_watts;
        }
    }

    pub fn is_masked(&self) -> bool {
        self.readings == 0 || self.silent_ticks >= SILENT_TICKS
    }

    /// Large for a node that worked for long and has been low for long.
    pub fn fall(&self) -> u32 {
        self.low_ticks.min(self.busy_ticks)
    }

    /// The latest reading as a share of its busy power, at most 1.
    pub fn level(&self) -> f32 {
        self.watts / self.busy_watts.max(self.watts)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn alone(readings: &[f32]) -> Tracker {
        let mut tracker = Tracker::default();
        readings.iter().for_each(|&watts| tracker.push(watts, f32::NAN));
        tracker
    }

    /// The first node's busy power and low spell.
    fn first_of(nodes: &[&[(f32, usize)]]) -> (f32, u32) {
        let series = PowerSeries::of_runs(nodes);
        let node = Tracker::after(&series, 0, series.ticks(), &typical_busy(&series));
        (node.busy_watts, node.low_ticks)
    }

    #[test]
    fn one_spike_does_not_make_a_node_low_ever_after() {
        let tracker = alone(&[900.0, 200.0, 200.0, 900.0, 200.0]);
        assert_eq!((tracker.busy_watts, tracker.low_ticks), (200.0, 0));
    }

    #[test]
    fn nor_does_a_spike_that_the_server_repeats_for_five_ticks() {
        let busy_after =
            |repeats| alone(&[&[201.0, 200.0], &vec![900.0; repeats][..]].concat()).busy_watts;
        assert_eq!((busy_after(5), busy_after(6)), (200.0, 900.0));
    }

    #[test]
    fn spells_are_counted_in_readings_and_remembered() {
        let tracker = alone(&[200.0, 200.0, 90.0, 80.0, 90.0, 200.0, 50.0, f32::NAN, 50.0]);
        assert_eq!((tracker.low_ticks, tracker.longest_recovered, tracker.recoveries), (2, 3, 1));
        assert_eq!((tracker.busy_ticks, tracker.floor_watts, tracker.level()), (3, 80.0, 0.25));
    }

    #[test]
    fn a_burst_is_forgotten_but_not_work_that_lasted_or_a_hang() {
        assert_eq!(first_of(&[&[(200.0, 60), (600.0, 20), (200.0, 30)]]), (200.0, 0));
        assert_eq!(first_of(&[&[(200.0, 60), (600.0, 20), (50.0, 900)]]), (200.0, 900));
        assert_eq!(first_of(&[&[(50.0, 25), (200.0, 30), (50.0, 900)]]), (200.0, 900));
    }

    #[test]
    fn a_node_that_draws_what_busy_peers_do_has_not_fallen() {
        let busier = &[(360.0, 10), (200.0, 30)];
        assert_eq!(first_of(&[busier, &[(200.0, 40)]]), (200.0, 0));
        assert_eq!(first_of(&[busier, busier]).0, 360.0);
        assert_eq!(first_of(&[&[(200.0, 10), (50.0, 30)], &[(50.0, 40)]]), (200.0, 30));
    }

    #[test]
    fn a_dip_that_a_slow_sensor_holds_counts_once_for_ten_ticks() {
        let low_ticks = |watts, ticks| first_of(&[&[(200.0, 30), (watts, ticks)]]).1;
        assert_eq!([low_ticks(120.0, 10), low_ticks(120.0, 15), low_ticks(50.0, 10)], [1, 6, 10]);
    }
}
