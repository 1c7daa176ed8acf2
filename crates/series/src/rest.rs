//! For how long a node has rested at its idle power, through the noise of a real meter.

use super::{IdlePower, evidence::SILENT_TICKS, idle_power::finer_step};

/// A node is at idle while it draws no more than this share above its idle power. That leaves room
/// for an idle power that is 2% off, and is half of the least that a visible core adds.
pub const AT_IDLE: f32 = 0.04;
/// It is near idle within this share. Above that, it works.
const NEAR_IDLE: f32 = 0.1;
/// A dip counts as no deeper than this, so that dips can't hide light work.
const DEEPEST_DIP: f32 = -0.1;
/// A reading this far below the idle power says that the idle power is wrong, once so many of the
/// recent readings do.
const FAR_BELOW: f32 = -0.15;
const MOSTLY: f32 = 0.5;
const BELOW_WEIGHT: f32 = 0.1;
/// What is drawn above the limit is added up, and ends a rest once it comes to this share of the
/// idle power for one tick. One core of sixteen does that in two readings.
const LEAST_SLACK: f32 = 0.2;
/// A noisy meter gets more slack, by the square of the usual change between its readings.
const SLACK_FOR_NOISE: f32 = 90.0;
const MOST_SLACK: f32 = 0.6;
/// A reading further above idle than this is plainly work, and says nothing of the meter's noise.
const PLAINLY_WORK: f32 = 0.4;
const NOISE_WEIGHT: f32 = 1.0 / 30.0;
const RAGGEDNESS_WEIGHT: f32 = 1.0 / 60.0;
const WORK_WEIGHT: f32 = 0.1;
/// A reading further from the recent ones than this share of their excess is a dip or a new phase.
const MOST_RAGGED: f32 = 0.25;

/// A spell in which a node draws, on the whole, no more than some share above its idle power. It is
/// a cumulative sum test: one high reading does not end it, and light work that lasts does.
#[derive(Debug, Clone, Copy, Default)]
pub struct Spell {
    /// Its length. A short gap counts once a later reading shows that the spell went on.
    pub ticks: u32,
    surplus: f32,
}

impl Spell {
    fn push(&mut self, above_limit: f32, slack: f32, ticks: u32) {
        self.surplus = (self.surplus + above_limit).clamp(0.0, slack);
        self.ticks = match self.ticks {
            _ if self.surplus >= slack => 0,
            // Only a reading under the limit begins one.
            0 => u32::from(above_limit < 0.0),
            so_far => so_far + ticks,
        };
    }
}

/// One node's readings, set against its idle power.
#[derive(Debug, Clone, Copy)]
pub struct Rest {
    /// What is known of the node.
    pub idle: IdlePower,
    /// Its present spell at idle, or within whatever share it was made with.
    pub at_idle: Spell,
    /// How many readings showed work.
    pub worked_ticks: u32,
    pub(crate) near_idle: Spell,
    /// The longest spell near idle that it came back from.
    pub(crate) longest_rest: u32,
    /// The share by which the latest reading was above idle.
    pub(crate) excess: f32,
    /// The mean of that over the present spell near idle.
    pub(crate) mean_excess: f32,
    /// How far its readings of work usually were from the recent ones, as a share of their excess.
    pub(crate) raggedness: f32,
    /// The most that two readings in a row both reached.
    pub(crate) busy_watts: f32,
    /// The smallest change between its readings; 0 until there has been a small one.
    pub(crate) step_watts: f32,
    /// The mean excess of its recent readings of work.
    work_excess: f32,
    limit: f32,
    latest_watts: f32,
    silent_ticks: u32,
    rest_readings: u32,
    noise: f32,
    noise_readings: u32,
    share_far_below: f32,
}

impl Rest {
    /// For a node that is at idle within `limit` of its idle power, which is usually [`AT_IDLE`].
    pub fn new(idle: IdlePower, limit: f32) -> Rest {
        Rest {
            idle,
            at_idle: Spell::default(),
            worked_ticks: 0,
            near_idle: Spell::default(),
            longest_rest: 0,
            excess: 0.0,
            mean_excess: 0.0,
            raggedness: 0.0,
            busy_watts: 0.0,
            step_watts: 0.0,
            work_excess: 0.0,
            limit,
            latest_watts: 0.0,
            silent_ticks: 0,
            rest_readings: 0,
            noise: 0.0,
            noise_readings: 0,
            share_far_below: 0.0,
        }
    }

