//! A convolution over a band, as a few matrix products. A dense layer is one of 1 × 1.

use anyhow::Result;
use ndarray::{ArrayView2, ArrayViewMut2, ShapeBuilder, linalg::general_mat_mul};

use crate::{band::Band, weights::CLASSES};

/// The width of scull's causal network. So many sums still fit in the processor's registers.
const USUAL_OUTPUTS: usize = 32;

/// What a convolution sees of its input.
#[derive(Clone, Copy)]
pub(crate) struct Kernel {
    pub rows: usize,
    pub columns: usize,
    /// How far apart its columns lie.
    pub dilation: usize,
}

impl Kernel {
    pub const POINT: Kernel = Kernel { rows: 1, columns: 1, dilation: 1 };

    /// How far its last column lies from its first.
    pub fn reach(self) -> usize {
        (self.columns - 1).saturating_mul(self.dilation)
    }
}

/// It has no bias, since that is the same on padding and so makes no difference.
pub(crate) struct Convolution {
    pub kernel: Kernel,
    pub outputs: usize,
    /// Kernel rows × kernel columns × inputs × outputs.
    pub weights: Vec<f32>,
}

impl Convolution {
    /// Convolves the columns that it `held` and the band's own. Then it holds those that a later
    /// tick will need.
    pub fn apply(&self, band: &mut Band, held: &mut Vec<f32>) -> Result<()> {
        let (kernel, reach, outputs) = (self.kernel, self.kernel.reach(), self.outputs);
        if reach > 0 {
            band.prepend(held);
            band.hold(reach, held);
        }
        band.start_anew();
        let Band { pitch, channels, .. } = *band;
        let first_row = band.first_row.saturating_sub(kernel.rows - 1);
        let new_rows = band.first_row - first_row;
        // The rows are taken end to end, so the last sums of each also see the next and mean nothing.
        let places = (band.rows - 1) * pitch + band.columns - reach;
        band.cells.resize((new_rows * pitch + places) * outputs, 0.0);

        // Columns that lie side by side are one window, and take one product.
        let together = if kernel.dilation == 1 { kernel.columns } else { 1 };
        let (window, mut weights) = (together * channels, &self.weights[..]);
        for down in 0..kernel.rows {
            let above_top = (down.saturating_sub(band.first_row) * pitch).min(places);
            let start = (band.first_row.saturating_sub(down) - first_row) * pitch;
            let sums = &mut band.cells[start * outputs..][..(places - above_top) * outputs];
            for across in (0..kernel.columns).step_by(together) {
                let inputs = &band.previous[(above_top + across * kernel.dilation) * channels..];
                let own;
                (own, weights) = weights.split_at(window * outputs);
                match places - above_top {
                    0 => {}
                    1 => add_one_product(&inputs[..window], own, sums),
                    count => {
                        let overlapping = (count, window).strides((channels, 1));
                        let windows = ArrayView2::from_shape(overlapping, inputs)?;
                        let own = ArrayView2::from_shape((window, outputs), own)?;
                        let mut sums = ArrayViewMut2::from_shape((count, outputs), &mut *sums)?;
                        general_mat_mul(1.0, &windows, &own, 1.0, &mut sums);
                    }
                }
            }
        }
        (band.first_row, band.rows, band.channels) = (first_row, band.rows + new_rows, outputs);
        (band.columns, band.settled) = (band.columns - reach, band.settled.saturating_sub(reach));
        Ok(())
    }
}

/// For a single window, ndarray takes longer to arrange the weights than this takes in all.
fn add_one_product(window: &[f32], weights: &[f32], sums: &mut [f32]) {
    #[inline(always)]
    fn add(window: &[f32], weights: &[f32], sums: &mut [f32]) {
        for (input, weights) in window.iter().zip(weights.chunks_exact(sums.len())) {
            sums.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += input * weight);
        }
    }
    fn add_in_registers<const OUTPUTS: usize>(window: &[f32], weights: &[f32], sums: &mut [f32]) {
        let mut own: [f32; OUTPUTS] = std::array::from_fn(|output| sums[output]);
        add(window, weights, &mut own);
        sums.copy_from_slice(&own);
    }
    match sums.len() {
        USUAL_OUTPUTS => add_in_registers::<USUAL_OUTPUTS>(window, weights, sums),
        CLASSES => add_in_registers::<CLASSES>(window, weights, sums),
        _ => add(window, weights, sums),
    }
}
