//! An ONNX network, compiled once by tract and held to its contract.

use anyhow::{Context, Result, bail, ensure};
use ndarray::Axis;
use prost::Message;
use scull_series::{
    PowerSeries, Probabilities,
    contract::Contract,
    follow::Columns,
    matrix::{self, Matrix, Planes},
};
use tract_onnx::{
    pb::{ModelProto, tensor_shape_proto::dimension, type_proto},
    prelude::*,
    tract_core::ops::unimpl::UnimplementedOp,
};

use crate::{
    evaluator::{Evaluator, State},
    recognise::recognise,
    weights::CLASSES,
};

const CONTRACT_KEY: &str = "scull.contract";
/// The nodes and ticks of the steps on which the evaluator is compared with tract.
const TRIAL_STEPS: [(usize, usize); 4] = [(1, 120), (2, 7), (7, 200), (600, 60)];

type Plan = Arc<TypedRunnableModel>;

/// A network with its plans. What the contract leaves open is symbolic in them, so no shape of
/// step ever costs a compilation.
pub struct Network {
    contract: Contract,
    one_tick: Plan,
    /// For a causal network: any number of ticks in one pass.
    many_ticks: Option<Plan>,
    /// For the two networks that scull trains. Any other is left to tract.
    evaluator: Option<Evaluator>,
}

/// What one step keeps from tick to tick.
#[derive(Default)]
pub(crate) struct Kept {
    state: State,
    /// For a causal network: what makes its columns, and the score of the last of them.
    columns: Columns,
    latest: Option<Probabilities>,
}

pub(crate) fn parse(onnx: &[u8]) -> Result<ModelProto> {
    let proto = ModelProto::decode(onnx).ok().filter(|proto| proto.graph.is_some());
    proto.context("it is not an ONNX file")
}

pub(crate) fn metadata<'a>(proto: &'a ModelProto, key: &str) -> Option<&'a str> {
    proto.metadata_props.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str())
}

impl Network {
    pub(crate) fn compile(proto: &ModelProto) -> Result<Network> {
        let json = metadata(proto, CONTRACT_KEY).with_context(|| {
            format!("its metadata has no {CONTRACT_KEY}; see docs/reference/model-contract.md")
        })?;
        let contract =
            Contract::from_json(json).with_context(|| format!("reading its {CONTRACT_KEY}"))?;
        let one_tick = plan(proto, &contract, contract.pad_ticks.then_some(contract.ticks))?;
        let many_ticks = contract.causal.then(|| plan(proto, &contract, None)).transpose()?;
        let mut network = Network { contract, one_tick, many_ticks, evaluator: None };
        network.try_out().context("scoring a trial step")?;
        let evaluator = proto.graph.as_ref().and_then(|graph| recognise(graph, &network.contract));
        network.evaluator =
            evaluator.filter(|evaluator| network.agrees_with_tract(evaluator).unwrap_or(false));
        Ok(network)
    }