    /// Takes the next tick's reading. NaN is a gap.
    pub fn push(&mut self, watts: f32) {
        if watts.is_nan() {
            self.silent_ticks += 1;
            return;
        }
        let gap = std::mem::take(&mut self.silent_ticks);
        let ticks = 1 + if (gap as usize) < SILENT_TICKS { gap } else { 0 };
        let excess = watts / self.idle.watts - 1.0;
        self.share_far_below +=
            BELOW_WEIGHT * (f32::from(excess < FAR_BELOW) - self.share_far_below);
        let excess = excess.max(DEEPEST_DIP);
        if self.latest_watts > 0.0 {
            self.compare_with_latest(watts, excess);
        }
        (self.latest_watts, self.excess) = (watts, excess);

        let slack = (LEAST_SLACK + SLACK_FOR_NOISE * self.noise.powi(2)).min(MOST_SLACK);
        let rested = self.near_idle.ticks;
        self.at_idle.push(excess - self.limit, slack, ticks);
        self.near_idle.push(excess - NEAR_IDLE, slack, ticks);
        if self.is_refuted() {
            (self.at_idle.ticks, self.near_idle.ticks) = (0, 0);
        }
        if self.near_idle.ticks == 0 {
            self.longest_rest = self.longest_rest.max(rested);
            if excess > NEAR_IDLE {
                self.note_work(excess);
            }
            (self.rest_readings, self.mean_excess) = (0, excess);
        } else {
            self.rest_readings += 1;
            self.mean_excess += (excess - self.mean_excess) / self.rest_readings as f32;
        }
    }

    fn compare_with_latest(&mut self, watts: f32, excess: f32) {
        let lower = watts.min(self.latest_watts);
        self.busy_watts = self.busy_watts.max(lower);
        self.step_watts = finer_step(self.step_watts, self.latest_watts, watts);
        let change = (excess - self.excess).abs();
        if excess.max(self.excess) < PLAINLY_WORK && watts != self.latest_watts {
            self.noise_readings += 1;
            self.noise +=
                NOISE_WEIGHT.max(1.0 / self.noise_readings as f32) * (change - self.noise);
        }
    }

    fn note_work(&mut self, excess: f32) {
        self.worked_ticks += 1;
        // A plain mean until there are enough readings to forget the first ones.
        let even = 1.0 / self.worked_ticks as f32;
        self.work_excess += WORK_WEIGHT.max(even) * (excess - self.work_excess);
        let ragged = (excess / self.work_excess - 1.0).abs().min(MOST_RAGGED);
        self.raggedness += RAGGEDNESS_WEIGHT.max(even) * (ragged - self.raggedness);
    }

    /// Whether the node lately draws far less than its idle power is said to be.
    pub(crate) fn is_refuted(&self) -> bool {
        self.share_far_below > MOSTLY
    }

    /// Whether a node that draws its idle power is known to have no busy core.
    pub fn shows_one_core(&self) -> bool {
        self.busy_watts >= self.idle.core_shows_from
    }

    /// Whether it has lately had no reading.
    pub(crate) fn is_silent(&self) -> bool {
        self.silent_ticks as usize >= SILENT_TICKS
    }

    /// Whether its meter has moved in this step, as one that froze before the step never does.
    pub(crate) fn has_moved(&self) -> bool {
        self.noise_readings > 0 || self.worked_ticks > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Noise of up to 5% either way, with a dip of 40% in one reading of twenty.
    fn noisy(watts: f32, ticks: usize) -> Vec<f32> {
        let ratio = |tick: usize| match tick % 20 {
            7 => 0.6,
            _ => 0.95 + (tick * 37 % 101) as f32 / 1000.0,
        };
        (0..ticks).map(|tick| watts * ratio(tick)).collect()
    }

    fn after(idle_watts: f32, spells: &[&[f32]]) -> Rest {
        let mut rest = Rest::new(IdlePower::stated(idle_watts), AT_IDLE);
        spells.concat().into_iter().for_each(|watts| rest.push(watts));
        rest
    }

    #[test]
    fn noise_does_not_end_a_rest_and_one_core_never_begins_one_though_idle_is_2_percent_off() {
        for idle_watts in [49.0, 50.0, 51.0] {
            let ticks =
                |watts| after(idle_watts, &[&[200.0; 30], &noisy(watts, 700)]).at_idle.ticks;
            assert_eq!([ticks(50.0), ticks(59.4)], [700, 0], "{idle_watts}");
        }
    }

    #[test]
    fn a_minute_of_work_or_five_on_one_core_end_a_rest() {
        for work in [&[200.0][..], &[59.4; 5]] {
            let rest = after(50.0, &[&noisy(50.0, 100), work, &noisy(50.0, 10)]);
            assert_eq!(rest.at_idle.ticks, 10, "{work:?}");
        }
    }

    #[test]
    fn a_short_gap_counts_once_a_reading_follows_it_and_a_long_one_never() {
        let ticks = |gap, later: &[f32]| {
            after(50.0, &[&[50.0; 10], &vec![f32::NAN; gap], later]).at_idle.ticks
        };
        assert_eq!([ticks(4, &[]), ticks(4, &[50.0]), ticks(5, &[50.0])], [10, 15, 11]);
    }

    #[test]
    fn a_node_that_draws_far_less_than_its_stated_idle_power_is_not_at_idle() {
        assert_eq!(after(100.0, &[&[200.0; 30], &noisy(59.4, 300)]).at_idle.ticks, 0);
    }
}
