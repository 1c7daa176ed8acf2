//! The three things most worth doing about a history's waste.

use std::collections::HashSet;

use itertools::Itertools;
use scull_cluster::{State, Unit, count, number, percent};
use scull_hours::waste::{Finding, JobHours};

use super::summary::{Advice, Waste};

const MOST_USERS: usize = 5;

const GRACE_MINUTES: i64 = 5;

const PROBES: &str = "[access]\nlisten = \"0.0.0.0:7450\"";
const STOP_HANGS: &str = "[progress]\nstop = true\nidle.stop_after_failed_step = \"1h\"\n\n[levels]\ndefault = \"balanced\"\n\n[access]\nlisten = \"0.0.0.0:7450\"";
const LEVEL: &str = "[levels]\ndefault = \"balanced\"";
const HOLD: &str = "[hold]\nenabled = true\n\n[levels]\ndefault = \"balanced\"";
const GPUS: &str = "[gpu]\nidle = { warn = \"1h\", stop = \"4h\" }\n\n[levels]\ndefault = \"balanced\"\n\n[access]\nlisten = \"0.0.0.0:7450\"";
const MAIL: &str =
    "[mail]\nserver = \"localhost\"\nfrom = \"scull@example.org\"\ndomain = \"example.org\"";
const NODES: &str = "[nodes]\nquarantine.enabled = true";
const PLUGIN: &str = "[plugin]\nlisten = \"0.0.0.0:7450\"";

fn in_states(waste: &Waste, states: &[State]) -> f64 {
    states.iter().filter_map(|it| waste.states.get(it)).map(|it| it.all.hours).sum()
}

/// The hours that the advised stops would have saved. Each comes only after its time and the grace period.
#[derive(Clone, Copy, Default)]
pub(super) struct Savable {
    stuck: f64,
    after_failed_step: f64,
    idle_gpus: f64,
}

impl Savable {
    pub(super) fn add(&mut self, job: &JobHours<'_>, unit: Unit) {
        // To stop a job that ended by itself could have cost its result.
        let was_ended = matches!(job.state, State::Timeout | State::Cancelled);
        for (finding, seconds) in job.parts {
            let (sum, minutes) = match finding {
                Some(Finding::Stuck) => (&mut self.stuck, 15),
                Some(Finding::AfterFailedStep) if was_ended => (&mut self.after_failed_step, 60),
                Some(Finding::NoGpuUse) if was_ended => (&mut self.idle_gpus, 240),
                _ => continue,
            };
            *sum += job.resources.hours(unit, seconds - 60 * (minutes + GRACE_MINUTES));
        }
    }
}

/// Says so where jobs failed, and holding them would not have paid.
pub(super) fn against_holding(waste: &Waste) -> Option<String> {
    let failed = in_states(waste, &[State::Failed, State::OutOfMemory]);
    let hold =
        waste.hold.filter(|hold| failed > 0.0 && hold.held_jobs > 0 && !hold.pays(failed))?;
    let [saved, delayed] = [hold.saved, hold.delayed].map(number);
    Some(format!(
        "Holding jobs that keep failing doesn't pay here: it would have saved {saved} {} and delayed {delayed}. \
         It is worth turning on if it saves at least 1% of the failed hours, and delays under 0.8 good hours for each hour saved.",
        waste.unit.label()
    ))
}

/// `in_force` names the tables of the config that are set to act already.
pub(super) fn of(waste: &Waste, savable: Savable, in_force: &[&str]) -> Vec<Advice> {
    let (total, unit) = (&waste.total, waste.unit.label());
    let failed = in_states(waste, &[State::Failed, State::OutOfMemory]);
    let hold = waste.hold.filter(|hold| hold.pays(failed)).unwrap_or_default();
    let cut_short =
        [State::Timeout, State::Cancelled].iter().filter_map(|state| waste.states.get(state));
    let unexplained: f64 = cut_short
        .map(|row| row.all.hours - row.findings.values().map(|found| found.hours).sum::<f64>())
        .sum();
    let worst = &waste.worst_users[..waste.worst_users.len().min(MOST_USERS)];
    let theirs: f64 = worst.iter().map(|it| it.1).sum();
    let everyones: f64 = waste.states.iter().map(|(&state, row)| row.with_evidence(state)).sum();
    let saving = |title, hours: f64, hours_at_stake, why, config: &str| Advice {
        title,
        hours: Some(hours),
        hours_at_stake,
        why,
        config: config.into(),
    };
    let unmeasured = |title, hours_at_stake, why, config: &str| Advice {
        title,
        hours: None,
        hours_at_stake,
        why,
        config: config.into(),
    };
    let (stuck, hung) = (total.found(Finding::Stuck), savable.stuck + savable.after_failed_step);
    let all = [
        match hung > 0.0 {
            _ if in_force.contains(&"[progress]") => saving("Stop hung jobs sooner", savable.stuck, stuck,
                "These jobs were stuck for longer than the 15 minutes that the level balanced waits.".into(), LEVEL),
            true => saving("Stop jobs that hang, or sleep after a failed step", hung, stuck + total.found(Finding::AfterFailedStep), format!(
                "This stops a job that has been stuck for 15 minutes, or has slept for an hour after its last step failed. It needs the probe. \
                 More hangs may hide in the {} {unit} of other jobs that timed out or were cancelled.", number(unexplained)), STOP_HANGS),
            false => unmeasured("Find out which jobs hang", unexplained,
                "These timed out or were cancelled, and the accounts can't say how many had hung. The probe can, and with these lines it stops no job.".into(), PROBES),
        },
        saving("Hold jobs that keep failing", hold.saved, failed, format!(
            "A replay saves these by holding {}, and delays {} good {unit}. That is an upper bound, since owners may send them again.", count(hold.held_jobs, "job"), number(hold.delayed)), HOLD),
        saving("Stop jobs that leave their GPUs idle", savable.idle_gpus, total.found(Finding::NoGpuUse),
            "This warns a job that has used no GPU for an hour, and stops it after four. It needs the probe, or an exporter.".into(), GPUS),
        unmeasured("Tell the users whose jobs fail or sit idle the most", theirs, format!(
            "{} had {} of the hours that show waste: {}. The option --mail {} sends each their own figures.",
            count(worst.len() as u64, "user"), percent(theirs / everyones), worst.iter().map(|it| &it.0).join(", "), worst.len()), if in_force.contains(&"[mail]") { "" } else { MAIL }),
        unmeasured("Keep jobs off failing nodes", in_states(waste, &[State::NodeFail, State::BootFail]),
            "These were lost with a node. This keeps long jobs off a node that has just failed, which can save only a part.".into(), NODES),
    ];
    // It seldom saves much of its hours, so it comes last whatever they are.
    let last = unmeasured("Warn of likely failures at submission", failed,
        "These failed. This needs the plugin, and \"scull train static\". \"scull replay static\" shows how many could have been foreseen, which is often few.".into(), PLUGIN);
    let (mut tables, weight) =
        (HashSet::new(), |advice: &Advice| advice.hours.unwrap_or(advice.hours_at_stake));
    all.into_iter()
        .sorted_by(|a, b| {
            b.hours.is_some().cmp(&a.hours.is_some()).then(weight(b).total_cmp(&weight(a)))
        })
        .chain([last])
        .filter(|it| {
            weight(it) > 1e-9 && !in_force.iter().any(|table| it.config.starts_with(table))
        })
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
