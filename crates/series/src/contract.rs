//! What a model asks of its input. docs/reference/model-contract.md is the reference.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;
const MOST_NODES: usize = 512;
const MOST_TICKS: usize = 120;
pub(crate) const MOST_CHANNELS: usize = 64;

/// How a step is fitted to a model's input of channels × rows × columns.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Contract {
    /// The version of this format.
    pub version: u32,
    /// The most rows. A larger step's nodes are merged.
    pub nodes: usize,
    /// The most columns.
    pub ticks: usize,
    /// What becomes of a longer step.
    pub time: TimeFit,
    /// Whether a smaller step gets rows of zeros.
    pub pad_nodes: bool,
    /// Whether a shorter step gets columns of zeros.
    pub pad_ticks: bool,
    /// Whether the model also takes a wider input, and scores every window of it in one pass.
    #[serde(default)]
    pub causal: bool,
    /// What each channel holds.
    pub channels: Vec<Channel>,
}

/// What becomes of a step with more ticks than the model has columns.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TimeFit {
    /// Neighbouring ticks are merged. Padding goes on the right.
    Merge,
    /// The latest ticks are kept. Padding goes on the left.
    Last,
}

/// A signal, and how it is merged where one cell covers several nodes or ticks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Channel(pub Signal, pub Merge);

/// How several values become one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Merge {
    Min,
    Mean,
    Max,
    /// The value of the node with the greatest [`Signal::Fall`], and of those the lowest level.
    /// Extremes may each come from another node; these all describe one. Ticks are averaged.
    Suspect,
}

/// A value for each node and tick, which depends on nothing later than that tick.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Signal {
    /// The latest reading.
    Watts,
    /// 1 for a reading and 0 for a gap: the mask.
    Present,
    /// The reading as a share of the node's busy power.
    Level,
    /// The reading as a share of the step's highest at that tick.
    Peer,
    /// The reading as a multiple of the node's lowest before its present low spell.
    AboveFloor,
    /// 1 while the node is low.
    Low,
    /// The length of its present low spell.
    LowTicks,
    /// How many readings in a row were near idle, which is well below low.
    IdleTicks,
    /// The lesser of its low spell and its busy readings: large if it worked long, then stopped long.
    Fall,
    /// The low spell's length over one more than the longest spell that it came back from.
    Overdue,
    /// How many low spells it came back from in about the last sixty readings.
    Recoveries,
    /// How many readings were not low, up to 60.
    BusyTicks,
    /// The relative change between readings, over the last few.
    Roughness,
    /// The same over about sixty readings.
    UsualRoughness,
    /// The last few readings over the last sixty or so.
    Trend,
    /// The step's ticks so far.
    Age,
    /// The step's nodes.
    Nodes,
    /// The same, up to 16.
    Size,
    /// How far the reading is from that of no CPU or GPU use at all, as a share of full use.
    Use,
    /// How many readings in a row showed no use at all.
    UnusedTicks,
    /// 1 where the node's idle power is known. The signals from here on are 0 where it is not.
    IdleKnown,
    /// 1 where one busy core is known to show above the idle power.
    CoreShows,
    /// How far the reading is above the idle power.
    Excess,
    /// The mean of that over the present spell near idle.
    RestExcess,
    /// How far the node's busy power is above its idle power.
    Rise,
    /// The length of its present spell at its idle power.
    AtIdleTicks,
    /// The same within a wider margin.
    NearIdleTicks,
    /// How many readings were above that margin.
    WorkedTicks,
    /// The lesser of those two: large if it worked long, then stopped long.
    Stopped,
    /// The longest spell near its idle power that it came back from.
    LongestRest,
    /// How much its readings varied while it worked.
    Raggedness,
    /// The smallest change that its meter has shown.
    MeterStep,
}

