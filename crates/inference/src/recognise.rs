//! Reads the two networks of models/train from their graphs, as lists of layers.

use ndarray::ArrayView3;
use scull_series::contract::Contract;
use tract_onnx::pb::GraphProto;

use crate::{
    convolution::{Convolution, Kernel},
    evaluator::{Evaluator, Layer, LogScale},
    weights::{Calibration, Weighted, are},
};

/// `None` unless the graph's weighted operators and its contract are those of one of the networks.
/// That is not proof: the caller must check the result against tract.
pub(crate) fn recognise(graph: &GraphProto, contract: &Contract) -> Option<Evaluator> {
    let weighted = Weighted::all(graph);
    let (nodes, [scale, shift]) = weighted.split_last_chunk()?;
    are(&weighted[nodes.len()..], "Mul Add").then_some(())?;
    let stack = if contract.causal { causal(nodes, contract)? } else { paper(nodes, contract)? };
    Some(Evaluator {
        layers: stack.layers,
        logits_on_padding: stack.on_padding.try_into().ok()?,
        calibration: Calibration::of(scale, shift)?,
    })
}

/// `CausalNetwork`, if it sees no more columns than its contract states.
fn causal(nodes: &[Weighted<'_>], contract: &Contract) -> Option<Stack> {
    let (scales @ [ceiling, offset, mean, spread], rest) = nodes.split_first_chunk()?;
    let (convolutions, last @ [hidden, hidden_bias, output, output_bias]) =
        rest.split_last_chunk()?;
    let ((embedding, residuals), channels) = (convolutions.split_first()?, contract.channels.len());
    let fits = contract.nodes == 1
        && are(scales, "Min Add Sub Div")
        && are(convolutions, "Conv")
        && are(last, "MatMul Add")
        && scales.iter().all(|node| node.tensors[0].len() == channels);
    fits.then_some(())?;

    let scale_of = |channel: usize| {
        let [ceiling, offset, mean, spread] =
            [ceiling, offset, mean, spread].map(|node| node.tensors[0][channel]);
        let scale = LogScale { ceiling, offset, mean, spread, on_padding: 0.0 };
        LogScale { on_padding: scale.of(0.0), ..scale }
    };
    let scales: Vec<_> = (0..channels).map(scale_of).collect();
    let on_padding = scales.iter().map(|scale| scale.on_padding).collect();
    let mut stack = Stack { layers: vec![Layer::Standardise(scales)], on_padding };
    stack.convolve(embedding, Kernel::POINT)?.rectify();
    let mut reach = 0usize;
    for node in residuals {
        let kernel = Kernel { rows: 1, columns: 2, dilation: node.dilation()? };
        reach = reach.saturating_add(kernel.reach());
        stack.add_residual(node, kernel)?;
    }
    stack.multiply(hidden, hidden_bias)?.rectify().multiply(output, output_bias)?;
    (reach < contract.ticks).then_some(stack)
}

/// `PaperNetwork`. Its ReLUs come after the pooling here, which gives the same from fewer values.
fn paper(nodes: &[Weighted<'_>], contract: &Contract) -> Option<Stack> {
    const SQUARE: Kernel = Kernel { rows: 3, columns: 3, dilation: 1 };
    let [watts, first, second, third, hidden, output] = nodes else { return None };
    let fits = contract.channels.len() == 1
        && contract.pad_ticks
        && contract.ticks >= 2
        && are(nodes, "Div Conv Conv Conv Gemm Gemm");
    let layers = fits.then_some(vec![Layer::Divide(*watts.tensors[0].first()?)])?;
    let mut stack = Stack { layers, on_padding: vec![0.0] };
    stack.convolve(first, SQUARE)?.push(Layer::Pool).rectify();
    stack.convolve(second, SQUARE)?.push(Layer::Pool).rectify();
    stack.convolve(third, SQUARE)?.push(Layer::TakeHighest).rectify();
    stack.convolve(hidden, Kernel::POINT)?.rectify().convolve(output, Kernel::POINT)?;
    Some(stack)
}

/// The layers so far.
struct Stack {
    layers: Vec<Layer>,
    /// What the last of them gives, for each channel, if the network sees only zeros.
    on_padding: Vec<f32>,
}

impl Stack {
    fn push(&mut self, layer: Layer) -> &mut Stack {
        self.layers.push(layer);
        self
    }

    fn rectify(&mut self) -> &mut Stack {
        let on_padding = self.on_padding.clone();
        self.on_padding.iter_mut().for_each(|value| *value = value.max(0.0));
        self.push(Layer::Rectify { on_padding })
    }

    /// A Conv or a Gemm.
    fn convolve(&mut self, node: &Weighted<'_>, kernel: Kernel) -> Option<&mut Stack> {
        let convolution;
        (convolution, self.on_padding) = self.convolution_of(node, kernel)?;
        Some(self.push(Layer::Convolve(convolution)))
    }

    /// A MatMul, and the Add of its bias.
    fn multiply(&mut self, product: &Weighted<'_>, bias: &Weighted<'_>) -> Option<&mut Stack> {
        let (weights, bias) = (product.tensors[0].clone(), &bias.tensors[0]);
        self.fits(&weights, bias, Kernel::POINT).then_some(())?;
        self.on_padding = self.sums_on_padding(&weights, bias);
        let convolution = Convolution { kernel: Kernel::POINT, outputs: bias.len(), weights };
        Some(self.push(Layer::Convolve(convolution)))
    }

    fn add_residual(&mut self, node: &Weighted<'_>, kernel: Kernel) -> Option<&mut Stack> {
        let (convolution, on_padding) = self.convolution_of(node, kernel)?;
        (on_padding.len() == self.on_padding.len()).then_some(())?;
        self.on_padding.iter_mut().zip(&on_padding).for_each(|(value, sum)| *value += sum.max(0.0));
        Some(self.push(Layer::Residual { convolution, on_padding }))
    }

    /// With its sums on padding. ONNX has its weights as outputs × inputs × rows × columns.
    fn convolution_of(
        &self,
        node: &Weighted<'_>,
        kernel: Kernel,
    ) -> Option<(Convolution, Vec<f32>)> {
        let [weights, bias] = &node.tensors[..] else { return None };
        self.fits(weights, bias, kernel).then_some(())?;
        let (taps, inputs, outputs) =
            (kernel.rows * kernel.columns, self.on_padding.len(), bias.len());
        let in_onnx = ArrayView3::from_shape((outputs, inputs, taps), weights).ok()?;
        let weights: Vec<_> = in_onnx.t().iter().copied().collect();
        let on_padding = self.sums_on_padding(&weights, bias);
        Some((Convolution { kernel, outputs, weights }, on_padding))
    }

    fn fits(&self, weights: &[f32], bias: &[f32], kernel: Kernel) -> bool {
        let window = kernel.rows * kernel.columns * self.on_padding.len();
        !weights.is_empty() && weights.len() == window * bias.len()
    }

    fn sums_on_padding(&self, weights: &[f32], bias: &[f32]) -> Vec<f32> {
        let mut sums = bias.to_vec();
        for (weights, input) in weights.chunks(bias.len()).zip(self.on_padding.iter().cycle()) {
            sums.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += input * weight);
        }
        sums
    }
}
