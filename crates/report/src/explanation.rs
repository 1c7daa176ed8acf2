//! One decision in full, for the owner of its job.

use itertools::Itertools;
use scull_cluster::{Outcome, Verdict, number, printable};
use scull_engine::{Action, Decision, Moment, Scope, notice};
use scull_series::SeriesKind;

use crate::layout::{Columns, date_and_time};

const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const MOST_NODES_PLOTTED: usize = 12;
/// A node under this share of the highest reading is marked.
const SUSPECT_BELOW: f32 = 0.6;

/// The verdict, the threshold, the model and the evidence.
pub fn explain(decision: &Decision) -> String {
    let ends_job = decision.step.is_some() && decision.stopped() && decision.scope == Scope::Job;
    let with_its_job = if ends_job { ", and with it the whole job" } else { "" };
    let mut lines = vec![
        format!(
            "{}: scull {} {} ({:?}){with_its_job}.",
            date_and_time(decision.outcome_at),
            notice::outcome(decision),
            notice::subject(decision),
            decision.name
        ),
        format!("  Judged:    {}, by {}", decision.moment.when(), judge(decision)),
        match decision.p_failed.filter(|_| decision.lasted_s.is_none()) {
            Some(p_failed) => {
                format!("  Verdict:   {}", notice::likelihood(p_failed, decision.is_uncalibrated))
            }
            None => format!("  Verdict:   {}", notice::strength(decision)),
        },
    ];
    let has_limit = decision.threshold.is_some() || decision.stop_after().is_some();
    let limit = has_limit.then(|| notice::threshold(decision));
    lines.extend(limit.map(|it| format!("  Threshold: {it}, for level {}", decision.level)));
    let only_warned =
        || (decision.verdict != Verdict::Stop).then(|| notice::why_only_warned(decision));
    lines.extend(
        notice::why_held(decision).or_else(only_warned).map(|why| format!("  Not stopped: {why}")),
    );
    lines.extend(decision.called_off.iter().map(|why| format!("  Called off: {why}")));
    lines.push("  Because:".to_owned());
    lines.extend(decision.reason.split("; ").map(|reason| format!("    {reason}")));
    lines.extend(decision.excluded.iter().map(|node| format!("  Requeued without {node}.")));
    lines.extend(decision.progress.iter().flat_map(|it| it.answer.stack_lines()));
    let mut text: String = lines.iter().map(|line| printable(line) + "\n").collect();
    if decision.moment == Moment::Tick && !decision.is_timed() {
        text += &format!("\n{}", plot(&decision.inputs, decision.series));
    }
    text
}

fn judge(decision: &Decision) -> String {
    match decision.lasted_s {
        _ if decision.progress.is_some() => "the probe, which watches for progress".to_owned(),
        Some(_) => format!("the rule {}", decision.model),
        None if decision.is_uncalibrated => {
            format!(
                "the model {}, whose scores are no chances: it was not fitted to this site's jobs",
                decision.model
            )
        }
        None => format!("the model {}", decision.model),
    }
}

/// Where a job stands when it is explained.
#[derive(Debug, Clone, Copy, Default)]
pub struct Since {
    /// Whether it still runs.
    pub is_running: bool,
    /// Whether its owner has kept it, or has chosen a level that stops nothing.
    pub is_left_alone: bool,
    /// Whether scull has been told that it was wrong.
    pub is_called_wrong: bool,
    /// Whether it was requeued because a failure of its node was predicted.
    pub was_moved: bool,
}

