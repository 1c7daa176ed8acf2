//! What a series measures.

use serde::{Deserialize, Serialize};

/// Model contract 1 knows one scale, on which 0 is a gap and an idle node reads a quarter of a
/// busy one. A share of full load is put on it between these two.
const NO_LOAD: f32 = 50.0;
const FULL_LOAD: f32 = 200.0;
/// Above this share of full load, a job is doing something.
pub(crate) const QUIET: f32 = 0.05;

/// What a series measures. Its number is stored, so a new kind goes last.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SeriesKind {
    /// It was kept before kinds were, or its source doesn't say.
    #[default]
    Unknown,
    /// Power.
    Watts,
    /// The share of its cores that are busy.
    CpuUse,
    /// The share of its GPUs' time that is used.
    GpuUse,
    /// Some other share of a node's full load.
    Load,
}

impl SeriesKind {
    /// Every kind, in order.
    pub const ALL: [SeriesKind; 5] = {
        use SeriesKind::*;
        [Unknown, Watts, CpuUse, GpuUse, Load]
    };

    /// Its name in a sentence.
    pub fn name(self) -> &'static str {
        ["reading", "power", "CPU use", "GPU use", "load"][self as usize]
    }

    /// What follows one of its values.
    pub fn unit(self) -> &'static str {
        ["", " W", "%", "%", "%"][self as usize]
    }

    /// Whether it is a share of full load.
    pub fn is_share(self) -> bool {
        self > SeriesKind::Watts
    }

    /// A reading on the model's scale, in this kind's own unit.
    pub fn value(self, reading: f32) -> f32 {
        if self.is_share() { 100.0 * as_share(reading).clamp(0.0, 1.0) } else { reading }
    }
}

/// A share of full load, from 0 to 1, on the model's scale. NaN stays a gap.
pub fn from_share(share: f32) -> f32 {
    NO_LOAD + (FULL_LOAD - NO_LOAD) * share.clamp(0.0, 1.0)
}

/// Whether such a reading shows next to no work. A gap does not.
pub fn is_quiet(reading: f32) -> bool {
    as_share(reading) <= QUIET
}

pub(crate) fn as_share(reading: f32) -> f32 {
    (reading - NO_LOAD) / (FULL_LOAD - NO_LOAD)
}