impl Contract {
    /// Reads and checks a contract.
    pub fn from_json(json: &str) -> Result<Contract> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        // The version comes first, since a later one may have keys that this one lacks.
        let Versioned { version } = serde_json::from_str(json)?;
        ensure!(version == VERSION, "it is version {version}, and this scull reads {VERSION}");
        let contract: Contract = serde_json::from_str(json)?;
        for (key, value, most) in [
            ("nodes", contract.nodes, MOST_NODES),
            ("ticks", contract.ticks, MOST_TICKS),
            ("the number of channels", contract.channels.len(), MOST_CHANNELS),
        ] {
            ensure!((1..=most).contains(&value), "{key} is {value}, not from 1 to {most}");
        }
        ensure!(
            !contract.causal || (contract.time == TimeFit::Last && contract.pad_ticks),
            "a causal model needs \"time\": \"last\" and \"pad_ticks\": true"
        );
        Ok(contract)
    }

    /// The paper's: watts, padded with zeros or averaged down to 512 × 120.
    pub fn paper() -> Contract {
        Contract {
            version: VERSION,
            nodes: MOST_NODES,
            ticks: MOST_TICKS,
            time: TimeFit::Merge,
            pad_nodes: true,
            pad_ticks: true,
            causal: false,
            channels: vec![Channel(Signal::Watts, Merge::Mean)],
        }
    }

    /// The causal network's. It sees ratios, so that the hardware's scale matters little, and use
    /// and idle power, which tell one busy core from none. The suspect stands beside the means, so one idle node
    /// shows among thousands. Age is left out and size is capped: few steps are old or huge, and a
    /// network would learn those few by heart.
    pub fn causal() -> Contract {
        use {Merge::*, Signal::*};
        let signals: [(Signal, &[Merge]); 29] = [
            (Present, &[Mean]),
            (Level, &[Suspect, Mean, Max]),
            (Peer, &[Suspect, Min, Mean]),
            (AboveFloor, &[Suspect, Max]),
            (Low, &[Mean]),
            (LowTicks, &[Suspect, Min, Mean]),
            (IdleTicks, &[Suspect, Min]),
            (Fall, &[Max]),
            (Overdue, &[Suspect]),
            (Recoveries, &[Suspect, Mean]),
            (BusyTicks, &[Suspect]),
            (Roughness, &[Suspect, Min, Mean]),
            (UsualRoughness, &[Mean]),
            (Trend, &[Min, Mean]),
            (Size, &[Max]),
            (Use, &[Suspect, Max]),
            (UnusedTicks, &[Suspect, Min]),
            (IdleKnown, &[Mean]),
            (CoreShows, &[Min]),
            (Excess, &[Suspect, Max]),
            (RestExcess, &[Suspect]),
            (Rise, &[Suspect]),
            (AtIdleTicks, &[Suspect, Min]),
            (NearIdleTicks, &[Suspect, Min]),
            (WorkedTicks, &[Suspect]),
            (Stopped, &[Max]),
            (LongestRest, &[Suspect]),
            (Raggedness, &[Suspect]),
            (MeterStep, &[Suspect]),
        ];
        let channels = (signals.iter())
            .flat_map(|&(signal, merges)| merges.iter().map(move |&merge| Channel(signal, merge)))
            .collect();
        let paper = Contract::paper();
        Contract { nodes: 1, ticks: 16, time: TimeFit::Last, causal: true, channels, ..paper }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_contract_that_cannot_be_met_is_refused_with_the_reason() {
        let paper = serde_json::to_string(&Contract::paper()).unwrap();
        assert_eq!(Contract::from_json(&paper).unwrap(), Contract::paper());
        for (old, new, reason) in [
            (r#""version":1"#, r#""version":2,"new":0"#, "version 2"),
            ("512", "513", "nodes is 513"),
            ("watts", "volts", "unknown variant `volts`"),
            (r#""causal":false"#, r#""causal":true"#, "a causal model needs"),
        ] {
            let error = Contract::from_json(&paper.replace(old, new)).unwrap_err().to_string();
            assert!(error.contains(reason), "{error}");
        }
    }
}
