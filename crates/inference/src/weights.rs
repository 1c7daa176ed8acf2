//! The weights in an ONNX graph, for the networks that scull runs by itself.

use anyhow::{Result, ensure};
use scull_series::{Class, Probabilities};
use tract_onnx::pb::{GraphProto, NodeProto, TensorProto};

pub(crate) const CLASSES: usize = Class::ALL.len();

/// A node of the graph that has weights.
pub(crate) struct Weighted<'a> {
    pub node: &'a NodeProto,
    pub tensors: Vec<Vec<f32>>,
}

impl Weighted<'_> {
    /// In the graph's order.
    pub fn all(graph: &GraphProto) -> Vec<Weighted<'_>> {
        let tensor = |name: &String| floats(graph.initializer.iter().find(|it| it.name == *name)?);
        let nodes = graph
            .node
            .iter()
            .map(|node| Weighted { node, tensors: node.input.iter().filter_map(tensor).collect() });
        nodes.filter(|it| !it.tensors.is_empty()).collect()
    }

    /// How far apart the columns lie that a convolution over time sees.
    pub fn dilation(&self) -> Option<usize> {
        let dilations =
            self.node.attribute.iter().find(|attribute| attribute.name == "dilations")?;
        usize::try_from(*dilations.ints.first()?).ok().filter(|&dilation| dilation > 0)
    }
}

/// Whether these nodes have these operators, which repeat if they are fewer.
pub(crate) fn are(nodes: &[Weighted<'_>], operators: &str) -> bool {
    nodes.iter().zip(operators.split(' ').cycle()).all(|(it, name)| it.node.op_type == name)
}

fn floats(tensor: &TensorProto) -> Option<Vec<f32>> {
    const FLOAT: i32 = 1;
    let raw = tensor.raw_data.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes));
    (tensor.data_type == FLOAT).then(|| raw.chain(tensor.float_data.iter().copied()).collect())
}

/// The end of each network: one temperature, a bias for each class, and a softmax.
pub(crate) struct Calibration {
    scale: f32,
    shift: [f32; CLASSES],
}

impl Calibration {
    pub fn of(scale: &Weighted<'_>, shift: &Weighted<'_>) -> Option<Calibration> {
        Some(Calibration {
            scale: *scale.tensors[0].first()?,
            shift: shift.tensors[0][..].try_into().ok()?,
        })
    }

    pub fn apply(&self, logits: [f32; CLASSES]) -> Result<Probabilities> {
        let logits: [f32; CLASSES] =
            std::array::from_fn(|it| logits[it] * self.scale + self.shift[it]);
        let highest = logits.into_iter().fold(f32::MIN, f32::max);
        let odds = logits.map(|logit| (logit - highest).exp());
        let [completed, failed, cancelled] = odds.map(|it| it / odds.iter().sum::<f32>());
        ensure!(failed.is_finite(), "its output is not a number");
        Ok(Probabilities { completed, failed, cancelled })
    }
}
