//! Fits a step's power to a model's contract, for training and serving alike.

use std::ops::Range;

use ndarray::{Array3, s};

use super::{
    PowerSeries, Rest,
    contract::{Channel, Contract, Merge, Signal, TimeFit},
    idle_power::WIDEST_STEP,
    kind::as_share,
    tracker::{Tracker, typical_busy},
};

/// After this many busy readings, more of them say nothing new about a node.
const SETTLED_TICKS: u32 = 60;
/// Nor do more nodes than this about a step.
const MANY_NODES: usize = 16;
/// Nor does more work than this about a node whose idle power is known.
const LONG_WORK_TICKS: u32 = 180;
/// The signals of excess over idle power stop here, since more is work all the same.
const MOST_EXCESS: f32 = 0.4;
const EXCESS_AT_IDLE: f32 = 0.125;

/// A model's input: channels × rows × columns. Zero stands for padding and for masked nodes.
pub type Matrix = Array3<f32>;

/// A step's channels with its nodes merged, before they are fitted in time.
pub struct Planes<'a> {
    contract: &'a Contract,
    /// Rows × ticks × channels, NaN where every node is masked.
    cells: Array3<f32>,
    ticks: Range<usize>,
}

/// The input for the step's latest tick.
pub fn latest(contract: &Contract, series: &PowerSeries) -> Matrix {
    let first = match contract.time {
        TimeFit::Merge => 0,
        TimeFit::Last => series.ticks().saturating_sub(contract.ticks),
    };
    Planes::of_ticks(contract, series, first..series.ticks()).matrix_at(series.ticks())
}

