//! A dynamic replay as tables.

use scull_cluster::{Level, number, percent};
use scull_report::{SIMULATED, table};
use scull_series::{Class, IdleRule, Scorer};

use super::results::{Gains, PROGRESS, Results};

pub fn render(results: &Results, model: &str) -> String {
    let sections = [
        overview(results, model),
        classes(results),
        hours(results),
        earliness(results),
        idle_tails(results),
        causes(results),
    ];
    let origin = if results.simulated { SIMULATED } else { "" };
    origin.to_owned() + &sections.join("\n")
}

impl Results {
    /// A rule has no chances, and so no thresholds.
    fn is_of_a_rule(&self) -> bool {
        self.model == IdleRule::default().name()
    }
}

fn overview(results: &Results, model: &str) -> String {
    format!(
        "Model {model}, on {} jobs of {} {}.\n\
         Failures hold {} of them. Stalled jobs hold {} of those, {} in idle tails.\n",
        number(results.jobs as f64),
        number(results.cpu_hours),
        results.unit.label(),
        number(results.failed_cpu_hours),
        number(results.stalled_cpu_hours),
        number(results.idle_tails.cpu_hours),
    )
}

fn classes(results: &Results) -> String {
    let rows = Class::ALL.map(|class| {
        let score = results.classes[class.name()];
        let [precision, recall, f1] =
            [score.precision, score.recall, score.f1].map(|s| format!("{s:.2}"));
        [class.name().to_owned(), precision, recall, f1, number(score.support as f64)]
    });
    let score = if results.is_of_a_rule() { "the rule" } else { "the model's score" };
    let auc = results.auc.map_or("unknown".to_owned(), |auc| format!("{auc:.3}"));
    let table = table(["Class", ">Precision", ">Recall", ">F1", ">Steps"], rows);
    format!("On whole series, the AUC of {score} is {auc}.\n{table}")
}

fn hours(results: &Results) -> String {
    let levels = results.levels.iter().map(|(level, result)| {
        let name = match result.threshold {
            None => format!("{level}: only notifies"),
            Some(_) if results.is_of_a_rule() && result.keeps_budget => level.to_string(),
            Some(_) if results.is_of_a_rule() => format!("{level}: over budget"),
            Some(at) if result.keeps_budget => format!("{level} ({at})"),
            Some(at) => format!("{level} ({at}): over budget"),
        };
        row(name, &result.stops)
    });
    let curve = results.curve.iter().filter(|_| !results.is_of_a_rule());
    let curve = curve.map(|at| row(format!("threshold {}", at.threshold), &at.stops));
    let idle =
        results.idle_rules.iter().map(|idle| row(idle.rule.words(results.tick_s), &idle.stops));
    let everything = [row("stop everything".to_owned(), &results.stop_everything)];
    let titles = [
        "Policy",
        ">Saved",
        ">Of it stalls",
        ">Lost",
        ">Denied",
        ">Net",
        ">Failed jobs",
        ">Good jobs",
    ];
    format!(
        "Minute by minute, in {}. Net is saved minus denied. Savings are an upper bound.\n{}\n{}{}",
        results.unit.label(),
        results.method(),
        table(titles, levels.chain(curve).chain(idle).chain(everything)),
        results
            .levels
            .iter()
            .filter(|(_, it)| it.stops.tally.stops() > 0)
            .map(|(level, it)| format!("At {level}: {}\n", it.stops.tally.outcomes()))
            .collect::<String>()
    )
}

fn row(policy: String, stops: &Gains) -> [String; 8] {
    let (saved, denied) = (stops.saved_cpu_hours, stops.denied_cpu_hours);
    [
        policy,
        number(saved),
        number(stops.saved_stalled_cpu_hours),
        number(stops.lost_cpu_hours),
        number(denied),
        number(saved - denied),
        percent(stops.share_of_failed_jobs),
        percent(stops.share_of_good_jobs),
    ]
}

fn earliness(results: &Results) -> String {
    let rows = PROGRESS.map(|share| {
        let [cautious, balanced, aggressive] = Level::STOPPING
            .map(|level| percent(results.levels[&level].stopped_within_percent[&share]));
        [format!("{share}% of their run"), cautious, balanced, aggressive]
    });
    let table = table(["Stopped within", ">cautious", ">balanced", ">aggressive"], rows);
    format!("How early the failing steps that each level stopped were stopped.\n{table}")
}

fn idle_tails(results: &Results) -> String {
    let tails = &results.idle_tails;
    if tails.jobs.is_empty() {
        return "No stalled job had an idle tail.\n".to_owned();
    }
    let jobs =
        (tails.jobs.iter()).map(|of| [of.job.clone(), of.user.clone(), number(of.cpu_hours)]);
    let users = (tails.users.iter())
        .map(|of| [of.user.clone(), number(of.jobs as f64), number(of.cpu_hours)]);
    format!(
        "The largest idle tails of stalled jobs, in {}.\n{}\n{}",
        results.unit.label(),
        table(["Job", "User", ">Idle tail"], jobs),
        table(["User", ">Jobs", ">Idle tails"], users)
    )
}

fn causes(results: &Results) -> String {
    let causes = Level::STOPPING.map(|level| &results.levels[&level].causes);
    if causes[0].is_empty() {
        return String::new();
    }
    let rows = causes[0].iter().map(|(cause, all)| {
        let [cautious, balanced, aggressive] =
            causes.map(|level| number(level[cause].stopped as f64));
        [cause.clone(), number(all.jobs as f64), cautious, balanced, aggressive]
    });
    let table = table(["Cause", ">Jobs", ">cautious", ">balanced", ">aggressive"], rows);
    format!("Labelled jobs stopped at each level.\n{table}")
}
