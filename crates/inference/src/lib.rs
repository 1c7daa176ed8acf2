//! Judges steps with an ONNX model.

mod band;
mod card;
mod convolution;
mod evaluator;
mod network;
mod recognise;
mod weights;

use std::path::Path;

use anyhow::{Context, Result};
pub use card::{Card, Data, Period};
pub use network::Network;
use scull_cluster::{Thresholds, Timestamp};
use scull_input::MiB;
use scull_series::{Judgement, Memory, PowerSeries, Scorer, SeriesKind};

/// What the card of the shipped model calls it.
pub const SHIPPED_NAME: &str = "shipped-3";
const LARGEST: MiB = MiB(256);
const SHIPPED: &[u8] = include_bytes!("../../../models/dynamic.onnx");

/// A network that scores a step's power, with the thresholds that go with its scores.
pub struct Model {
    network: Network,
    card: Card,
}

impl Model {
    /// The model that comes with scull. It was trained on simulated power.
    pub fn shipped() -> Result<Model> {
        Model::from_onnx(SHIPPED, "shipped").context("loading the shipped model")
    }

    /// Any ONNX file that meets the contract. One with no card is named for its file, and only
    /// notifies.
    pub fn load(path: &Path) -> Result<Model> {
        let name = path.file_stem().unwrap_or_default().to_string_lossy();
        let load = || Model::from_onnx(&LARGEST.read_file(path)?, &name);
        load().with_context(|| format!("loading the model {}", path.display()))
    }

    fn from_onnx(onnx: &[u8], default_name: &str) -> Result<Model> {
        let proto = network::parse(onnx)?;
        let card = Card::read(&proto)?.unwrap_or_else(|| Card::untuned(default_name));
        Ok(Model { network: Network::compile(&proto)?, card })
    }

    /// Where it came from.
    pub fn card(&self) -> &Card {
        &self.card
    }

    /// Its network.
    pub fn network(&self) -> &Network {
        &self.network
    }
}

impl Scorer for Model {
    fn name(&self) -> &str {
        &self.card.name
    }

    fn thresholds(&self) -> Thresholds {
        self.card.thresholds
    }

    fn is_simulated(&self) -> bool {
        self.card.is_simulated()
    }

    fn has_learned_from(&self, start: Timestamp) -> bool {
        let mut periods = [self.card.trained_on, self.card.tuned_on].into_iter().flatten();
        periods.any(|it| it.data == Data::Site && (it.from..it.until).contains(&start))
    }

    /// Its thresholds must come from a site's own series of that kind, and no part of it from a
    /// simulation. A card from before kinds were kept is taken for any.
    fn is_validated_for(&self, kind: SeriesKind) -> bool {
        self.card.tuned_on.is_some()
            && !self.is_simulated()
            && [kind, SeriesKind::Unknown].contains(&self.card.series)
    }

    fn score_latest(&self, series: &PowerSeries, memory: &mut Memory) -> Result<Judgement> {
        self.network.score_onward(series, memory.state()).map(Judgement::Scored)
    }

    fn score_every_tick(&self, series: &PowerSeries) -> Result<Vec<Judgement>> {
        Ok(self.network.score_every_tick(series)?.into_iter().map(Judgement::Scored).collect())
    }
}

#[cfg(test)]
mod tests {
    use prost::Message;
    use tract_onnx::pb::{
        GraphProto, ModelProto, NodeProto, OperatorSetIdProto, StringStringEntryProto, TensorProto,
        TensorShapeProto, TypeProto, ValueInfoProto,
        tensor_shape_proto::{Dimension, dimension},
        type_proto,
    };

    use super::*;

