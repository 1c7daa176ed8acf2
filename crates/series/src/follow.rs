//! A running step, followed a tick at a time, so that a tick costs the same however old the step
//! is. [`matrix`](super::matrix) gives the same from the whole series.

use super::{
    PowerSeries,
    contract::{Contract, MOST_CHANNELS},
    matrix::{Merged, Step, zero_if_masked},
    tracker::Tracker,
};

/// What the nodes share at each tick.
#[derive(Default)]
pub(crate) struct Shared {
    typical: Tracker,
    /// How many ticks have been taken.
    ticks: usize,
}

impl Shared {
    /// Moves on a tick, and gives its place, its highest reading and the typical busy power.
    pub fn next(&mut self, series: &PowerSeries) -> Option<(usize, f32, f32)> {
        let tick = Some(self.ticks).filter(|&tick| tick < series.ticks())?;
        self.ticks += 1;
        self.typical.push(series.median_at(tick), f32::NAN);
        let highest = series.rows().map(|row| row[tick]).fold(f32::NAN, f32::max);
        Some((tick, highest, self.typical.busy_watts))
    }
}

/// The columns of a model whose contract has one row.
#[derive(Default)]
pub struct Columns {
    shared: Shared,
    nodes: Vec<Tracker>,
}

impl Columns {
    /// Takes the ticks that the series has gained, and visits the columns of those among its
    /// `last` so many.
    pub fn catch_up(
        &mut self,
        contract: &Contract,
        series: &PowerSeries,
        last: usize,
        mut visit: impl FnMut(&[f32]),
    ) {
        let (nodes, channels) = (series.nodes().len(), &contract.channels);
        self.nodes.extend((self.nodes.len()..nodes).map(|node| Tracker::of(series, node)));
        let (mut cells, mut column) = ([Merged::EMPTY; MOST_CHANNELS], [0.0; MOST_CHANNELS]);
        while let Some((tick, highest, typical)) = self.shared.next(series) {
            let rows = self.nodes.iter_mut().zip(series.rows());
            rows.for_each(|(node, row)| node.push(row[tick], typical));
            if tick + last < series.ticks() {
                continue;
            }
            let (step, cells) =
                (Step { age: tick + 1, nodes, highest }, &mut cells[..channels.len()]);
            cells.fill(Merged::EMPTY);
            self.nodes.iter().for_each(|node| step.merge(node, channels, cells));
            for ((value, cell), channel) in column.iter_mut().zip(&*cells).zip(channels) {
                *value = zero_if_masked(cell.get(channel.1));
            }
            visit(&column[..channels.len()]);
        }
    }
}
