//! The paper's network, run on only what can differ: the rows that hold nodes, and the columns that
//! the newest tick reaches.
//!
//! Where its input is all padding, a layer's output is one constant. So a layer holds only the band
//! of rows that see a node, as their difference from that constant, and convolves the whole band
//! in three matrix products.

use std::hash::{DefaultHasher, Hasher};

use anyhow::Result;
use ndarray::{Array1, Array2, Array3, ArrayView2, Axis, ShapeBuilder, linalg::general_mat_mul, s};
use scull_series::Probabilities;
use tract_onnx::pb::GraphProto;

use crate::weights::{CLASSES, Calibration, Weighted, are};

/// The zeros above, left of and right of the matrix. Below it there are always enough.
const MARGIN: usize = 8;
/// One of the last layer's columns sees so many of the input's, and the next begins so many later.
const REACH: usize = 18;
const STRIDE: usize = 4;
const SIDE: usize = 3;

/// The weights of `PaperNetwork` in models/train.
pub(crate) struct Paper {
    watts: f32,
    layers: [Convolution; 3],
    hidden: (Array2<f32>, Array1<f32>),
    output: (Array2<f32>, Array1<f32>),
    calibration: Calibration,
}

struct Convolution {
    /// Kernel rows × (kernel columns × inputs) × outputs.
    weights: Array3<f32>,
    /// Its sums where it sees only padding.
    on_padding: Array1<f32>,
}

/// Rows × columns × channels, from `first_row` on.
struct Band {
    first_row: usize,
    cells: Array3<f32>,
}

/// What one step keeps from tick to tick: the last layer's columns that no later tick can change.
#[derive(Default)]
pub(crate) struct Settled {
    columns: usize,
    /// Of the input that they saw, which changes once a long step's ticks are merged.
    fingerprint: u64,
    highest: Option<Array1<f32>>,
}

impl Convolution {
    /// `padding` is what the layer before gives where it sees no node.
    fn of(node: &Weighted<'_>, padding: &Array1<f32>) -> Option<Convolution> {
        let [weights, bias] = &node.tensors[..] else { return None };
        let (inputs, outputs) = (padding.len(), bias.len());
        (weights.len() == outputs * inputs * SIDE * SIDE).then_some(())?;
        let weights =
            Array3::from_shape_fn((SIDE, SIDE * inputs, outputs), |(row, input, output)| {
                weights[((output * inputs + input % inputs) * SIDE + row) * SIDE + input / inputs]
            });
        let seen = Array1::from_shape_fn(SIDE * inputs, |input| padding[input % inputs]);
        let on_padding = seen.dot(&weights.sum_axis(Axis(0))) + Array1::from(bias.clone());
        Some(Convolution { weights, on_padding })
    }

    fn padding(&self) -> Array1<f32> {
        self.on_padding.mapv(|sum| sum.max(0.0))
    }

    /// The differences before the ReLU. The last two columns of each row mean nothing.
    fn apply(&self, input: &Band) -> Result<Band> {
        let ((rows, columns, channels), outputs) = (input.cells.dim(), self.on_padding.len());
        let places = rows * columns - (SIDE - 1);
        // Each place's three columns lie side by side, and overlap the next place's.
        let shape = (places, SIDE * channels).strides((channels, 1));
        let windows = ArrayView2::from_shape(shape, input.cells.as_slice().unwrap_or_default())?;
        let first_row = input.first_row.saturating_sub(SIDE - 1);
        let height = input.first_row + rows - first_row;
        let mut sums = Array2::zeros((height * columns, outputs));
        for (down, weights) in self.weights.outer_iter().enumerate() {
            let above_top = (down.saturating_sub(input.first_row) * columns).min(places);
            let start = (input.first_row.saturating_sub(down) - first_row) * columns;
            let mut sums = sums.slice_mut(s![start..start + places - above_top, ..]);
            general_mat_mul(1.0, &windows.slice(s![above_top.., ..]), &weights, 1.0, &mut sums);
        }
        Ok(Band { first_row, cells: sums.into_shape_with_order((height, columns, outputs))? })
    }

    /// That, its ReLU, and the highest of each two rows and columns.
    fn apply_and_pool(&self, input: &Band) -> Result<Band> {
        let sums = self.apply(input)?;
        let ((rows, columns, channels), first_row) = (sums.cells.dim(), sums.first_row / 2);
        let (height, width) = ((sums.first_row + rows).div_ceil(2) - first_row, (columns - 2) / 2);
        let (all, zeros) =
            (sums.cells.as_slice().unwrap_or_default(), vec![0.0; columns * channels]);
        let row = |row: usize| {
            let row =
                row.checked_sub(sums.first_row).and_then(|row| all.chunks(zeros.len()).nth(row));
            row.unwrap_or(&zeros)
                .chunks_exact(2 * channels)
                .take(width)
                .map(|it| it.split_at(channels))
        };
        let (mut cells, on_padding) =
            (Vec::with_capacity(height * width * channels), self.on_padding.to_vec());
        let higher = |a: f32, b: f32| if a > b { a } else { b };
        for pooled in first_row..first_row + height {
            for ((a, b), (c, d)) in row(2 * pooled).zip(row(2 * pooled + 1)) {
                let corners = a.iter().zip(b).zip(c.iter().zip(d)).zip(&on_padding);
                cells.extend(corners.map(|(((&a, &b), (&c, &d)), &base)| {
                    higher(higher(higher(a, b), higher(c, d)) + base, 0.0) - higher(base, 0.0)
                }));
            }
        }
        Ok(Band { first_row, cells: Array3::from_shape_vec((height, width, channels), cells)? })
    }
}