    /// Whether it scores varied trial steps as tract does: a causal network at every tick, and
    /// any other at the last.
    fn agrees_with_tract(&self, evaluator: &Evaluator) -> Result<bool> {
        for (nodes, ticks) in TRIAL_STEPS {
            let series = trial_step(nodes, ticks);
            let (quick, plain) = if self.contract.causal {
                (self.score_each_column(evaluator, &series)?, self.score_every_tick(&series)?)
            } else {
                let matrix = matrix::latest(&self.contract, &series);
                let watts = matrix.index_axis(Axis(0), 0);
                let quick = evaluator.score_matrix(watts, 0, &mut State::default())?;
                (vec![quick], vec![self.by_tract(matrix)?])
            };
            if !quick.iter().zip(&plain).all(agree) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[cfg(test)]
    pub(crate) fn has_evaluator(&self) -> bool {
        self.evaluator.is_some()
    }

    pub(crate) fn by_tract(&self, matrix: Matrix) -> Result<Probabilities> {
        Ok(run(&self.one_tick, matrix, 1)?[0])
    }

    fn score_one(&self, matrix: Matrix, age: usize, state: &mut State) -> Result<Probabilities> {
        let evaluator = self.evaluator.as_ref().filter(|_| !self.contract.causal);
        let Some(evaluator) = evaluator else { return self.by_tract(matrix) };
        let known = if age < self.contract.ticks { age } else { 0 };
        evaluator.score_matrix(matrix.index_axis(Axis(0), 0), known, state)
    }

    fn score_each_column(
        &self,
        evaluator: &Evaluator,
        series: &PowerSeries,
    ) -> Result<Vec<Probabilities>> {
        let (mut state, mut scores) = (State::default(), Vec::with_capacity(series.ticks()));
        Columns::default().catch_up(&self.contract, series, series.ticks(), |column| {
            scores.push(evaluator.score_column(column, &mut state));
        });
        scores.into_iter().collect()
    }

    /// As [`Network::score_latest`], given what it kept of the same step at an earlier tick.
    pub(crate) fn score_onward(
        &self,
        series: &PowerSeries,
        kept: &mut Kept,
    ) -> Result<Probabilities> {
        let Some(evaluator) = self.evaluator.as_ref().filter(|_| self.contract.causal) else {
            let matrix = matrix::latest(&self.contract, series);
            return self.score_one(matrix, series.ticks(), &mut kept.state);
        };
        let mut newest = None;
        kept.columns.catch_up(&self.contract, series, self.contract.ticks, |column| {
            newest = Some(evaluator.score_column(column, &mut kept.state));
        });
        let latest = kept.latest.take();
        kept.latest = newest.transpose()?.or(latest);
        kept.latest.map_or_else(|| self.score_latest(series), Ok)
    }

    /// Finds at load time what would otherwise fail, or differ from replay, at some later tick.
    fn try_out(&self) -> Result<()> {
        let fall = |tick| if tick < 3 { 200.0 } else { 50.0 };
        let series = PowerSeries::from_rows([(String::new(), (0..6).map(fall).collect())]);
        for (replayed, age) in self.score_every_tick(&series)?.iter().zip(1..) {
            let live = self.score_latest(&series.prefix(age))?;
            ensure!(
                (replayed.failed - live.failed).abs() < 1e-3,
                "it says it is causal, but a tick's score changes with the width of its input"
            );
        }
        Ok(())
    }

    /// What it asks of its input.
    pub fn contract(&self) -> &Contract {
        &self.contract
    }

    /// Scores the latest tick from the whole series, with no memory of earlier ones.
    pub fn score_latest(&self, series: &PowerSeries) -> Result<Probabilities> {
        self.score_one(matrix::latest(&self.contract, series), 0, &mut State::default())
    }

    pub(crate) fn score_every_tick(&self, series: &PowerSeries) -> Result<Vec<Probabilities>> {
        if series.ticks() == 0 || series.nodes().is_empty() {
            return Ok(Vec::new());
        }
        if let Some(evaluator) = self.evaluator.as_ref().filter(|_| self.contract.causal) {
            return self.score_each_column(evaluator, series);
        }
        let planes = Planes::new(&self.contract, series);
        if self.contract.causal {
            return self.score_matrix(planes.strip(0..series.ticks()));
        }
        let mut state = State::default();
        (1..=series.ticks())
            .map(|age| self.score_one(planes.matrix_at(age), age, &mut state))
            .collect()
    }

    /// The scores of one input: one, or for a causal network one for each window.
    pub fn score_matrix(&self, matrix: Matrix) -> Result<Vec<Probabilities>> {
        match &self.many_ticks {
            Some(plan) => {
                let windows = (matrix.dim().2 + 1).saturating_sub(self.contract.ticks);
                run(plan, matrix, windows)
            }
            None => run(&self.one_tick, matrix, 1),
        }
    }
}

/// Each node goes through three levels of power at a pace of its own, with some noise.
fn trial_step(nodes: usize, ticks: usize) -> PowerSeries {
    let watts = |node: usize, tick: usize| {
        let pace = [17, 70, 200, 5][node % 4];
        ([200, 50, 430][tick / pace % 3] + (node + 3) * (tick + 5) * 7919 % 43) as f32
    };
    let row = |node| (String::new(), (0..ticks).map(|tick| watts(node, tick)).collect());
    PowerSeries::from_rows((0..nodes).map(row))
}

fn agree((quick, plain): (&Probabilities, &Probabilities)) -> bool {
    (quick.failed - plain.failed).abs() + (quick.completed - plain.completed).abs() < 1e-4
}

fn plan(proto: &ModelProto, contract: &Contract, columns: Option<usize>) -> Result<Plan> {
    // The file's own names for its free dimensions would clash with the shape given here.
    let model = (onnx().with_ignore_output_shapes(true).with_ignore_value_info(true))
        .model_for_proto_model(proto)
        .context("tract can't read its graph")?;
    let (inputs, outputs) = (model.inputs.len(), model.outputs.len());
    ensure!(
        (inputs, outputs) == (1, 1),
        "it has {inputs} inputs and {outputs} outputs, not one of each"
    );
    if let Some(node) = model.nodes().iter().find(|node| node.op_is::<UnimplementedOp>()) {
        bail!("it has an operator that tract doesn't run: {}", node.op.name());
    }
    let size = |fixed: Option<usize>, name| match fixed {
        Some(size) => TDim::from(size),
        None => model.symbols.sym(name).into(),
    };
    let rows = size(contract.pad_nodes.then_some(contract.nodes), "rows");
    let shape = [1.into(), contract.channels.len().into(), rows, size(columns, "columns")];
    let text = shape.each_ref().map(TDim::to_string).join(" × ");
    if let Some(declared) = declared_shape(proto, &model.node(model.inputs[0].node).name) {
        let fits = |(declared, size): (&Option<i64>, &TDim)| {
            declared.is_none_or(|declared| *size == declared.into())
        };
        let name = |size: &Option<i64>| size.map_or("any".to_owned(), |size| size.to_string());
        ensure!(
            declared.len() == shape.len() && declared.iter().zip(&shape).all(fits),
            "its graph declares the input {}, but its contract states {text}",
            declared.iter().map(name).collect::<Vec<_>>().join(" × ")
        );
    }
    (model.with_input_fact(0, f32::fact(shape).into()))
        .and_then(|model| model.into_optimized()?.into_runnable())
        .with_context(|| format!("it does not take the input that its contract states, {text}"))
}

/// The shape that the file gives this input, if any. A free dimension is `None`.
fn declared_shape(proto: &ModelProto, input: &str) -> Option<Vec<Option<i64>>> {
    let input = proto.graph.as_ref()?.input.iter().find(|port| port.name == input)?;
    let type_proto::Value::TensorType(tensor) = input.r#type.as_ref()?.value.as_ref()?;
    let sizes = tensor.shape.as_ref()?.dim.iter().map(|dim| match dim.value {
        Some(dimension::Value::DimValue(size @ 1..)) => Some(size),
        _ => None,
    });
    Some(sizes.collect())
}

fn run(plan: &Plan, matrix: Matrix, scores: usize) -> Result<Vec<Probabilities>> {
    let input = Tensor::from(matrix.insert_axis(Axis(0)));
    let outputs = plan.run(tvec!(input.into()))?;
    let output = outputs[0].to_plain_array_view::<f32>().context("its output is not float32")?;
    ensure!(
        output.len() == scores * CLASSES && output.shape().last() == Some(&CLASSES),
        "its output has the shape {:?}, not [{scores}, {CLASSES}]",
        output.shape()
    );
    let read = |row: ndarray::ArrayView1<f32>| {
        ensure!(
            row.iter().all(|&p| p >= 0.0) && (row.sum() - 1.0).abs() < 1e-2,
            "its output {row} is not three probabilities that add up to 1"
        );
        Ok(Probabilities { completed: row[0], failed: row[1], cancelled: row[2] })
    };
    output.rows().into_iter().map(read).collect()
}
