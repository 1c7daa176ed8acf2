//! Draws a node's cores in use as a real meter would read them.

use std::path::Path;

use anyhow::Result;
use scull_series::{IdlePower, PowerSeries, SeriesKind, from_share};
use scull_sim::Dice;
use scull_telemetry::power_file;

pub const CPUS: u32 = 16;
/// The node that the published figures are of.
pub const IDLE_WATTS: f32 = 50.0;
pub const FULL_WATTS: f32 = 200.0;
/// Idle power is known only to this share.
pub const IDLE_ERROR: f32 = 0.02;
/// So many of the meters read in steps, and so many hold each value for a few minutes.
const LIKE_A_BMC: f32 = 0.33;
const STEPS_WATTS: [f32; 5] = [2.0, 4.0, 5.0, 8.0, 10.0];

/// The power of a real job that worked steadily on every node.
pub struct RealPower {
    pub series: PowerSeries,
    /// Each reading over its node's median. A gap is NaN.
    pub ratios: Vec<Vec<f32>>,
}

impl RealPower {
    pub fn read(path: &Path) -> Result<RealPower> {
        let series = power_file::read(path, 60, None, None)?.series;
        let ratios_of = |row: &[f32]| {
            let mut readings: Vec<_> = row.iter().copied().filter(|it| !it.is_nan()).collect();
            readings.sort_by(f32::total_cmp);
            let median = readings.get(readings.len() / 2).copied().unwrap_or(f32::NAN);
            // The first reading is from before the job was at work.
            row.iter().skip(1).map(|watts| watts / median).collect()
        };
        Ok(RealPower { ratios: series.rows().map(ratios_of).collect(), series })
    }

    /// The noise of one of its nodes, from some minute on, without end.
    pub fn noise(&self, dice: &mut Dice) -> impl Iterator<Item = f32> + use<'_> {
        let row = dice.pick(&self.ratios);
        row.iter().copied().cycle().skip(dice.below(row.len()))
    }
}

/// One node and its meter.
#[derive(Clone, Copy)]
pub struct Meter {
    pub idle_watts: f32,
    pub full_watts: f32,
    /// Readings are multiples of this.
    pub step_watts: f32,
    /// For how many minutes it holds each value.
    pub held_minutes: usize,
    /// What scull is told of the node.
    pub known: Option<IdlePower>,
}

impl Meter {
    /// A node of the published figures.
    pub fn draw(dice: &mut Dice) -> Meter {
        let error = dice.between(-IDLE_ERROR, IDLE_ERROR);
        Meter {
            idle_watts: IDLE_WATTS,
            full_watts: FULL_WATTS,
            step_watts: if dice.chance(LIKE_A_BMC) { *dice.pick(&STEPS_WATTS) } else { 0.01 },
            held_minutes: if dice.chance(LIKE_A_BMC) { 2 + dice.below(4) } else { 1 },
            known: Some(IdlePower::stated(IDLE_WATTS * (1.0 + error))),
        }
    }

    /// Its readings while so many cores are busy. `noise` gives each as a ratio to the truth.
    pub fn read(&self, cores: &[f32], noise: impl Iterator<Item = f32>) -> PowerSeries {
        let mut sample = f32::NAN;
        let read = |(minute, (cores, ratio)): (usize, (&f32, f32))| {
            let load = (cores / CPUS as f32).min(1.0);
            let watts = ratio * (self.idle_watts + (self.full_watts - self.idle_watts) * load);
            let is_held = minute % self.held_minutes > 0 && !sample.is_nan();
            if !is_held {
                sample = (watts / self.step_watts).round() * self.step_watts;
            }
            sample
        };
        let row = cores.iter().zip(noise).enumerate().map(read).collect();
        PowerSeries::from_rows([("n1".to_owned(), row)]).with_idle(|_| self.known)
    }
}

/// How the jobs' cores become a series.
#[derive(Clone, Copy, PartialEq)]
pub enum Drawing {
    /// Through a real meter, with the node's idle power known.
    Metered,
    /// The same where it is not known.
    IdleUnknown,
    /// Exactly, as power or as the job's own CPU use.
    Exact(SeriesKind),
}

impl Drawing {
    pub const ALL: [Drawing; 4] = [
        Drawing::Metered,
        Drawing::IdleUnknown,
        Drawing::Exact(SeriesKind::Watts),
        Drawing::Exact(SeriesKind::CpuUse),
    ];

    pub fn name(self) -> &'static str {
        match self {
            Drawing::Metered => "a meter's power, with idle power known",
            Drawing::IdleUnknown => "a meter's power, with idle power unknown",
            Drawing::Exact(SeriesKind::Watts) => "power with no noise, with idle power unknown",
            Drawing::Exact(_) => "the job's own CPU use",
        }
    }

    pub fn series(self, cores: &[f32], real: &RealPower, dice: &mut Dice) -> PowerSeries {
        let meter = match self {
            Drawing::Exact(kind) => return exact(cores).of_kind(kind),
            Drawing::Metered => Meter::draw(dice),
            Drawing::IdleUnknown => Meter { known: None, ..Meter::draw(dice) },
        };
        meter.read(cores, real.noise(dice))
    }
}

/// With no noise, on the scale that CPU use has.
pub fn exact(cores: &[f32]) -> PowerSeries {
    let readings = cores.iter().map(|cores| from_share(cores / CPUS as f32)).collect();
    PowerSeries::from_rows([("n1".to_owned(), readings)])
}
