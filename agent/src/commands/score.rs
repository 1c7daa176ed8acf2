//! `scull score`: one step's power, minute by minute.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::Result;
use scull_cluster::{Level, NOTIFY_ABOVE, Thresholds, Verdict, printable};
use scull_input::DateOrder;
use scull_series::{Judgement, PowerSeries, describe};
use scull_telemetry::power_file;
use serde::Serialize;

use crate::{context::Context, detectors};

const MINUTE_S: u32 = 60;

#[derive(clap::Args)]
pub struct Args {
    /// The step's readings, as a table of time, node and watts, or a ClusterCockpit job folder
    file: PathBuf,
    /// Which of an archived job's series to read [default: its power]
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
    /// How to read 01/02/2026, where no other date in the file settles it
    #[arg(long, value_name = "dmy|mdy")]
    date_order: Option<DateOrder>,
    /// An ONNX model to use instead of the one in force
    #[arg(long, value_name = "FILE")]
    model: Option<PathBuf>,
}

/// Minutes count from 0 at the file's first reading, and index `p_failed`.
#[derive(Serialize)]
struct Scores<'a> {
    model: &'a str,
    trained_on_simulated_power: bool,
    nodes: usize,
    thresholds: Thresholds,
    warn_minute: Option<usize>,
    stop_minute: BTreeMap<Level, Option<usize>>,
    p_failed: Vec<Option<f32>>,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let series =
        power_file::read(&args.file, MINUTE_S, args.metric.as_deref(), args.date_order)?.series;
    let mut all =
        detectors::of_site_or(args.model.as_deref(), &context.config, &context.state_dir)?;
    let model = all.remove(0).detector;
    let (judgements, thresholds) = (model.judge_every_tick(&series)?, model.thresholds());
    let scored = || judgements.iter().map(Judgement::probabilities);
    let first_stop = |level| {
        let is_it = |score| thresholds.verdict(level, score) == Verdict::Stop;
        judgements.iter().position(|it| it.stop_score().is_some_and(is_it))
    };
    let scores = Scores {
        model: model.name(),
        trained_on_simulated_power: model.is_simulated(),
        nodes: series.nodes().len(),
        thresholds,
        warn_minute: scored().position(|it| it.is_some_and(|it| it.stop_score() > NOTIFY_ABOVE)),
        stop_minute: Level::STOPPING.map(|level| (level, first_stop(level))).into(),
        p_failed: scored().map(|p| Some(p?.failed)).collect(),
    };
    context.print(&scores, |scores| {
        let mut lines = vec![format!("Model {}.", detectors::title(&*model))];
        lines.push(overview(scores, judgements.last()));
        lines.extend(verdicts(scores, &series));
        lines.join("\n")
    })
}

fn overview(scores: &Scores, last: Option<&Judgement>) -> String {
    let scored = || scores.p_failed.iter().zip(0..).filter_map(|(p, minute)| Some(((*p)?, minute)));
    let (minutes, nodes) = (scores.p_failed.len(), scores.nodes);
    let size = format!("Nodes: {nodes}. Minutes scored: {} of {minutes}.", scored().count());
    match (scored().max_by(|a, b| a.0.total_cmp(&b.0)), last) {
        (Some(_), Some(Judgement::Lasted { .. })) => size + "\n",
        (Some((p, minute)), _) => {
            format!("{size} Highest chance of failing: {p:.3}, at minute {minute}.\n")
        }
        (None, Some(Judgement::NoEvidence(reason))) => format!("{size} No evidence: {reason}.\n"),
        (None, _) => size,
    }
}

fn verdicts(scores: &Scores, series: &PowerSeries) -> Vec<String> {
    let at = |minute: usize| {
        let words = describe(&series.prefix(minute + 1), MINUTE_S.into());
        format!("at minute {minute}: {}", printable(&words))
    };
    let warning = scores.warn_minute.map_or("never warns".into(), |m| format!("warns {}", at(m)));
    let stops = scores.stop_minute.iter().map(|(&level, minute)| {
        match (scores.thresholds.of(level), minute) {
            (None, _) => format!("{level:<10}  only notifies: this model has no threshold for it"),
            (Some(_), None) => format!("{level:<10}  never stops it"),
            (Some(_), Some(minute)) => format!("{level:<10}  stops it {}", at(*minute)),
        }
    });
    [format!("{:<10}  {warning}", Level::Notify)].into_iter().chain(stops).collect()
}