    const FLOAT: i32 = 1;
    const CONTRACT: &str = r#"{"version": 1, "nodes": 1, "ticks": 2, "time": "last",
        "pad_nodes": true, "pad_ticks": true, "channels": [["level", "min"]]}"#;

    /// Someone else's model. Its logits are 0, 4 × the fall in level over the last tick, and 0.
    fn foreign(contract: Option<&str>, last_operator: &str) -> Vec<u8> {
        let node = |operator: &str, inputs: &[&str], output: &str| NodeProto {
            op_type: operator.into(),
            input: inputs.iter().map(|&name| name.into()).collect(),
            output: vec![output.into()],
            ..Default::default()
        };
        let tensor = type_proto::Tensor { elem_type: FLOAT, shape: None };
        let value = Some(type_proto::Value::TensorType(tensor));
        let r#type = Some(TypeProto { value, ..Default::default() });
        let port = |name: &str| ValueInfoProto {
            name: name.into(),
            r#type: r#type.clone(),
            ..Default::default()
        };
        let graph = GraphProto {
            input: vec![port("x")],
            output: vec![port("p")],
            node: vec![node("MatMul", &["x", "w"], "y"), node(last_operator, &["y"], "p")],
            initializer: vec![TensorProto {
                name: "w".into(),
                dims: vec![2, 3],
                data_type: FLOAT,
                float_data: vec![0.0, 4.0, 0.0, 0.0, -4.0, 0.0],
                ..Default::default()
            }],
            ..Default::default()
        };
        let entry = |json: &str| StringStringEntryProto {
            key: "scull.contract".into(),
            value: json.into(),
        };
        let model = ModelProto {
            graph: Some(graph),
            opset_import: vec![OperatorSetIdProto { domain: String::new(), version: 18 }],
            metadata_props: contract.map(entry).into_iter().collect(),
            ..Default::default()
        };
        model.encode_to_vec()
    }

    #[test]
    fn any_model_that_meets_the_contract_scores_but_has_no_thresholds() {
        let model = Model::from_onnx(&foreign(Some(CONTRACT), "Softmax"), "theirs").unwrap();
        let series = PowerSeries::from_rows([("n1".into(), vec![200.0, 200.0, 50.0])]);
        let p_failed =
            model.judge(&series, &mut Memory::default()).unwrap().probabilities().unwrap().failed;
        assert!((p_failed - 3f32.exp() / (2.0 + 3f32.exp())).abs() < 1e-5, "{p_failed}");
        assert_eq!((model.name(), model.thresholds()), ("theirs", Thresholds::default()));
        let with_idle = series.clone().with_idle(|_| Some(scull_series::IdlePower::stated(50.0)));
        let [before, after] = [series, with_idle].map(|it| model.judge_every_tick(&it).unwrap());
        assert_eq!(before, after, "its contract does not ask for idle power");
        assert!(!model.is_validated_for(SeriesKind::Watts));
    }

    #[test]
    fn one_that_does_not_is_refused_with_the_reason() {
        let three_ticks = CONTRACT.replace(r#""ticks": 2"#, r#""ticks": 3"#);
        for (onnx, reason) in [
            (b"time,node,watts".to_vec(), "it is not an ONNX file"),
            (foreign(None, "Softmax"), "its metadata has no scull.contract"),
            (foreign(Some(&three_ticks), "Softmax"), "its contract states, 1 × 1 × 1 × 3"),
            (foreign(Some(CONTRACT), "Identity"), "not three probabilities"),
            (foreign(Some(CONTRACT), "Conjure"), "doesn't run: Unimplemented(Conjure)"),
        ] {
            let error = Model::from_onnx(&onnx, "theirs").err().expect(reason);
            assert!(format!("{error:#}").contains(reason), "{error:#}");
        }
    }

    #[test]
    fn so_is_one_whose_declared_input_contradicts_its_contract() {
        let load = |contract: &str, sizes: &[Option<i64>]| {
            let mut model = network::parse(&foreign(Some(contract), "Softmax")).unwrap();
            let dim = sizes.iter().map(|size| Dimension {
                value: size.map(dimension::Value::DimValue),
                ..Default::default()
            });
            let shape = Some(TensorShapeProto { dim: dim.collect() });
            let tensor = type_proto::Tensor { elem_type: FLOAT, shape };
            let input = model.graph.as_mut().unwrap().input[0].r#type.as_mut().unwrap();
            input.value = Some(type_proto::Value::TensorType(tensor));
            Model::from_onnx(&model.encode_to_vec(), "theirs").err().map(|error| error.to_string())
        };
        assert_eq!(load(CONTRACT, &[None, Some(1), None, Some(2)]), None);
        let unpadded = CONTRACT.replace(r#""pad_nodes": true"#, r#""pad_nodes": false"#);
        for (contract, sizes, reason) in [
            (CONTRACT, &[1, 4, 1, 2][..], "1 × 4 × 1 × 2, but its contract states 1 × 1 × 1 × 2"),
            (CONTRACT, &[1, 1, 1], "declares the input 1 × 1 × 1,"),
            (&unpadded, &[1, 1, 1, 2], "its contract states 1 × 1 × rows × 2"),
        ] {
            let error = load(contract, &sizes.iter().copied().map(Some).collect::<Vec<_>>());
            assert!(error.as_ref().is_some_and(|error| error.contains(reason)), "{error:?}");
        }
    }

    #[test]
    fn only_a_model_tuned_on_a_sites_jobs_and_free_of_simulation_is_validated() {
        let validated = |trained: Data, tuned: Data| {
            let on = |data| Some(Period { data, jobs: 1, from: 0, until: 0 });
            let card = Card { trained_on: on(trained), tuned_on: on(tuned), ..Card::untuned("m") };
            let onnx = card.write_into(&foreign(Some(CONTRACT), "Softmax")).unwrap();
            Model::from_onnx(&onnx, "").unwrap().is_validated_for(SeriesKind::Watts)
        };
        assert!(validated(Data::Site, Data::Site));
        assert!(!validated(Data::Simulated, Data::Site));
        let tuned_on = Some(Period { data: Data::Site, jobs: 1, from: 0, until: 0 });
        let card = Card { tuned_on, series: SeriesKind::CpuUse, ..Card::untuned("m") };
        let on_cpus =
            Model::from_onnx(&card.write_into(&foreign(Some(CONTRACT), "Softmax")).unwrap(), "")
                .unwrap();
        assert_eq!(
            [SeriesKind::CpuUse, SeriesKind::Watts].map(|it| on_cpus.is_validated_for(it)),
            [true, false]
        );
        assert!(!Model::shipped().unwrap().is_validated_for(SeriesKind::Watts));
    }

    #[test]
    fn a_graph_with_sculls_weights_and_another_meaning_is_left_to_tract() {
        let is_run_by_scull =
            |onnx: &[u8]| Model::from_onnx(onnx, "").unwrap().network().has_evaluator();
        let mut changed = network::parse(SHIPPED).unwrap();
        let nodes = &mut changed.graph.as_mut().unwrap().node;
        nodes.iter_mut().rfind(|node| node.op_type == "Relu").unwrap().op_type = "Tanh".into();
        assert_eq!([SHIPPED, &changed.encode_to_vec()].map(is_run_by_scull), [true, false]);
    }

    #[test]
    fn the_papers_network_scores_each_tick_as_tract_does_also_once_ticks_are_merged() {
        let model = Model::from_onnx(include_bytes!("../tests/paper-untrained.onnx"), "").unwrap();
        let network = model.network();
        assert!(network.has_evaluator());
        for nodes in [1, 2, 3, 4, 9] {
            let watts =
                |node: usize, tick: usize| ((node + 3) * (tick + 5) * 7919 % 400 + tick) as f32;
            let row =
                |node| (String::new(), (0..130).map(|tick| 50.0 + watts(node, tick)).collect());
            let (whole, mut memory) =
                (PowerSeries::from_rows((0..nodes).map(row)), Memory::default());
            for series in (3..30).chain(112..130).chain([60, 60]).map(|age| whole.prefix(age)) {
                let quick = model.judge(&series, &mut memory).unwrap().probabilities().unwrap();
                let plain = network
                    .by_tract(scull_series::matrix::latest(network.contract(), &series))
                    .unwrap();
                assert!((quick.failed - plain.failed).abs() < 1e-5, "{nodes} {}", series.ticks());
            }
        }
    }

    #[test]
    fn the_shipped_network_scores_each_tick_as_tract_does() {
        let model = Model::shipped().unwrap();
        let watts = |tick: usize| (if tick % 90 < 50 { 200 } else { 50 } + tick * tick % 11) as f32;
        let series = PowerSeries::from_rows([(String::new(), (0..300).map(watts).collect())]);
        for (quick, age) in model.network().score_every_tick(&series).unwrap().iter().zip(1..) {
            let plain = model.network().score_latest(&series.prefix(age)).unwrap();
            assert!((quick.failed - plain.failed).abs() < 1e-5, "tick {age}");
        }
    }

    #[test]
    fn following_a_step_gives_what_judging_all_of_it_does_however_many_ticks_are_skipped() {
        use proptest::{collection::vec, prelude::*, test_runner::*};
        use scull_series::{IdleRule, Scope};

        let rule = |nodes| IdleRule {
            nodes,
            ticks: Some(3.into()),
            below_share: Some(0.6),
            ..IdleRule::default()
        };
        let [all, any] = [Scope::All, Scope::Any].map(rule);
        let shipped = Model::shipped().unwrap();
        // Each node has spells at a level, which may be a gap, with some noise.
        let node = vec((-30f32..300.0, 1..25usize), 1..12);
        let config = Config {
            cases: 40,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..Config::default()
        };
        let cases = (vec(node, 1..8), vec(prop_oneof![5 => Just(1), 1 => 0..40usize], 40));
        let compare = |(nodes, strides): (Vec<Vec<(f32, usize)>>, Vec<usize>)| {
            let row = |spells: Vec<(f32, usize)>| {
                let level = |(watts, ticks)| (0..ticks).map(move |tick| watts + (tick % 3) as f32);
                (String::new(), spells.into_iter().flat_map(level).collect())
            };
            let idle = (strides[0] == 1).then_some(scull_series::IdlePower::stated(80.0));
            let series = PowerSeries::from_rows(nodes.into_iter().map(row)).with_idle(|_| idle);
            for model in [&all as &dyn Scorer, &any, &IdleRule::default(), &shipped] {
                let every_tick = model.judge_every_tick(&series).unwrap();
                let (mut memory, mut age) = (Memory::default(), 0);
                for stride in &strides {
                    age += stride;
                    let series = series.prefix(age);
                    let Some(&whole) = every_tick[..series.ticks()].last() else { continue };
                    let both = [Ok(whole), model.judge(&series, &mut memory)];
                    let [plain, quick] = both.map(|it| match it.unwrap() {
                        Judgement::Lasted { ticks, .. } => ticks as f32,
                        other => other.probabilities().map_or(-1.0, |p| p.failed),
                    });
                    prop_assert!((plain - quick).abs() < 1e-4, "tick {age}: {plain} {quick}");
                }
            }
            Ok(())
        };
        TestRunner::new(config).run(&cases, compare).unwrap();
    }

    #[test]
    fn the_live_agent_and_replay_give_each_tick_the_same_score() {
        let row = |hangs| {
            (0..60).map(move |tick| if tick > hangs { 50.0 } else { 200.0 + (tick % 3) as f32 })
        };
        let series =
            PowerSeries::from_rows([25, 60].map(|hangs| (String::new(), row(hangs).collect())));
        let model = Model::shipped().unwrap();
        for (replayed, age) in model.judge_every_tick(&series).unwrap().into_iter().zip(1..) {
            let live = model.judge(&series.prefix(age), &mut Memory::default()).unwrap();
            let p_failed =
                |judgement: Judgement| judgement.probabilities().map_or(-1.0, |p| p.failed);
            assert!((p_failed(live) - p_failed(replayed)).abs() < 1e-4, "tick {age}");
        }
    }
}
