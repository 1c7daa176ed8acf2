//! The causal network that scull trains, run on one new column at a time. Each layer keeps the few
//! outputs that later ticks need, so a tick costs one column and not a window of them.

use anyhow::Result;
use scull_series::Probabilities;
use tract_onnx::pb::GraphProto;

use crate::weights::{CLASSES, Calibration, Weighted, are};

const WIDTH: usize = 32;

type Features = [f32; WIDTH];

/// The weights of `CausalNetwork` in models/train.
pub(crate) struct Stream {
    /// Each channel's ceiling, offset, mean and spread.
    standardise: Vec<[f32; 4]>,
    embed: Dense<WIDTH>,
    /// Each with its dilation. It reads the features from so many ticks ago, and then the present ones.
    layers: Vec<(usize, Dense<WIDTH>)>,
    hidden: Dense<WIDTH>,
    output: Dense<CLASSES>,
    calibration: Calibration,
}

/// What one step keeps from tick to tick: each layer's latest inputs, as a ring.
#[derive(Clone)]
pub(crate) struct State {
    past: Vec<Features>,
    ticks: usize,
    latest: Features,
}

struct Dense<const OUT: usize> {
    /// For each input.
    weights: Vec<[f32; OUT]>,
    bias: [f32; OUT],
}

impl<const OUT: usize> Dense<OUT> {
    /// `place` says where the weight from an input to an output lies.
    fn new(weights: &[f32], bias: &[f32], place: impl Fn(usize, usize) -> usize) -> Option<Self> {
        let of_input = |input| std::array::from_fn(|output| weights[place(input, output)]);
        let weights = (0..weights.len() / OUT).map(of_input).collect();
        Some(Dense { weights, bias: bias.try_into().ok()? })
    }

    fn apply(&self, inputs: impl Iterator<Item = f32>) -> [f32; OUT] {
        let mut sums = self.bias;
        for (input, weights) in inputs.zip(&self.weights) {
            sums.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += input * weight);
        }
        sums
    }
}

fn relu(features: Features) -> Features {
    features.map(|feature| feature.max(0.0))
}

impl Weighted<'_> {
    fn convolution(&self, inputs: usize, taps: usize) -> Option<Dense<WIDTH>> {
        let [weights, bias] = &self.tensors[..] else { return None };
        let place = |input, output| (output * inputs + input % inputs) * taps + input / inputs;
        (weights.len() == WIDTH * inputs * taps).then(|| Dense::new(weights, bias, place))?
    }

    fn linear<const OUT: usize>(&self, bias: &Weighted<'_>) -> Option<Dense<OUT>> {
        let (weights, place) = (&self.tensors[0], |input, output| input * OUT + output);
        (weights.len() == WIDTH * OUT).then(|| Dense::new(weights, &bias.tensors[0], place))?
    }

    fn dilation(&self) -> Option<usize> {
        let dilations = self.node.attribute.iter().find(|it| it.name == "dilations")?;
        usize::try_from(*dilations.ints.first()?).ok().filter(|&it| it > 0)
    }
}

impl Stream {
    /// `None` unless the graph's weighted operators are those of scull's network, and together see
    /// no more than `ticks` columns. That is not proof: the caller must check it against tract.
    pub fn recognise(graph: &GraphProto, channels: usize, ticks: usize) -> Option<Stream> {
        let weighted = Weighted::all(graph);
        let (first, rest) = weighted.split_first_chunk::<5>()?;
        let (layers, last) = rest.split_last_chunk::<6>()?;
        let fits = are(first, "Min Add Sub Div Conv")
            && are(layers, "Conv")
            && are(last, "MatMul Add MatMul Add Mul Add")
            && first[..4].iter().all(|it| it.tensors[0].len() == channels);
        let layer = |it: &Weighted<'_>| Some((it.dilation()?, it.convolution(WIDTH, 2)?));
        let of_channel = |channel| std::array::from_fn(|figure| first[figure].tensors[0][channel]);
        let stream = Stream {
            standardise: fits.then(|| (0..channels).map(of_channel).collect())?,
            embed: first[4].convolution(channels, 1)?,
            layers: layers.iter().map(layer).collect::<Option<_>>()?,
            hidden: last[0].linear(&last[1])?,
            output: last[2].linear(&last[3])?,
            calibration: Calibration::of(&last[4], &last[5])?,
        };
        (stream.reach() < ticks).then_some(stream)
    }

    fn reach(&self) -> usize {
        self.layers.iter().fold(0, |reach, (dilation, _)| dilation.saturating_add(reach))
    }

    /// That of a step with no ticks yet, whose window is all padding.
    pub fn start(&self) -> State {
        let mut state =
            State { past: vec![[0.0; WIDTH]; self.reach()], ticks: 0, latest: [0.0; WIDTH] };
        (0..=self.reach()).for_each(|_| self.push(&mut state, &vec![0.0; self.standardise.len()]));
        state
    }

    pub fn push(&self, state: &mut State, column: &[f32]) {
        let standard = column.iter().zip(&self.standardise).map(|(value, figures)| {
            let &[ceiling, offset, mean, spread] = figures;
            ((value.min(ceiling) + offset).ln() - mean) / spread
        });
        let (mut features, mut ring) = (relu(self.embed.apply(standard)), 0);
        for (dilation, layer) in &self.layers {
            let earlier =
                std::mem::replace(&mut state.past[ring + state.ticks % dilation], features);
            let both = [earlier, features];
            let more = relu(layer.apply(both.as_flattened().iter().copied()));
            features.iter_mut().zip(more).for_each(|(feature, more)| *feature += more);
            ring += dilation;
        }
        (state.latest, state.ticks) = (features, state.ticks + 1);
    }

    /// At the latest column.
    pub fn score(&self, state: &State) -> Result<Probabilities> {
        let hidden = relu(self.hidden.apply(state.latest.into_iter()));
        self.calibration.apply(self.output.apply(hidden.into_iter()))
    }
}
