//! What a site's monitoring makes of a node's true power.

use crate::dice::Dice;

/// The share of steps in which one node's sensor dies.
const DEAD_SENSOR: f32 = 0.05;
/// The share of steps in which the monitoring itself is down for a while.
const OUTAGE: f32 = 0.05;
/// The share of meters that are like Emmy's: readings waver by 2%, each a little like the one
/// before, and one in twenty is from 10% to 50% too low.
const LIKE_EMMY: f32 = 0.4;
const EMMY_NOISE: f32 = 0.019;
const EMMY_MEMORY: f32 = 0.23;
const EMMY_DIPS: f32 = 0.05;
/// The shares of meters that are read as a BMC is: in coarse steps, and only every few minutes.
const COARSE: f32 = 0.25;
const SLOW: f32 = 0.2;

pub struct Sensor {
    noise: f32,
    /// How much of one sample's error the next one keeps.
    memory: f32,
    /// The chance that a sample is well below the truth.
    dips: f32,
    /// The weight of the last reading in a sensor that averages.
    lag: f32,
    /// The ticks from one sample to the next.
    period: usize,
    /// Whether the ticks between samples repeat the last one, or are gaps.
    repeats: bool,
    most_gaps: f32,
    /// The chance that a sample is wildly wrong.
    glitches: f32,
    /// Readings are multiples of this.
    pub resolution_watts: f32,
}

impl Sensor {
    pub fn draw(finest_watts: f32, idle_watts: f32, dice: &mut Dice) -> Sensor {
        let is_like_emmy = dice.chance(LIKE_EMMY);
        let coarse_watts =
            if dice.chance(COARSE) { idle_watts * dice.scale(0.02, 0.2) } else { 0.0 };
        let resolution_watts = finest_watts.max(coarse_watts);
        Sensor {
            noise: if is_like_emmy { EMMY_NOISE } else { dice.scale(0.0005, 0.05) },
            memory: if is_like_emmy { EMMY_MEMORY } else { 0.0 },
            dips: if is_like_emmy { EMMY_DIPS } else { 0.0 },
            lag: if dice.chance(0.25) { dice.between(0.1, 0.5) } else { 0.0 },
            period: if dice.chance(SLOW) { dice.count(2, 5) } else { 1 },
            repeats: dice.chance(0.5),
            most_gaps: if dice.chance(0.4) { dice.between(0.0, 0.35) } else { 0.0 },
            glitches: if dice.chance(0.1) { dice.scale(0.001, 0.02) } else { 0.0 },
            resolution_watts,
        }
    }

    /// One node's readings. A gap is NaN.
    pub fn read(&self, watts: impl Iterator<Item = f32>, dice: &mut Dice) -> Vec<f32> {
        let gaps = dice.between(0.0, self.most_gaps);
        let (mut last, mut sample, mut error) = (None, f32::NAN, 0.0);
        let read = |(tick, watts): (usize, f32)| {
            let average = watts + self.lag * (last.unwrap_or(watts) - watts);
            last = Some(average);
            if tick % self.period == 0 {
                error = self.memory * error + dice.noise(self.noise);
                let watts = average * (1.0 + error);
                sample = if dice.chance(gaps) { f32::NAN } else { self.sample(watts, dice) };
            } else if !self.repeats {
                sample = f32::NAN;
            }
            sample
        };
        watts.enumerate().map(read).collect()
    }

    fn sample(&self, watts: f32, dice: &mut Dice) -> f32 {
        let glitch = if dice.chance(self.glitches) { dice.scale(0.05, 5.0) } else { 1.0 };
        let watts =
            watts * glitch * if dice.chance(self.dips) { dice.between(0.5, 0.9) } else { 1.0 };
        (watts / self.resolution_watts).round() * self.resolution_watts
    }
}

/// Now and then one sensor goes silent, reads zero or sticks for good, or all go silent for a while.
pub fn break_down(rows: &mut [Vec<f32>], dice: &mut Dice) {
    let ticks = rows[0].len();
    if dice.chance(DEAD_SENSOR) {
        let (node, from) = (dice.below(rows.len()), dice.below(ticks));
        let reading = *dice.pick(&[f32::NAN, 0.0, rows[node][from]]);
        rows[node][from..].fill(reading);
    }
    if dice.chance(OUTAGE) {
        let from = dice.below(ticks);
        let until = (from + dice.count(2, 30)).min(ticks);
        rows.iter_mut().for_each(|row| row[from..until].fill(f32::NAN));
    }
}
