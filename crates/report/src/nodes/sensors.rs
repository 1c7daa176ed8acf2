//! Sensor outliers, and the statistics behind them.

use std::collections::HashSet;

use itertools::Itertools;
use scull_cluster::{count, percent, printable};
use scull_nodes::sensors::{Adequacy, Findings, Model, Norm, Outlier, Snapshot, digits};
use serde::Serialize;

use super::{MOST_ROWS, some_of};
use crate::Columns;

/// What `scull nodes sensors` prints.
#[derive(Serialize)]
pub struct Monitored<'a> {
    nodes: usize,
    kinds: usize,
    threshold: f64,
    #[serde(flatten)]
    findings: Findings,
    sensors: Vec<KindsNorm<'a>>,
}

#[derive(Serialize)]
struct KindsNorm<'a> {
    kind: &'a str,
    #[serde(flatten)]
    norm: &'a Norm,
    /// Of the relation, in the other quantity itself, the constant first.
    polynomial: Option<Vec<f64>>,
}

impl<'a> Monitored<'a> {
    /// The readings that lie more than `threshold` σ from a model.
    pub fn of(model: &'a Model, snapshot: &Snapshot, threshold: f64) -> Monitored<'a> {
        let norms = model.kinds.iter().flat_map(|kind| {
            kind.norms.iter().map(|norm| {
                let polynomial = norm.relation.as_ref().map(|it| it.plain_coefficients());
                KindsNorm { kind: &kind.name, norm, polynomial }
            })
        });
        Monitored {
            nodes: snapshot.node_names().len(),
            kinds: model.kinds.len(),
            threshold,
            findings: model.monitor(snapshot, threshold),
            sensors: norms.collect(),
        }
    }

    /// The most urgent reading of each of the worst nodes, unless `all` are asked for.
    pub fn text(&self, all: bool, with_norms: bool) -> String {
        let outliers = &self.findings.outliers;
        let mut seen = HashSet::new();
        let mut shown: Vec<_> = outliers.iter().filter(|it| seen.insert(&it.node) || all).collect();
        shown.truncate(if all { usize::MAX } else { MOST_ROWS });
        let mut parts = vec![format!(
            "{} of {}. {} on {} beyond {}σ or in alarm.\n",
            count(self.nodes as u64, "node"),
            count(self.kinds as u64, "kind"),
            count(outliers.len() as u64, "reading"),
            count(seen.len() as u64, "node"),
            self.threshold,
        )];
        if !shown.is_empty() {
            let more = outliers.len() - shown.len();
            let more =
                if more > 0 { format!("--all lists the other {more}.\n") } else { String::new() };
            parts.push(outlier_table(shown) + &more);
        }
        parts.extend(with_norms.then(|| self.norms()));
        parts.push(self.unjudged());
        parts.join("\n")
    }

    fn norms(&self) -> String {
        Columns::of(&self.sensors)
            .with("Kind", |it| it.kind)
            .with("Sensor", |it| &it.norm.sensor)
            .with(">Nodes", |it| it.norm.moments.count)
            .with(">Mean", |it| format!("{:.4}", it.norm.moments.mean))
            .with(">Deviation", |it| format!("{:.4}", it.norm.moments.deviation))
            .with(">Skewness", |it| format!("{:.2}", it.norm.moments.skewness))
            .with(">Excess kurtosis", |it| format!("{:.1}", it.norm.moments.kurtosis))
            .with("Relation", |it| formula(it).unwrap_or_default())
            .text()
    }

    fn unjudged(&self) -> String {
        let Findings { crowds, missing, silent, peerless, .. } = &self.findings;
        let mut text: String = (crowds.iter().take(MOST_ROWS))
            .map(|it| {
                let (nodes, side) = (it.nodes.len(), if it.is_high { "high" } else { "low" });
                let (sensor, some) = (printable(&it.sensor), some_of(&it.nodes));
                format!("{nodes} nodes of one kind read {side} together on {sensor}, so none is blamed: {some}\n")
            })
            .collect();
        let lacking: Vec<_> = missing.keys().cloned().collect();
        for (what, nodes) in [
            ("Missing all readings", silent),
            ("Missing some readings", &lacking),
            ("Too few of their kind to compare", peerless),
        ] {
            let line =
                || format!("{what}: {}, {}\n", count(nodes.len() as u64, "node"), some_of(nodes));
            text.extend((!nodes.is_empty()).then(line));
        }
        text
    }
}

fn formula(it: &KindsNorm<'_>) -> Option<String> {
    let (relation, polynomial) = (it.norm.relation.as_ref()?, it.polynomial.as_ref()?);
    let term = |(power, &factor)| match power {
        0 => digits(factor),
        1 => format!("{} x", digits(factor)),
        _ => format!("{} x^{power}", digits(factor)),
    };
    let sum = polynomial.iter().enumerate().map(term).join(" + ").replace("+ -", "- ");
    let (noise, against, r) = (digits(relation.noise), &relation.against, relation.correlation);
    Some(format!("{sum} ± {noise}, x = {against} (r = {r:.2})"))
}

fn outlier_table(outliers: Vec<&Outlier>) -> String {
    let notes = |it: &&Outlier| {
        let given = it.given.iter().map(|(other, value)| format!("at {other} {}", digits(*value)));
        let probability = it.probability.map(|probability| format!("p = {probability:.1e}"));
        let alarm = it.alarm.then(|| "its BMC raises an alarm".to_owned());
        given.chain(probability).chain(alarm).join("; ")
    };
    Columns::of(outliers)
        .with("Node", |it| &it.node)
        .with("Sensor", |it| &it.sensor)
        .with(">Reads", |it| format!("{} {}", digits(it.value), it.unit).trim_end().to_owned())
        .with(">Expected", |it| it.expected.map_or("-".to_owned(), digits))
        .with(">σ", |it| it.expected.map_or("-".to_owned(), |_| format!("{:+.1}", it.sigma)))
        .with("", notes)
        .text()
}

/// What `scull nodes sensors --validate` prints.
#[derive(Serialize)]
pub struct Validated {
    fits: bool,
    sensors: Vec<Adequacy>,
}

impl Validated {
    /// A model that has nothing to say about the readings doesn't fit them.
    pub fn of(sensors: Vec<Adequacy>) -> Validated {
        Validated { fits: !sensors.is_empty() && sensors.iter().all(|it| it.fits), sensors }
    }

    /// The norms that don't fit, or `all`.
    pub fn text(&self, all: bool) -> String {
        if self.sensors.is_empty() {
            return "The model knows none of these nodes' kinds of hardware.".to_owned();
        }
        let columns = Columns::of(self.sensors.iter().filter(|it| all || !it.fits))
            .with("Kind", |it| &it.kind)
            .with("Sensor", |it| &it.sensor)
            .with(">Readings", |it| it.readings)
            .with(">Median σ", |it| format!("{:+.1}", it.shift))
            .with(">Within 3σ", |it| percent(it.share_within_3_sigma))
            .with("Fits", |it| if it.fits { "yes" } else { "no" });
        let table = if self.fits && !all { String::new() } else { columns.text() };
        let fitting = self.sensors.iter().filter(|it| it.fits).count();
        let norms = count(self.sensors.len() as u64, "norm");
        format!("The model fits {fitting} of its {norms} on these readings.\n\n{table}")
    }
}
