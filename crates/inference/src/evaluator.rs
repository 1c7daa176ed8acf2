//! Runs a list of layers on only what can differ: the rows that hold nodes, and the columns that
//! are new. Each layer holds the few columns of its input that later ticks need, so a tick costs
//! the same however old the step is. tract would run the whole matrix each time.

use std::hash::{DefaultHasher, Hasher};

use anyhow::Result;
use ndarray::{ArrayView2, s};
use scull_series::Probabilities;

use crate::{
    band::{Band, rectified},
    convolution::Convolution,
    weights::{CLASSES, Calibration},
};

/// The zeros above, left of and right of a whole matrix. Below it there are always enough.
const MARGIN: usize = 8;
/// Room for one column and those that a layer held, so that its cells need not grow.
const USUAL_CELLS: usize = 288;

/// One operation of a network. Each `on_padding` is, for each channel, what the layer would take in
/// if the network saw only zeros.
pub(crate) enum Layer {
    Divide(f32),
    Standardise(Vec<LogScale>),
    Convolve(Convolution),
    Rectify {
        on_padding: Vec<f32>,
    },
    /// Adds the ReLU of a convolution to that convolution's input. The input must have one row.
    Residual {
        convolution: Convolution,
        on_padding: Vec<f32>,
    },
    Pool,
    TakeHighest,
}

/// How one channel is put on a logarithmic scale.
pub(crate) struct LogScale {
    pub ceiling: f32,
    pub offset: f32,
    pub mean: f32,
    pub spread: f32,
    pub on_padding: f32,
}

impl LogScale {
    pub fn of(&self, value: f32) -> f32 {
        ((value.min(self.ceiling) + self.offset).ln() - self.mean) / self.spread
    }
}

impl Layer {
    fn apply(&self, band: &mut Band, held: &mut Vec<f32>) -> Result<()> {
        match self {
            Layer::Divide(divisor) => band.cells.iter_mut().for_each(|cell| *cell /= divisor),
            Layer::Standardise(scales) => {
                band.change_each(scales, |cell, scale| scale.of(cell) - scale.on_padding);
            }
            Layer::Convolve(convolution) => convolution.apply(band, held)?,
            Layer::Rectify { on_padding } => {
                band.change_each(on_padding, |cell, &on_padding| rectified(cell, on_padding));
            }
            Layer::Residual { convolution, on_padding } => {
                let earlier = convolution.kernel.reach() * band.channels;
                // Before a step's first tick there is only padding.
                held.resize(earlier, 0.0);
                convolution.apply(band, held)?;
                band.change_each(on_padding, |cell, &on_padding| rectified(cell, on_padding));
                let inputs = &band.previous[earlier..];
                band.cells.iter_mut().zip(inputs).for_each(|(cell, input)| *cell += input);
            }
            Layer::Pool => {
                band.prepend(held);
                band.hold(band.settled % 2, held);
                band.pool();
            }
            Layer::TakeHighest => band.take_highest(held),
        }
        Ok(())
    }
}

/// A network that scull runs by itself.
pub(crate) struct Evaluator {
    pub layers: Vec<Layer>,
    pub logits_on_padding: [f32; CLASSES],
    pub calibration: Calibration,
}

/// What one step keeps from tick to tick.
#[derive(Default)]
pub(crate) struct State {
    /// For each layer.
    held: Vec<Vec<f32>>,
    /// How many columns of the matrix are settled, and their fingerprint.
    settled: Option<(usize, u64)>,
}

fn fingerprint(matrix: ArrayView2<'_, f32>, columns: usize) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write_usize(matrix.nrows());
    matrix.slice(s![.., ..columns]).iter().for_each(|cell| hasher.write_u32(cell.to_bits()));
    hasher.finish()
}

impl Evaluator {
    /// Scores the next tick of a causal network, from that tick's channels.
    pub fn score_column(&self, column: &[f32], state: &mut State) -> Result<Probabilities> {
        let mut cells = Vec::with_capacity(USUAL_CELLS);
        cells.extend_from_slice(column);
        let band = Band {
            first_row: 0,
            rows: 1,
            columns: 1,
            settled: 1,
            pitch: 1,
            channels: column.len(),
            cells,
            previous: Vec::with_capacity(USUAL_CELLS),
        };
        self.score(band, state)
    }

    /// Scores nodes × ticks, whose first `known` columns should be the same at the next tick. If
    /// they are not, as once a long step's ticks are merged, it then starts again.
    pub fn score_matrix(
        &self,
        matrix: ArrayView2<'_, f32>,
        known: usize,
        state: &mut State,
    ) -> Result<Probabilities> {
        let last_row = matrix.outer_iter().rposition(|row| row.iter().any(|&cell| cell != 0.0));
        let matrix = matrix.slice(s![..=last_row.unwrap_or(0), ..]);
        let (skipped, left_margin) = match state.settled {
            Some((columns, seen)) if seen == fingerprint(matrix, columns) => (columns, 0),
            _ => {
                state.held.iter_mut().for_each(Vec::clear);
                (0, MARGIN)
            }
        };
        let known = known.max(skipped);
        state.settled = Some((known, fingerprint(matrix, known)));

        let (rows, columns) = (matrix.nrows(), left_margin + matrix.ncols() - skipped + MARGIN);
        let mut cells = vec![0.0; rows * columns];
        for (cells, row) in cells.chunks_mut(columns).zip(matrix.slice(s![.., skipped..]).rows()) {
            cells[left_margin..].iter_mut().zip(row).for_each(|(cell, &watts)| *cell = watts);
        }
        let band = Band {
            first_row: MARGIN,
            rows,
            columns,
            settled: left_margin + known - skipped,
            pitch: columns,
            channels: 1,
            cells,
            previous: Vec::new(),
        };
        self.score(band, state)
    }

    fn score(&self, mut band: Band, state: &mut State) -> Result<Probabilities> {
        state.held.resize_with(self.layers.len(), Vec::new);
        for (layer, held) in self.layers.iter().zip(&mut state.held) {
            layer.apply(&mut band, held)?;
        }
        let logit = |class: usize| band.cells[class] + self.logits_on_padding[class];
        self.calibration.apply(std::array::from_fn(logit))
    }
}
