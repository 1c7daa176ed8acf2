//! One step's readings.

use super::{IdlePower, SeriesKind, is_quiet};

/// A node's latest reading must be within this many ticks to show that it is quiet.
const RECENT_TICKS: usize = 2;

/// One step's readings, nodes × ticks, on the model's scale: watts, unless its kind says otherwise.
/// A gap is NaN.
#[derive(Debug, Clone, Default)]
pub struct PowerSeries {
    nodes: Vec<String>,
    rows: Vec<Vec<f32>>,
    ticks: usize,
    kind: SeriesKind,
    /// For each node; empty if it is known for none.
    idle: Vec<Option<IdlePower>>,
}

impl PowerSeries {
    /// A series of these nodes with no ticks yet.
    pub fn new(nodes: Vec<String>) -> PowerSeries {
        PowerSeries {
            rows: vec![Vec::new(); nodes.len()],
            nodes,
            ticks: 0,
            kind: SeriesKind::Watts,
            idle: Vec::new(),
        }
    }

    /// A series from each node's name and readings. Rows that end early are filled with gaps.
    pub fn from_rows(rows: impl IntoIterator<Item = (String, Vec<f32>)>) -> PowerSeries {
        let (nodes, mut rows): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        let ticks = rows.iter().map(Vec::len).max().unwrap_or(0);
        for row in &mut rows {
            row.iter_mut().for_each(|watts| *watts = reading(*watts));
            row.resize(ticks, f32::NAN);
        }
        PowerSeries { nodes, rows, ticks, kind: SeriesKind::Watts, idle: Vec::new() }
    }

    /// The same readings, of another kind.
    pub fn of_kind(self, kind: SeriesKind) -> PowerSeries {
        PowerSeries { kind, ..self }
    }

    /// The same readings, with each node's idle power where `of_node` knows it. Only watts have one.
    pub fn with_idle(self, of_node: impl FnMut(&String) -> Option<IdlePower>) -> PowerSeries {
        let mut idle: Vec<_> = self.nodes.iter().map(of_node).collect();
        if self.kind.is_share() || idle.iter().all(Option::is_none) {
            idle = Vec::new();
        }
        PowerSeries { idle, ..self }
    }

    /// The idle power of one node, as it was known when the step started.
    pub fn idle(&self, node: usize) -> Option<IdlePower> {
        self.idle.get(node).copied().flatten()
    }

    /// Whether the idle power of any node is known.
    pub fn knows_idle(&self) -> bool {
        !self.idle.is_empty()
    }

    /// What it measures.
    pub fn kind(&self) -> SeriesKind {
        self.kind
    }

    /// Whether a detector's score could count when the step was `age` ticks old. Work holds a share
    /// of full load as flat as a deadlock does, so its shape proves nothing unless a node is quiet.
    pub fn supports_finding(&self, age: usize) -> bool {
        !self.kind.is_share() || self.rows().any(|row| is_quiet_now(&row[..age]))
    }

    /// Adds a tick: one reading for each node, in order. NaN, 0, a negative reading and a missing
    /// one are gaps.
    pub fn push_tick(&mut self, watts: impl IntoIterator<Item = f32>) {
        let mut watts = watts.into_iter();
        for row in &mut self.rows {
            // These rows are most of the agent's memory, and doubling would waste a third of it.
            if row.len() == row.capacity() {
                row.reserve_exact(row.len() / 8 + 16);
            }
            row.push(watts.next().map_or(f32::NAN, reading));
        }
        self.ticks += 1;
    }

    /// How many ticks it holds.
    pub fn ticks(&self) -> usize {
        self.ticks
    }

    /// The names of its nodes.
    pub fn nodes(&self) -> &[String] {
        &self.nodes
    }

    /// The readings of one node, oldest first.
    pub fn row(&self, node: usize) -> &[f32] {
        &self.rows[node]
    }

    /// The readings of each node.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[f32]> {
        self.rows.iter().map(Vec::as_slice)
    }

    /// The series as it stood after `ticks` ticks.
    pub fn prefix(&self, ticks: usize) -> PowerSeries {
        let ticks = ticks.min(self.ticks);
        let rows = self.rows().map(|row| row[..ticks].to_vec()).collect();
        PowerSeries {
            nodes: self.nodes.clone(),
            rows,
            ticks,
            kind: self.kind,
            idle: self.idle.clone(),
        }
    }

    /// The highest reading of any node at each of these ticks; NaN where all are gaps.
    pub(crate) fn highest(&self, ticks: std::ops::Range<usize>) -> Vec<f32> {
        let mut highest = vec![f32::NAN; ticks.len()];
        for row in self.rows() {
            for (highest, watts) in highest.iter_mut().zip(&row[ticks.clone()]) {
                *highest = highest.max(*watts);
            }
        }
        highest
    }

    /// The lower median of the nodes' readings at a tick; NaN where all are gaps.
    pub(crate) fn median_at(&self, tick: usize) -> f32 {
        if let [only] = &self.rows[..] {
            return only[tick];
        }
        let mut readings = Vec::with_capacity(self.rows.len());
        readings.extend(self.rows().map(|row| row[tick]).filter(|watts| !watts.is_nan()));
        let Some(last) = readings.len().checked_sub(1) else { return f32::NAN };
        *readings.select_nth_unstable_by(last / 2, f32::total_cmp).1
    }
}

pub(crate) fn is_quiet_now(row: &[f32]) -> bool {
    row.iter().rev().take(RECENT_TICKS).find(|it| !it.is_nan()).is_some_and(|&it| is_quiet(it))
}

fn reading(watts: f32) -> f32 {
    if watts.is_normal() && watts > 0.0 { watts } else { f32::NAN }
}

#[cfg(test)]
impl PowerSeries {
    /// Nodes `n1`, `n2`, …, each given as runs of (watts, ticks).
    pub(crate) fn of_runs(nodes: &[&[(f32, usize)]]) -> PowerSeries {
        PowerSeries::from_rows(nodes.iter().zip(1..).map(|(runs, number)| {
            let row = runs.iter().flat_map(|&(watts, ticks)| std::iter::repeat_n(watts, ticks));
            (format!("n{number}"), row.collect())
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_is_not_a_positive_number_is_a_gap() {
        let mut series = PowerSeries::new(vec![String::new(); 6]);
        series.push_tick([120.0, 0.0, -3.0, f32::NAN, f32::INFINITY]);
        let gaps: Vec<_> = series.rows().map(|row| row[0].is_nan()).collect();
        assert_eq!(gaps, [false, true, true, true, true, true]);
    }
}
