//! The idle rule's count, where it goes by the nodes' idle power.

use super::Scope;
use crate::{AT_IDLE, PowerSeries, Rest};

/// Real jobs wait for their input for up to two hours before they first work. So by idle power, the
/// count of a node that has not yet worked begins this many ticks late.
const SLOW_START_TICKS: u32 = 15;
/// Fewer readings of work than this may be a start that then waits.
const WORKED_TICKS: u32 = 10;

/// A step's nodes, as far as their readings have been taken.
#[derive(Default)]
pub(super) struct Rests {
    ticks: usize,
    /// `None` for a node whose idle power is not known.
    nodes: Vec<Option<Rest>>,
}

impl Rests {
    /// For how many ticks the step had been at its idle power when it was `age` ticks old.
    pub fn catch_up(&mut self, scope: Scope, series: &PowerSeries, age: usize) -> u32 {
        let new_nodes = self.nodes.len()..series.nodes().len();
        self.nodes.extend(new_nodes.map(|node| Some(Rest::new(series.idle(node)?, AT_IDLE))));
        let new_ticks = std::mem::replace(&mut self.ticks, age)..age;
        let spell = |(rest, row): (&mut Option<Rest>, &[f32])| {
            let Some(rest) = rest else { return 0 };
            row[new_ticks.clone()].iter().for_each(|&watts| rest.push(watts));
            let late = if rest.worked_ticks < WORKED_TICKS { SLOW_START_TICKS } else { 0 };
            let is_sure = rest.shows_one_core() && rest.has_moved() && !rest.is_silent();
            if is_sure { rest.at_idle.ticks.saturating_sub(late) } else { 0 }
        };
        let combine = if scope == Scope::All { u32::min } else { u32::max };
        self.nodes.iter_mut().zip(series.rows()).map(spell).reduce(combine).unwrap_or(0)
    }
}
