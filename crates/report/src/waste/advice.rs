//! The three things most worth doing about a history's waste.

use std::collections::HashSet;

use itertools::Itertools;
use scull_cluster::{State, count, number, percent};
use scull_hours::waste::Finding;

use super::summary::{Advice, Waste};

const MOST_USERS: usize = 5;

const PROBES: &str = "[progress]\nstop = true\n\n[levels]\ndefault = \"balanced\"\n\n[access]\nlisten = \"0.0.0.0:7450\"";
const LEVEL: &str = "[levels]\ndefault = \"balanced\"";
const HOLD: &str = "[hold]\nenabled = true\n\n[levels]\ndefault = \"balanced\"";
const GPUS: &str =
    "[gpu]\nidle = { warn = \"1h\", stop = \"4h\" }\n\n[access]\nlisten = \"0.0.0.0:7450\"";
const MAIL: &str =
    "[mail]\nserver = \"localhost\"\nfrom = \"scull@example.org\"\ndomain = \"example.org\"";
const NODES: &str = "[nodes]\nquarantine.enabled = true\n\n[checkpoint]\nenabled = true";
const PLUGIN: &str = "[plugin]\nlisten = \"0.0.0.0:7450\"";

fn in_states(waste: &Waste, states: &[State]) -> f64 {
    states.iter().filter_map(|it| waste.states.get(it)).map(|it| it.all.hours).sum()
}

/// Says so where jobs failed, and holding them would not have paid.
pub(super) fn against_holding(waste: &Waste) -> Option<String> {
    let failed = in_states(waste, &[State::Failed, State::OutOfMemory]);
    let can_tell = !waste.missing.iter().any(|it| ["User", "Submit"].contains(&it.column));
    (failed > 0.0 && can_tell && !waste.hold.pays(failed)).then(|| {
        let [saved, delayed] = [waste.hold.saved, waste.hold.delayed].map(number);
        format!("Holding jobs that keep failing doesn't pay here: it would have saved {saved} {} and delayed {delayed}. It pays at 1% of the failed hours, with under 0.8 good hours delayed for each.", waste.unit.label())
    })
}

/// `in_force` names the tables of the config that are set to act already.
pub(super) fn of(waste: &Waste, in_force: &[&str]) -> Vec<Advice> {
    let (total, hold) = (&waste.total, waste.hold);
    let failed = in_states(waste, &[State::Failed, State::OutOfMemory]);
    let hung: f64 = [Finding::Stuck, Finding::AfterFailedStep, Finding::Idle, Finding::NoCpuUse]
        .map(|it| total.found(it))
        .iter()
        .sum();
    let cut_short = [State::Timeout, State::Cancelled]
        .iter()
        .filter_map(|it| Some((*it, waste.states.get(it)?)));
    let unexplained: f64 =
        cut_short.map(|(state, row)| (row.all.hours - row.with_evidence(state)).max(0.0)).sum();
    let worst = &waste.worst_users[..waste.worst_users.len().min(MOST_USERS)];
    let theirs: f64 = worst.iter().map(|it| it.1).sum();
    let everyones: f64 = waste.states.iter().map(|(&state, row)| row.with_evidence(state)).sum();
    let unit = waste.unit.label();
    let advice =
        |title, hours, why, config: &str| Advice { title, hours, why, config: config.into() };
    let all = [
        match hung > 0.0 {
            _ if in_force.contains(&"[progress]") => advice("Stop hung jobs sooner", total.found(Finding::Stuck),
                "These were stuck, in shadow mode or while scull waited for their level's time. A bolder level waits less.".into(), LEVEL),
            true => advice("Stop jobs that hang or sit idle", hung, format!(
                "These were stuck or idle, used almost no CPU, or came after a failed last step. More may hide in the {} {unit} of jobs that timed out or were cancelled. Install the probe, and begin in shadow mode.", number(unexplained)), PROBES),
            false => advice("Find out which jobs hang", unexplained,
                "These timed out or were cancelled, and the accounts can't say how many had hung. The probe can, in shadow mode, which touches no job.".into(), PROBES),
        },
        advice("Hold jobs that keep failing", if hold.pays(failed) { hold.saved } else { 0.0 },
            format!("A replay saves these by holding {}, and delays {} good {unit}. That is an upper bound, since owners may send them again. Like the rest, it acts only with mode = \"enforce\".", count(hold.held_jobs, "job"), number(hold.delayed)), HOLD),
        advice("Warn about idle GPUs", total.found(Finding::NoGpuUse), "These jobs held GPUs and used almost none. It needs the probe, or an exporter.".into(), GPUS),
        advice("Tell the users who waste the most", theirs, format!(
            "{} had {} of the hours that show waste: {}. The option --mail {} sends each their own figures.",
            count(worst.len() as u64, "user"), percent(theirs / everyones), worst.iter().map(|it| &it.0).join(", "), worst.len()), if in_force.contains(&"[mail]") { "" } else { MAIL }),
        advice("Keep jobs off failing nodes", in_states(waste, &[State::NodeFail, State::BootFail]),
            "These were lost with a node. Quarantine and checkpoints can save a part.".into(), NODES),
    ];
    // It seldom saves much of its hours, so it comes last whatever they are.
    let last = advice("Warn of likely failures at submission", failed, "These failed. The command \"scull replay static\" shows how many could have been foreseen, which is often few.".into(), PLUGIN);
    let mut tables = HashSet::new();
    all.into_iter()
        .sorted_by(|a, b| b.hours.total_cmp(&a.hours))
        .chain([last])
        .filter(|it| it.hours > 0.0 && !in_force.iter().any(|table| it.config.starts_with(table)))
        .take(3)
        // They go into one file, which may have a table only once.
        .map(|it| Advice {
            config: it
                .config
                .split("\n\n")
                .filter(|table| !in_force.iter().any(|set| table.starts_with(set)))
                .filter(|table| tables.insert(table.to_string()))
                .join("\n"),
            ..it
        })
        .collect()
}