/// What its owner can do after the latest decision on a job.
pub fn next_step(decision: Option<&Decision>, id: &str, since: Since) -> String {
    let wrong = match since.is_called_wrong {
        true => "For 30 days from its label, scull stops none of your jobs of this name.".into(),
        false => format!(
            "If scull was wrong, `scull label {id} wrong` keeps it from stopping your jobs of this name for 30 days."
        ),
    };
    let cancel = format!("If it is of no more use, `scancel {id}` frees its nodes.");
    let choose = format!("If the job is fine, `scull keep {id}` has it left alone. {cancel}");
    let fix = if since.is_called_wrong {
        ""
    } else {
        "Look in the job's output for the cause, and fix it. "
    };
    let step = match decision {
        None if since.was_moved => {
            "Nothing: it was requeued away from a node that may fail, and starts again by itself."
                .to_owned()
        }
        None => "Nothing: scull has neither warned nor stopped it.".to_owned(),
        Some(it) if it.stopped() => match (it.scope, it.action) {
            (Scope::Job, Action::Hold) => {
                format!("{fix}`scontrol release {id}` starts it again. {wrong}")
            }
            (Scope::Job, Action::Requeue) => {
                format!("It was requeued, and starts again by itself. {wrong}")
            }
            _ => format!("{fix}Submit the job again. {wrong}"),
        },
        Some(it) if !since.is_running && it.outcome == Outcome::Shadow => {
            "Nothing: scull was only watching, and did not touch the job.".to_owned()
        }
        Some(it) if it.outcome == Outcome::Shadow => {
            format!("Check the job's output. scull is only watching, and won't touch it. {cancel}")
        }
        Some(_) if since.is_running && (since.is_left_alone || since.is_called_wrong) => {
            format!("Nothing: scull won't stop it. {cancel}")
        }
        Some(it) if it.outcome == Outcome::Grace => {
            format!("It will be stopped unless it recovers. {choose}")
        }
        Some(_) if since.is_running => format!("Check the job's output. {choose}"),
        Some(_) => format!("Nothing: scull did not stop it. {wrong}"),
    };
    format!("What to do next: {step}")
}

/// A row of bars for each node, on one scale from 0, the quietest first.
fn plot(nodes: &[(String, Vec<Option<f32>>)], kind: SeriesKind) -> String {
    let values = |row: &[Option<f32>]| row.iter().map(|it| Some(kind.value((*it)?))).collect_vec();
    let rows = nodes.iter().map(|(node, row)| (node, values(row))).collect_vec();
    let all = rows.iter().flat_map(|(_, row)| row).flatten().copied();
    let highest = all.fold(f32::MIN_POSITIVE, f32::max);
    let bar = |value: &Option<f32>| {
        value.map_or('·', |value| BARS[((value / highest * 8.0) as usize).min(7)])
    };
    let latest = |row: &[Option<f32>]| row.iter().rev().find_map(|value| *value);
    let is_suspect = |row: &[_]| latest(row).is_some_and(|it| it < SUSPECT_BELOW * highest);
    Columns::of(rows.iter().take(MOST_NODES_PLOTTED))
        .with("Node", |(node, _)| node)
        .with("From its start until then (· is a gap)", |(_, row)| row.iter().map(bar).join(""))
        .with(&format!(">Latest {}", kind.name()), |(_, row)| {
            latest(row).map_or(String::new(), |it| number(it.round().into()) + kind.unit())
        })
        .with("", |(_, row)| if is_suspect(row) { "◀ suspect" } else { "" })
        .text()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_node_that_fell_is_marked_and_a_gap_is_not_drawn_as_idle() {
        let nodes =
            [("n3", [Some(200.0), Some(50.0), None]), ("n1", [Some(200.0), None, Some(190.0)])];
        let plot =
            plot(&nodes.map(|(node, watts)| (node.to_owned(), watts.to_vec())), SeriesKind::Watts);
        let rows: Vec<Vec<_>> =
            plot.lines().skip(1).map(|line| line.split_whitespace().collect()).collect();
        assert_eq!(
            rows,
            [vec!["n3", "█▃·", "50", "W", "◀", "suspect"], vec!["n1", "█·█", "190", "W"]]
        );
        let of_cpus =
            super::plot(&[("n1".into(), vec![Some(200.0), Some(53.0)])], SeriesKind::CpuUse);
        assert!(
            of_cpus.contains("CPU use") && of_cpus.contains("█▁") && of_cpus.contains(" 2% "),
            "{of_cpus}"
        );
    }
}