impl<'a> Planes<'a> {
    /// The channels at every tick of the step.
    pub fn new(contract: &'a Contract, series: &PowerSeries) -> Planes<'a> {
        Planes::of_ticks(contract, series, 0..series.ticks())
    }

    fn of_ticks(contract: &'a Contract, series: &PowerSeries, ticks: Range<usize>) -> Planes<'a> {
        let (nodes, channels) = (series.nodes().len(), contract.channels.len());
        let rows = nodes.min(contract.nodes);
        let (highest, typical) = (series.highest(ticks.clone()), typical_busy(series));
        let mut cells = Vec::with_capacity(rows * ticks.len() * channels);
        for row in 0..rows {
            let mut merged = vec![Merged::EMPTY; ticks.len() * channels];
            for place in share(row, rows, nodes) {
                let readings = series.row(place);
                let mut node = Tracker::after(series, place, ticks.start, &typical);
                for (tick, cells) in ticks.clone().zip(merged.chunks_mut(channels)) {
                    node.push(readings[tick], typical[tick]);
                    let step = Step { age: tick + 1, nodes, highest: highest[tick - ticks.start] };
                    step.merge(&node, &contract.channels, cells);
                }
            }
            let merges = contract.channels.iter().cycle();
            cells.extend(merged.iter().zip(merges).map(|(cell, channel)| cell.get(channel.1)));
        }
        let cells = Array3::from_shape_vec((rows, ticks.len(), channels), cells)
            .expect("one cell was pushed for each row, tick and channel");
        Planes { contract, cells, ticks }
    }

    /// The input when the step was `age` ticks old.
    pub fn matrix_at(&self, age: usize) -> Matrix {
        let contract = self.contract;
        let filled = age.min(contract.ticks);
        let columns = if contract.pad_ticks { contract.ticks } else { filled };
        match contract.time {
            TimeFit::Last => self.window(age, columns),
            TimeFit::Merge => self.merged(age, filled, columns),
        }
    }

    /// A causal model's input for scoring these ticks in one pass. They may run past the step's
    /// end.
    pub fn strip(&self, ticks: Range<usize>) -> Matrix {
        self.window(ticks.end, ticks.len() + self.contract.ticks - 1)
    }

    /// The `columns` ticks before `end`.
    fn window(&self, end: usize, columns: usize) -> Matrix {
        let mut matrix = self.zeros(columns);
        let known = end.saturating_sub(columns)..end.min(self.ticks.end);
        let first_column = known.start + columns - end;
        let cells = self
            .cells
            .slice(s![.., known.start - self.ticks.start..known.end - self.ticks.start, ..])
            .permuted_axes([2, 0, 1]);
        matrix
            .slice_mut(s![.., ..self.cells.dim().0, first_column..first_column + known.len()])
            .zip_mut_with(&cells, |cell, &value| *cell = zero_if_masked(value));
        matrix
    }

    /// The first `age` ticks, merged into `filled` columns.
    fn merged(&self, age: usize, filled: usize, columns: usize) -> Matrix {
        let mut matrix = self.zeros(columns);
        for (channel, &Channel(_, merge)) in self.contract.channels.iter().enumerate() {
            let merge = if merge == Merge::Suspect { Merge::Mean } else { merge };
            for row in 0..self.cells.dim().0 {
                let cells = self.cells.slice(s![row, .., channel]);
                for column in 0..filled {
                    let mut cell = Merged::EMPTY;
                    share(column, filled, age).for_each(|tick| cell.add(merge, cells[tick], 0.0));
                    matrix[[channel, row, column]] = zero_if_masked(cell.get(merge));
                }
            }
        }
        matrix
    }

    fn zeros(&self, columns: usize) -> Matrix {
        let rows = if self.contract.pad_nodes { self.contract.nodes } else { self.cells.dim().0 };
        Matrix::zeros((self.contract.channels.len(), rows, columns))
    }
}

/// The items that fall to one part, when `items` are dealt in order into `parts`.
fn share(part: usize, parts: usize, items: usize) -> Range<usize> {
    part * items / parts..(part + 1) * items / parts
}

pub(crate) fn zero_if_masked(value: f32) -> f32 {
    if value.is_nan() { 0.0 } else { value }
}

/// What a node's signals need to know of the whole step at one tick.
pub(crate) struct Step {
    pub age: usize,
    pub nodes: usize,
    pub highest: f32,
}

impl Step {
    /// Adds a node to each channel's cell.
    pub fn merge(&self, node: &Tracker, channels: &[Channel], cells: &mut [Merged]) {
        let suspicion = node.fall() as f32 - node.level();
        for (cell, &Channel(signal, merge)) in cells.iter_mut().zip(channels) {
            cell.add(merge, value(signal, node, self), suspicion);
        }
    }
}

/// NaN for a masked node.
fn value(signal: Signal, node: &Tracker, step: &Step) -> f32 {
    let rest = || node.rest.as_ref().filter(|rest| !rest.is_refuted());
    let of_rest = |value: fn(&Rest) -> f32| rest().map_or(0.0, value);
    match signal {
        Signal::Present => f32::from(node.silent_ticks == 0),
        _ if node.is_masked() => f32::NAN,
        Signal::Watts => node.watts,
        Signal::Level => node.level(),
        Signal::Peer => node.watts / node.watts.max(step.highest),
        Signal::AboveFloor => node.watts / node.floor_watts,
        Signal::Low => f32::from(node.low_ticks > 0),
        Signal::LowTicks => node.low_ticks as f32,
        Signal::IdleTicks => node.idle_ticks as f32,
        Signal::Fall => node.fall() as f32,
        Signal::Overdue => node.low_ticks as f32 / (node.longest_recovered + 1) as f32,
        Signal::Recoveries => node.recent_recoveries,
        Signal::BusyTicks => node.busy_ticks.min(SETTLED_TICKS) as f32,
        Signal::Roughness => node.roughness,
        Signal::UsualRoughness => node.usual_roughness,
        Signal::Trend => node.recent_watts / node.usual_watts,
        Signal::Age => step.age as f32,
        Signal::Nodes => step.nodes as f32,
        Signal::Size => step.nodes.min(MANY_NODES) as f32,
        Signal::Use => as_share(node.watts).abs().min(1.0),
        Signal::UnusedTicks => node.unused_ticks as f32,
        Signal::IdleKnown => f32::from(rest().is_some()),
        Signal::CoreShows => of_rest(|rest| rest.shows_one_core().into()),
        Signal::Excess => of_rest(|rest| lifted(rest.excess)),
        Signal::RestExcess => of_rest(|rest| lifted(rest.mean_excess)),
        Signal::Rise => of_rest(|rest| (rest.busy_watts / rest.idle.watts - 1.0).max(0.0)),
        Signal::AtIdleTicks => of_rest(|rest| rest.at_idle.ticks as f32),
        Signal::NearIdleTicks => of_rest(|rest| rest.near_idle.ticks as f32),
        Signal::WorkedTicks => of_rest(|rest| rest.worked_ticks.min(LONG_WORK_TICKS) as f32),
        Signal::Stopped => of_rest(|rest| rest.near_idle.ticks.min(rest.worked_ticks) as f32),
        Signal::LongestRest => of_rest(|rest| rest.longest_rest as f32),
        Signal::Raggedness => of_rest(|rest| rest.raggedness),
        Signal::MeterStep => of_rest(|rest| (rest.step_watts / rest.idle.watts).min(WIDEST_STEP)),
    }
}

/// A share above idle, made positive so that 0 can stand for an idle power that is not known.
fn lifted(excess: f32) -> f32 {
    excess.min(MOST_EXCESS) + EXCESS_AT_IDLE
}

/// A merge under way. It passes over NaN.
#[derive(Clone, Copy)]
pub(crate) struct Merged {
    value: f32,
    count: u32,
    suspicion: f32,
}

impl Merged {
    pub const EMPTY: Merged = Merged { value: f32::NAN, count: 0, suspicion: f32::NEG_INFINITY };

    fn add(&mut self, merge: Merge, value: f32, suspicion: f32) {
        if value.is_nan() {
            return;
        }
        self.value = match merge {
            _ if self.count == 0 => value,
            Merge::Min => self.value.min(value),
            Merge::Mean => self.value + value,
            Merge::Max => self.value.max(value),
            Merge::Suspect if suspicion > self.suspicion => value,
            Merge::Suspect => self.value,
        };
        self.suspicion = self.suspicion.max(suspicion);
        self.count += 1;
    }

    pub fn get(&self, merge: Merge) -> f32 {
        if merge == Merge::Mean { self.value / self.count as f32 } else { self.value }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    fn last_cell(series: &PowerSeries, signal: Signal, merge: Merge) -> f32 {
        let contract = Contract { channels: vec![Channel(signal, merge)], ..Contract::causal() };
        latest(&contract, series)[[0, 0, contract.ticks - 1]]
    }

    #[test]
    fn the_papers_matrix_pads_a_small_step_with_zeros() {
        let series = PowerSeries::of_runs(&[&[(200.0, 3)], &[(100.0, 2), (50.0, 1)]]);
        let matrix = latest(&Contract::paper(), &series);
        assert_eq!(matrix.dim(), (1, 512, 120));
        assert_eq!(matrix.slice(s![0, 1, ..4]).to_vec(), [100.0, 100.0, 50.0, 0.0]);
        assert_eq!(matrix.sum(), 850.0);
        let unpadded = Contract { pad_nodes: false, pad_ticks: false, ..Contract::paper() };
        assert_eq!(latest(&unpadded, &series), matrix.slice(s![.., ..2, ..3]));
    }

    #[test]
    fn the_papers_matrix_averages_a_large_step_down() {
        let mut nodes: Vec<&[_]> = vec![&[(200.0, 240)]; 1024];
        nodes[1023] = &[(200.0, 239), (40.0, 1)];
        let matrix = latest(&Contract::paper(), &PowerSeries::of_runs(&nodes));
        assert_eq!((matrix[[0, 511, 119]], matrix[[0, 511, 118]]), (160.0, 200.0));
    }

    #[test]
    fn one_idle_node_in_2000_shows_in_the_last_minutes_of_two_days() {
        let mut nodes: Vec<&[_]> = vec![&[(200.0, 2880)]; 2000];
        nodes[777] = &[(200.0, 2870), (50.0, 10)];
        let series = PowerSeries::of_runs(&nodes);
        assert_eq!(last_cell(&series, Signal::Level, Merge::Min), 0.25);
        assert_eq!(last_cell(&series, Signal::LowTicks, Merge::Max), 10.0);
    }

    #[test]
    fn the_suspect_is_the_node_that_worked_and_stopped_not_one_that_dips_or_hardly_worked() {
        let series = PowerSeries::of_runs(&[
            &[(200.0, 29), (20.0, 1)],
            &[(200.0, 22), (50.0, 8)],
            &[(200.0, 2), (40.0, 28)],
        ]);
        assert_eq!(last_cell(&series, Signal::Level, Merge::Suspect), 0.25);
        assert_eq!(last_cell(&series, Signal::LowTicks, Merge::Suspect), 8.0);
    }

    #[test]
    fn one_busy_core_in_128_is_told_from_none() {
        let unused = |watts| {
            let series = PowerSeries::of_runs(&[&[(200.0, 10), (watts, 30)]]);
            last_cell(&series, Signal::UnusedTicks, Merge::Min)
        };
        assert_eq!([50.0, 50.0 + 150.0 / 128.0, 20.0].map(unused), [30.0, 0.0, 0.0]);
    }

    #[test]
    fn a_silent_node_is_left_out_and_never_read_as_idle() {
        let series = PowerSeries::of_runs(&[&[(200.0, 20)], &[(200.0, 10), (50.0, 2), (0.0, 8)]]);
        assert_eq!(last_cell(&series, Signal::Level, Merge::Min), 1.0);
        assert_eq!(last_cell(&series, Signal::Present, Merge::Mean), 0.5);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 32, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn a_replayed_matrix_knows_nothing_later_than_its_tick(
            rows in vec(vec(-60.0f32..300.0, 40), 1..6),
            age in 1usize..=40,
        ) {
            let series = PowerSeries::from_rows(rows.into_iter().map(|row| (String::new(), row)))
                .with_idle(|_| Some(crate::IdlePower::stated(100.0)));
            let causal = Contract::causal();
            let merging = Contract { nodes: 2, time: TimeFit::Merge, ..causal.clone() };
            for contract in [&causal, &merging] {
                let live = latest(contract, &series.prefix(age));
                prop_assert_eq!(Planes::new(contract, &series).matrix_at(age), live);
            }
            let strip = Planes::new(&causal, &series).strip(0..48);
            let window = strip.slice(s![.., .., age - 1..age - 1 + causal.ticks]);
            prop_assert_eq!(window, latest(&causal, &series.prefix(age)));
        }
    }
}
