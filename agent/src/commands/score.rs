//! `scull score`: one step's power, minute by minute.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use anyhow::{Result, ensure};
use scull_cluster::{Level, NOTIFY_ABOVE, Thresholds, Verdict, printable};
use scull_input::DateOrder;
use scull_series::{Class, IdlePower, Judgement, PowerSeries, describe};
use scull_telemetry::power_file;
use serde::Serialize;

use crate::{config::Config, context::Context, detectors};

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
    /// What each of these nodes draws when it holds no job
    #[arg(long, value_name = "WATTS", value_parser = parse_watts)]
    idle_watts: Option<f32>,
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
    ensure!(
        args.idle_watts.is_none() || !series.kind().is_share(),
        "--idle-watts is for power, and {} holds {}",
        args.file.display(),
        series.kind().name()
    );
    let series = series.with_idle(|_| args.idle_watts.map(IdlePower::stated));
    // The file has a reading for each minute, whatever the agent's tick.
    let config = Config { tick: Duration::from_secs(MINUTE_S.into()), ..context.config.clone() };
    let all = detectors::of_site_or(args.model.as_deref(), &config, &context.state_dir)?;
    let judged: Vec<_> = all
        .iter()
        .map(|site| Ok((site.scorer.judge_every_tick(&series)?, site.scorer.thresholds())))
        .collect::<Result<_>>()?;
    let (model, (judgements, thresholds)) = (&all[0].scorer, &judged[0]);
    let is_rule =
        Level::STOPPING.iter().any(|&level| model.ticks_allowed(level, &series).is_some());
    let first = |is_it: &dyn Fn(f32, &Thresholds) -> bool| {
        let of_scorer = |(judgements, thresholds): &(Vec<Judgement>, Thresholds)| {
            judgements.iter().position(|judgement| {
                judgement.stop_score().is_some_and(|score| is_it(score, thresholds))
            })
        };
        judged.iter().filter_map(of_scorer).min()
    };
    let first_stop =
        |level| first(&|score, thresholds| thresholds.verdict(level, score) == Verdict::Stop);
    let scores = Scores {
        model: model.name(),
        trained_on_simulated_power: model.is_simulated(),
        nodes: series.nodes().len(),
        thresholds: if is_rule { Thresholds::default() } else { *thresholds },
        warn_minute: judged
            .iter()
            .filter_map(|(judgements, _)| judgements.iter().position(warns))
            .min(),
        stop_minute: Level::STOPPING.map(|level| (level, first_stop(level))).into(),
        p_failed: judgements
            .iter()
            .map(|judgement| Some(judgement.probabilities()?.failed))
            .collect(),
    };
    context.print(&scores, |scores| {
        let titles: Vec<_> = all.iter().map(|site| detectors::title(&*site.scorer)).collect();
        let mut lines = vec![format!("Model {}.", titles.join(" beside "))];
        lines.extend(doubt_of_idle(args.idle_watts, &series).map(str::to_owned));
        lines.push(overview(scores, judgements));
        let can_stop = |level| judged.iter().any(|(_, thresholds)| thresholds.of(level).is_some());
        lines.extend(verdicts(scores, &series, can_stop));
        lines.join("\n")
    })
}

/// What the reader should know if the idle power is missing, or fits none of the readings.
fn doubt_of_idle(idle_watts: Option<f32>, series: &PowerSeries) -> Option<&'static str> {
    let readings = || series.rows().flatten().copied();
    let (lowest, highest) = (readings().reduce(f32::min)?, readings().reduce(f32::max)?);
    match idle_watts {
        _ if series.kind().is_share() => None,
        None => {
            Some("Without --idle-watts, a hang on one node can seldom be told from light work.")
        }
        Some(watts) if watts > 1.2 * highest || watts < 0.05 * lowest => Some(
            "--idle-watts is far from every reading, so it is of no use. Is it one node's, in watts?",
        ),
        Some(_) => None,
    }
}

fn parse_watts(text: &str) -> Result<f32, &'static str> {
    let watts = text.parse().ok().filter(|watts: &f32| watts.is_normal() && *watts > 0.0);
    watts.ok_or("it must be a number of watts above 0")
}

/// A model warns of a failure that is likelier than not, and a rule once it is too long for any level.
fn warns(judgement: &Judgement) -> bool {
    judgement.classified().is_some_and(|(class, score)| {
        class == Class::Failed && (score > NOTIFY_ABOVE || judgement.lasted_ticks().is_some())
    })
}

fn overview(scores: &Scores, judgements: &[Judgement]) -> String {
    let scored = || scores.p_failed.iter().zip(0..).filter_map(|(p, minute)| Some(((*p)?, minute)));
    let (minutes, nodes) = (scores.p_failed.len(), scores.nodes);
    let judged = judgements.iter().filter(|judgement| judgement.stop_score().is_some()).count();
    let size = format!("Nodes: {nodes}. Minutes scored: {judged} of {minutes}.");
    match (scored().max_by(|a, b| a.0.total_cmp(&b.0)), judgements.last()) {
        (_, Some(Judgement::Lasted { .. })) => size + "\n",
        (Some((p, minute)), _) => {
            format!("{size} Highest score: {p:.3}, at minute {minute}.\n")
        }
        (None, Some(Judgement::NoEvidence(reason))) => format!("{size} No evidence: {reason}.\n"),
        (None, _) => size,
    }
}

fn verdicts(
    scores: &Scores,
    series: &PowerSeries,
    can_stop: impl Fn(Level) -> bool,
) -> Vec<String> {
    let at = |minute: usize| {
        let words = describe(&series.prefix(minute + 1), MINUTE_S.into());
        format!("at minute {minute}: {}", printable(&words))
    };
    let warning = scores.warn_minute.map_or("never warns".into(), |m| format!("warns {}", at(m)));
    let stops = scores.stop_minute.iter().map(|(&level, minute)| match (can_stop(level), minute) {
        (false, _) => format!("{level:<10}  only notifies: this model has no threshold for it"),
        (true, None) => format!("{level:<10}  never stops it"),
        (true, Some(minute)) => format!("{level:<10}  stops it {}", at(*minute)),
    });
    [format!("{:<10}  {warning}", Level::Notify)].into_iter().chain(stops).collect()
}
