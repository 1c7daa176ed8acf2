//! Checkpoint plans, their replays, and what the agent's signals kept.

use std::collections::BTreeMap;

use itertools::Itertools;
use scull_checkpoint::{Intervention, Kept, Method, Plan, Spending, Written, replay::Replay};
use scull_cluster::{Unit, count, number, printable, span};
use serde::Serialize;

use crate::layout::{Columns, date, date_and_time};

/// A plan, with its lazy intervals and what each method is expected to waste.
#[derive(Serialize)]
pub struct Planned {
    #[serde(flatten)]
    plan: Plan,
    lazy_s: Vec<f64>,
    lazy_uncapped_s: Vec<f64>,
    expected: BTreeMap<Method, Spending>,
}

impl Planned {
    /// With so many of the lazy intervals.
    pub fn of(plan: Plan, intervals: usize) -> Planned {
        let first = |method| plan.intervals(method).take(intervals).map(|it| it.0).collect();
        Planned {
            plan,
            lazy_s: first(Method::Lazy),
            lazy_uncapped_s: first(Method::LazyUncapped),
            expected: Method::ALL.map(|it| (it, plan.expected(it))).into(),
        }
    }

    /// For a terminal.
    pub fn text(&self) -> String {
        let table = methods(&self.plan, &self.expected)
            .with(">Writing", |method| share(self.expected[method].writing))
            .text();
        let lazy = self.lazy_s.iter().map(|&it| span(it)).join(", ");
        let premises = premises(&self.plan);
        format!("{premises}\n\n{table}\nLazy intervals, from each start or restart: {lazy}.")
    }
}

fn methods(plan: &Plan, expected: &BTreeMap<Method, Spending>) -> Columns<'static, Method> {
    Columns::of(Method::ALL)
        .with("Method", |method| method.name())
        .with("Work between checkpoints", |&method| interval(plan, method))
        .with(">Expected waste", |method| share(expected[method].waste))
}

fn premises(Plan { law, costs, .. }: &Plan) -> String {
    format!(
        "The job meets a failure every {} (Weibull shape {}). A checkpoint takes {}, and a restart {}.\n\
         Waste is the share of its time that goes on checkpoints, restarts and lost work; writing, on checkpoints alone.",
        span(law.mtbf_s),
        number(law.shape),
        span(costs.cost_s),
        span(costs.restart_s)
    )
}

fn interval(plan: &Plan, method: Method) -> String {
    let first = span(plan.interval_s(method, 0.0));
    match method {
        Method::Lazy if plan.law.shape < 1.0 => {
            format!("{first}, growing to {}", span(plan.lazy_cap_s))
        }
        Method::LazyUncapped if plan.law.shape < 1.0 => format!("{first}, growing"),
        _ => first,
    }
}

/// The methods lie close, so this has more digits than other shares.
fn share(waste: f64) -> String {
    format!("{:.2}%", 100.0 * waste)
}

/// A replay for a terminal.
pub fn replayed(replay: &Replay) -> String {
    let table = methods(&replay.plan, &replay.expected)
        .with(">Waste", |method| share(replay.found[method].waste))
        .with(">Writing", |method| share(replay.found[method].writing))
        .text();
    format!(
        "Planned from the first half of the record, and run through its {} from {} to {}, as {}.\n{}\n\n{table}",
        count(replay.failures as u64, "failure"),
        date(replay.tested[0]),
        date(replay.tested[1]),
        count(replay.jobs as u64, "endless job"),
        premises(&replay.plan),
    )
}

/// One act, with its evidence.
pub fn explain(act: &Intervention) -> String {
    let mut text = format!("{}: {}.\n", date_and_time(act.at), printable(&act.words()));
    text.extend(act.evidence.iter().map(|template| format!("    {}\n", printable(template))));
    text
}

/// A job's word that it wrote one.
pub fn written(it: &Written) -> String {
    let how = match it.asked_at {
        Some(_) => format!("{} after scull asked", span(it.took_s() as f64)),
        None => "unasked".to_owned(),
    };
    format!("{}: job {} wrote a checkpoint, {how}.\n", date_and_time(it.at), it.job.id)
}

/// The report's paragraph; empty if no job has had a signal.
pub(crate) fn kept(kept: &Kept, unit: Unit) -> String {
    let (unit, mut text) = (unit.label(), String::new());
    if kept.planned + kept.proactive > 0 {
        text += &format!(
            "\n\nscull asked for {}, {} of them on a prediction, at a cost of {} {unit}. The jobs said that they wrote {}.\n\
             A node then failed under {}, where they kept {} {unit} of work; {} of those are owed to predictions.",
            count(kept.planned + kept.proactive, "checkpoint"),
            count(kept.proactive, ""),
            number(kept.spent_hours),
            count(kept.written, ""),
            count(kept.rescued, "job"),
            number(kept.kept_hours),
            number(kept.kept_by_prediction_hours),
        );
    }
    if kept.unconfirmed_hours > 0.0 {
        let hours = number(kept.unconfirmed_hours);
        text += &format!(
            "\nUp to {hours} more may have been kept for jobs that never run `scull checkpoint done`."
        );
    }
    if kept.requeued > 0 {
        let (all, needless) = (count(kept.requeued, "job"), count(kept.requeued_needlessly, ""));
        text +=
            &format!("\nIt requeued {all}, {needless} of them from a node that has not failed.");
    }
    if kept.shadow > 0 {
        let asked = count(kept.shadow, "checkpoint");
        text += &format!("\n\nIn shadow mode it would have asked for {asked}.");
    }
    text
}