fn linear(node: &Weighted<'_>, inputs: usize) -> Option<(Array2<f32>, Array1<f32>)> {
    let [weights, bias] = &node.tensors[..] else { return None };
    Some((Array2::from_shape_vec((bias.len(), inputs), weights.clone()).ok()?, bias.clone().into()))
}

impl Paper {
    /// `None` unless the graph's weighted operators are those of the paper's network. That is not
    /// proof: the caller must check it against tract.
    pub fn recognise(graph: &GraphProto) -> Option<Paper> {
        let weighted = Weighted::all(graph);
        let [watts, first, second, third, hidden, output, scale, shift] = &weighted[..] else {
            return None;
        };
        are(&weighted, "Div Conv Conv Conv Gemm Gemm Mul Add").then_some(())?;
        let first = Convolution::of(first, &Array1::zeros(1))?;
        let second = Convolution::of(second, &first.padding())?;
        let third = Convolution::of(third, &second.padding())?;
        let hidden = linear(hidden, third.on_padding.len())?;
        Some(Paper {
            watts: *watts.tensors[0].first()?,
            output: linear(output, hidden.1.len()).filter(|it| it.1.len() == CLASSES)?,
            hidden,
            layers: [first, second, third],
            calibration: Calibration::of(scale, shift)?,
        })
    }

    /// Scores nodes × ticks, whose first `known` columns will be the same at the next tick.
    pub fn score(
        &self,
        matrix: ArrayView2<'_, f32>,
        known: usize,
        kept: &mut Settled,
    ) -> Result<Probabilities> {
        let last_row = matrix.outer_iter().rposition(|row| row.iter().any(|&cell| cell != 0.0));
        let matrix = matrix.slice(s![..=last_row.unwrap_or(0), ..]);
        let fingerprint = |settled: usize| {
            let seen = (settled * STRIDE + REACH - STRIDE - MARGIN).min(matrix.ncols());
            let mut hasher = DefaultHasher::new();
            matrix.slice(s![.., ..seen]).iter().for_each(|cell| hasher.write_u32(cell.to_bits()));
            hasher.finish()
        };
        if kept.columns > 0 && kept.fingerprint != fingerprint(kept.columns) {
            *kept = Settled::default();
        }
        let skipped = kept.columns * STRIDE;
        let mut cells = Array3::zeros((matrix.nrows(), matrix.ncols() + 2 * MARGIN - skipped, 1));
        let (from, at) = (skipped.saturating_sub(MARGIN), MARGIN.saturating_sub(skipped));
        (cells.slice_mut(s![.., at..at + matrix.ncols() - from, 0]))
            .zip_mut_with(&matrix.slice(s![.., from..]), |cell, watts| *cell = watts / self.watts);

        let [first, second, third] = &self.layers;
        let band =
            second.apply_and_pool(&first.apply_and_pool(&Band { first_row: MARGIN, cells })?)?;
        let sums = third.apply(&band)?.cells;
        // Some row below the nodes always sees only padding, where the difference is 0.
        let mut highest = kept.highest.clone().unwrap_or_else(|| Array1::zeros(sums.dim().2));
        let settles = (known + MARGIN + STRIDE).saturating_sub(REACH) / STRIDE;
        for (column, sums) in (kept.columns..).zip(sums.slice(s![.., ..-2, ..]).axis_iter(Axis(1)))
        {
            if column <= settles {
                (kept.columns, kept.highest) = (column, Some(highest.clone()));
            }
            sums.outer_iter()
                .for_each(|sums| highest.zip_mut_with(&sums, |most, &sum| *most = most.max(sum)));
        }
        kept.fingerprint = fingerprint(kept.columns);

        let relu = |sums: Array1<f32>| sums.mapv_into(|sum| sum.max(0.0));
        let hidden = relu(self.hidden.0.dot(&relu(highest + &third.on_padding)) + &self.hidden.1);
        let logits = self.output.0.dot(&hidden) + &self.output.1;
        self.calibration.apply(std::array::from_fn(|class| logits[class]))
    }
}

#[cfg(test)]
mod tests {
    use scull_series::{Memory, PowerSeries, Scorer, matrix};

    use crate::Model;

    #[test]
    fn it_scores_each_tick_as_tract_does_also_once_ticks_are_merged() {
        let model = Model::from_onnx(include_bytes!("../tests/paper-untrained.onnx"), "").unwrap();
        let network = model.network();
        assert!(network.is_papers());
        for nodes in [1, 2, 3, 4, 9] {
            let watts =
                |node: usize, tick: usize| ((node + 3) * (tick + 5) * 7919 % 400 + tick) as f32;
            let row =
                |node| (String::new(), (0..130).map(|tick| 50.0 + watts(node, tick)).collect());
            let (whole, mut memory) =
                (PowerSeries::from_rows((0..nodes).map(row)), Memory::default());
            for series in (3..30).chain(112..130).map(|age| whole.prefix(age)) {
                let quick = model.judge(&series, &mut memory).unwrap().probabilities().unwrap();
                let plain = network.by_tract(matrix::latest(network.contract(), &series)).unwrap();
                assert!((quick.failed - plain.failed).abs() < 1e-5, "{nodes} {}", series.ticks());
            }
        }
    }
}
