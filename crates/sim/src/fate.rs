//! How a job's last step goes, what that does to its load, and how Slurm ends it.

use ndarray::{Array2, s};
use scull_cluster::{Ending, State};

use crate::dice::Dice;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Completes,
    RunsToLimit,
    OwnerCancels,
    NoSign,
    SlowDecline,
    CrashLoop,
    HungRank,
    FullStall,
    BusyWait,
}

/// A fate with its timing.
pub struct Course {
    pub fate: Fate,
    /// The tick at which the trouble begins.
    pub onset: usize,
    /// How long the step runs.
    pub ticks: usize,
    /// The job's state.
    pub state: State,
}

impl Fate {
    /// One of the failures. Nearly half show no sign.
    pub fn failure(nodes: usize, dice: &mut Dice) -> Fate {
        match dice.below(100) {
            0..44 => Fate::NoSign,
            44..51 => Fate::SlowDecline,
            51..58 => Fate::CrashLoop,
            58..80 if nodes > 1 => Fate::HungRank,
            58..93 => Fate::FullStall,
            _ => Fate::BusyWait,
        }
    }

    pub fn is_hang(self) -> bool {
        matches!(self, Fate::HungRank | Fate::FullStall | Fate::BusyWait)
    }

    pub fn cause(self) -> &'static str {
        match self {
            Fate::Completes => "completed",
            Fate::RunsToLimit => "ran to its limit on purpose",
            Fate::OwnerCancels => "cancelled while healthy",
            Fate::NoSign => "failure with no sign",
            Fate::SlowDecline => "slow decline",
            Fate::CrashLoop => "crash loop",
            Fate::HungRank => "hung rank",
            Fate::FullStall => "full stall",
            Fate::BusyWait => "busy-wait deadlock",
        }
    }

    /// Times this fate in a step that needs `planned` ticks and may have `limit`.
    pub fn course(self, planned: usize, limit: usize, dice: &mut Dice) -> Course {
        // Trouble is likeliest soon after the start, but may come at any time.
        let early = dice.count(2, 30).min(planned);
        let onset = if dice.chance(0.3) { early } else { 1 + dice.below(planned) };
        let (ticks, state) = match self {
            Fate::Completes => (planned, State::Completed),
            Fate::RunsToLimit => (limit, State::Timeout),
            Fate::OwnerCancels => (onset, State::Cancelled),
            Fate::NoSign => (onset, State::Failed),
            Fate::SlowDecline => (onset + dice.count(15, 180), State::OutOfMemory),
            Fate::CrashLoop => (onset + dice.count(15, 180), State::Failed),
            Fate::HungRank | Fate::FullStall | Fate::BusyWait if dice.chance(0.45) => {
                (onset + dice.count(15, 600), State::Cancelled)
            }
            Fate::HungRank | Fate::FullStall | Fate::BusyWait => (limit, State::Timeout),
        };
        let (ticks, state) = if ticks > limit { (limit, State::Timeout) } else { (ticks, state) };
        Course { fate: self, onset: onset.min(ticks), ticks, state }
    }
}

impl Course {
    /// What the ending really means, whatever Slurm's state suggests.
    pub fn ending(&self) -> Ending {
        match self.fate {
            Fate::Completes | Fate::RunsToLimit => Ending::Good,
            Fate::OwnerCancels => Ending::Other,
            _ if self.state.is_failure() => Ending::Failed,
            _ => Ending::Stalled,
        }
    }

    /// Slurm cancels the steps of a job that times out.
    pub fn step_state(&self) -> State {
        if self.state == State::Timeout { State::Cancelled } else { self.state }
    }

    /// Changes a healthy load from the onset on.
    pub fn afflict(&self, load: &mut Array2<f32>, dice: &mut Dice) {
        let nodes = load.nrows();
        let mut after = load.slice_mut(s![.., self.onset..]);
        match self.fate {
            Fate::Completes | Fate::RunsToLimit | Fate::OwnerCancels | Fate::NoSign => {}
            Fate::SlowDecline => {
                let sick = if dice.chance(0.5) { nodes } else { 1 };
                let (left, length) = (dice.between(0.05, 0.4), after.ncols() as f32);
                for ((_, tick), load) in after.slice_mut(s![nodes - sick.., ..]).indexed_iter_mut()
                {
                    *load *= left.powf(tick as f32 / length);
                }
            }
            Fate::CrashLoop => {
                let (down, up) = (dice.count(1, 4), dice.count(1, 5));
                for ((_, tick), load) in after.indexed_iter_mut() {
                    *load *= f32::from(tick % (down + up) >= down);
                }
            }
            Fate::HungRank => {
                // The others spin in a collective, or never need that rank and go on as before.
                if dice.chance(0.5) {
                    after.fill(dice.between(0.6, 0.95));
                }
                let hung = if dice.chance(0.85) { 1 } else { dice.count(1, nodes / 2) };
                let first = dice.below(nodes - hung + 1);
                after.slice_mut(s![first..first + hung, ..]).fill(residual(dice));
            }
            Fate::FullStall => after.fill(residual(dice)),
            Fate::BusyWait => after.fill(dice.between(0.6, 0.95)),
        }
    }
}

/// What a hung node still does: usually nothing, sometimes a polling thread.
fn residual(dice: &mut Dice) -> f32 {
    dice.between(-0.3, 0.08).max(0.0)
}
