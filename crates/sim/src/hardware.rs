//! Kinds of node, and the power that a load draws on them.

use ndarray::{Array2, ArrayView1};
use scull_series::{IdlePower, NodeSize, from_share};

use crate::{
    Families,
    dice::Dice,
    family::{Family, RECORDED},
    sensor::{self, Sensor},
};

/// The share of steps whose nodes are of two generations.
const MIXED: f32 = 0.08;
/// The share of users whose jobs are judged by CPU use, since they share nodes or have no meter.
const BY_USE: f32 = 0.15;
const SINGLE_NODE_BY_USE: f32 = 0.5;
/// The share of metered steps in which idle power is known, and of those in which it is not for
/// some of the nodes.
const IDLE_KNOWN: f32 = 0.6;
const PARTLY_KNOWN: f32 = 0.1;
/// Idle power is known only to this share.
const IDLE_ERROR: f32 = 0.02;

/// What a step's meters show.
pub struct Measured {
    /// Each node's readings. A gap is NaN or 0.
    pub rows: Vec<Vec<f32>>,
    /// Each node's idle power, where that is known.
    pub idle: Vec<Option<IdlePower>>,
}

pub struct Hardware {
    /// Names its partition and its nodes.
    pub name: &'static str,
    pub cpus: u32,
    pub gpus: u32,
    /// 0 where the series is of use, on the model's scale.
    peak_watts: f32,
    /// The range of idle power, as a share of peak.
    idle: (f32, f32),
    /// Readings are multiples of this.
    resolution_watts: f32,
}

impl Hardware {
    pub fn draw(families: Families, family: &Family, dice: &mut Dice) -> &'static Hardware {
        let is_small = family.is_single_node() || family.name == RECORDED;
        let all: &[Hardware] = match families {
            Families::Unseen => &UNSEEN,
            _ if dice.chance(if is_small { SINGLE_NODE_BY_USE } else { BY_USE }) => &USE,
            _ => &TRAINING,
        };
        let fitting: Vec<_> = all.iter().filter(|it| (it.gpus > 0) == family.on_gpus).collect();
        fitting[dice.below(fitting.len())]
    }

    /// The readings under this load, which is nodes × ticks.
    pub fn measure(&self, load: &Array2<f32>, dice: &mut Dice) -> Measured {
        if self.peak_watts == 0.0 {
            let read = |load: ArrayView1<f32>| load.iter().copied().map(from_share).collect();
            return Measured {
                rows: load.rows().into_iter().map(read).collect(),
                idle: Vec::new(),
            };
        }
        let idle = dice.between(self.idle.0, self.idle.1);
        let older = if dice.chance(MIXED) { dice.between(0.45, 0.85) } else { 1.0 };
        let sensor = Sensor::draw(self.resolution_watts, idle * self.peak_watts, dice);
        let share_known = if dice.chance(PARTLY_KNOWN) { 0.7 } else { 1.0 };
        let share_known = if dice.chance(IDLE_KNOWN) { share_known } else { 0.0 };
        let size = NodeSize { cpus: self.cpus, has_gpus: self.gpus > 0 };
        // With `score --idle-watts` one core is taken to show, and for several nodes that is often untrue.
        let is_stated = load.nrows() > 1 && dice.chance(0.4);
        let measure = |load: ArrayView1<f32>| {
            // On Emmy, nodes doing the same work differ by about 3%.
            let generation = if dice.chance(0.5) { older } else { 1.0 };
            let peak = self.peak_watts * generation * (1.0 + dice.noise(0.03));
            let watts = peak * idle * (1.0 + dice.between(-IDLE_ERROR, IDLE_ERROR));
            let known = match is_stated {
                true => IdlePower::stated(watts),
                false => IdlePower::of_node(watts, peak, sensor.resolution_watts, size),
            };
            let row =
                sensor.read(load.iter().map(|load| peak * (idle + (1.0 - idle) * load)), dice);
            (row, dice.chance(share_known).then_some(known))
        };
        let (mut rows, idle): (Vec<_>, _) = load.rows().into_iter().map(measure).unzip();
        sensor::break_down(&mut rows, dice);
        Measured { rows, idle }
    }
}

const fn kind(
    name: &'static str,
    (cpus, gpus): (u32, u32),
    peak_watts: f32,
    idle: (f32, f32),
    resolution_watts: f32,
) -> Hardware {
    Hardware { name, cpus, gpus, peak_watts, idle, resolution_watts }
}

const TRAINING: [Hardware; 8] = [
    kind("small", (16, 0), 280.0, (0.18, 0.42), 1.0),
    kind("rapl", (40, 0), 240.0, (0.17, 0.3), 0.01),
    // A series of CPU use in place of power, which falls almost to nothing.
    kind("cpuload", (48, 0), 100.0, (0.01, 0.1), 0.01),
    kind("blade", (36, 0), 350.0, (0.2, 0.35), 1.0),
    kind("rack", (64, 0), 600.0, (0.3, 0.45), 2.0),
    kind("bigmem", (48, 0), 800.0, (0.4, 0.55), 4.0),
    kind("gpu", (64, 4), 1900.0, (0.2, 0.35), 10.0),
    kind("gpucard", (32, 2), 600.0, (0.1, 0.22), 0.1),
];

const USE: [Hardware; 5] = [
    kind("cores8-", (8, 0), 0.0, (0.0, 0.0), 0.0),
    kind("cores16-", (16, 0), 0.0, (0.0, 0.0), 0.0),
    kind("cores32-", (32, 0), 0.0, (0.0, 0.0), 0.0),
    kind("cores128-", (128, 0), 0.0, (0.0, 0.0), 0.0),
    kind("gpuuse", (16, 1), 0.0, (0.0, 0.0), 0.0),
];

const UNSEEN: [Hardware; 4] = [
    kind("arm", (48, 0), 190.0, (0.5, 0.62), 1.0),
    kind("manycore", (192, 0), 1100.0, (0.14, 0.3), 1.0),
    kind("coarse", (32, 0), 420.0, (0.3, 0.42), 14.0),
    kind("gpupod", (112, 8), 9000.0, (0.16, 0.28), 50.0),
];
