//! What was learned from logs, how it did in a replay, and its predictions.

use scull_cluster::{count, percent, printable, span};
use scull_logs::{DownCounts, Model, Noted, Prediction, replay::Replay};
use serde::Serialize;

use crate::layout::{Columns, date, date_and_time, score};

/// The line that heads whatever comes from simulated logs.
pub const SIMULATED: &str = "These logs are simulated, and so is every figure below.\n\n";
const CHAINS_SHOWN: usize = 3;

/// What a model holds.
#[derive(Serialize)]
pub struct Learned {
    simulated: bool,
    period: [i64; 2],
    downs: DownCounts,
    templates: usize,
    phrases_in_chains: usize,
    strong_correlations: usize,
    chains: Vec<Chain>,
}

#[derive(Serialize)]
struct Chain {
    phrases: Vec<String>,
    failures: u32,
    confidence: f32,
    lead_s: i64,
}

impl Learned {
    /// Its chains in words.
    pub fn of(model: &Model) -> Learned {
        let miner = model.miner();
        let chain = |chain: &scull_logs::Chain| Chain {
            phrases: chain.phrases.iter().map(|&phrase| miner.text(phrase).to_owned()).collect(),
            failures: chain.failures,
            confidence: chain.confidence(),
            lead_s: chain.lead_s,
        };
        Learned {
            simulated: model.simulated,
            period: model.period,
            downs: model.downs,
            templates: miner.templates().len(),
            phrases_in_chains: model.phrases_in_chains(),
            strong_correlations: model.strong_correlations(),
            chains: model.chains.iter().map(chain).collect(),
        }
    }

    /// For a terminal.
    pub fn text(&self) -> String {
        let mut text = format!(
            "{}Learned from {} to {}: {}.\nOf {}, Doomsday has {} made of {}, and ELSA {}.\n",
            if self.simulated { SIMULATED } else { "" },
            date(self.period[0]),
            date(self.period[1]),
            downs(self.downs),
            count(self.templates as u64, "template"),
            count(self.chains.len() as u64, "chain"),
            count(self.phrases_in_chains as u64, "phrase"),
            count(self.strong_correlations as u64, "strong correlation"),
        );
        let mut shown = Vec::<&Chain>::new();
        for chain in &self.chains {
            let is_akin =
                |other: &&Chain| other.phrases.iter().any(|it| chain.phrases.contains(it));
            if shown.len() < CHAINS_SHOWN && !shown.iter().any(is_akin) {
                shown.push(chain);
            }
        }
        for Chain { phrases, failures, confidence, lead_s } in shown {
            text += &format!(
                "\nBefore {}, by about {}; right {} of the time:\n",
                count((*failures).into(), "failure"),
                span(*lead_s as f64),
                percent((*confidence).into())
            );
            text.extend(phrases.iter().map(|phrase| format!("    {}\n", printable(phrase))));
        }
        text
    }
}

fn downs(counts: DownCounts) -> String {
    format!(
        "{}, leaving out {} for maintenance and {} in mass shutdowns",
        count(counts.failures as u64, "node failure"),
        count(counts.maintenance as u64, "shutdown"),
        count(counts.mass_shutdowns as u64, "")
    )
}

/// A replay for a terminal.
pub fn replayed(replay: &Replay) -> String {
    let doomsday = |prune: f32| {
        format!("Doomsday, {} pruned", percent((f64::from(prune) * 100.0).round() / 100.0))
    };
    let mut rows = vec![("Known bad phrases".to_owned(), &replay.known_bad)];
    rows.extend(replay.pruned.iter().map(|it| (doomsday(it.prune), &it.score)));
    if replay.pruned.iter().all(|it| it.prune != replay.settings.prune) {
        rows.push((doomsday(replay.settings.prune), &replay.doomsday));
    }
    rows.push(("ELSA".to_owned(), &replay.elsa));
    rows.push(("Both, as acted on".to_owned(), &replay.acting));
    let rate = |rate: f64| format!("{:.2}%", 100.0 * rate);
    let lead = |lead_s: i64| span(lead_s as f64);
    let table = Columns::of(&rows)
        .with("Predictor", |(name, _)| name)
        .with(">Alarms", |(_, it)| count(it.alarms as u64, ""))
        .with(">Precision", |(_, it)| score(it.precision))
        .with(">Recall", |(_, it)| score(it.recall))
        .with(">A minute ahead", |(_, it)| score(it.recall_a_minute_ahead))
        .with(">False alarms", |(_, it)| it.false_alarm_rate.map_or("-".to_owned(), rate))
        .with(">Median lead", |(_, it)| it.median_lead_s.map_or("-".to_owned(), lead))
        .text();
    let advice = match replay.objection() {
        Some(objection) => &format!("Predictions can only inform: {objection}."),
        None if replay.simulated => "Replay the site's own logs before acting on predictions.",
        None => "With logs.act = true, the agent will act on a model learned with these settings.",
    };
    let dropped = replay.elsa_dropped;
    format!(
        "{}Tested from {} to {} in {}: {}.\n\n{table}\n\
         False alarms are the share of healthy node-days that had one.\n\
         ELSA dropped {} as too early, {} as too late and {} as too weak.\n{advice}",
        if replay.simulated { SIMULATED } else { "" },
        date(replay.tested[0]),
        date(replay.tested[1]),
        count(replay.windows as u64, "window"),
        downs(replay.downs),
        count(dropped.too_early, "prediction"),
        count(dropped.too_late, ""),
        count(dropped.too_weak, ""),
    )
}

/// Which node, how soon and by which chain.
pub fn prediction(prediction: &Prediction, jobs: &[String]) -> String {
    let held = if jobs.is_empty() {
        String::new()
    } else {
        format!(", under {} {}", if jobs.len() == 1 { "job" } else { "jobs" }, jobs.join(", "))
    };
    let headline = printable(&format!("{}{held}", prediction.headline()));
    let mut text = format!("{}: {headline}\n", date_and_time(prediction.at));
    for phrase in &prediction.chain {
        let mark = if prediction.missing.contains(phrase) { '-' } else { '+' };
        text += &format!("  {mark} {}\n", printable(phrase));
    }
    text
}

/// The same, as the agent noted it.
pub fn noted(noted: &Noted) -> String {
    let caveat = noted.caveat().map_or(String::new(), |why| format!("  But {why}.\n"));
    prediction(&noted.prediction, &noted.jobs) + &caveat
}
