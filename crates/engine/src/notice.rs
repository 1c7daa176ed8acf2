//! Decisions in words: for the owner of a job, and for the admin's log.

use std::time::Duration;

use scull_cluster::{Level, NOTIFY_ABOVE, Outcome, Verdict, percent, printable, span};
use scull_progress::{State, in_words};

use crate::{Action, Brake, Decision, Moment, Scope};

/// A warning, a stop before the work runs, or a coming one, for the owner.
#[derive(Debug, Clone)]
pub struct Notice {
    /// What it is about.
    pub decision: Decision,
    /// How long the owner has to object.
    pub wait: Duration,
    /// Whether they may choose `notify`.
    pub may_opt_out: bool,
    /// Whether their commands reach the agent.
    pub has_commands: bool,
    /// When the job gets the signal that it asked for, if it did.
    pub signal: Option<SignalTime>,
}

/// When a job that has notice of a stop gets its signal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SignalTime {
    /// With the notice.
    Now,
    /// After the grace period, since the signal would kill its batch shell.
    AfterGrace,
}

/// What the owner is told.
pub fn for_owner(notice: &Notice) -> Vec<String> {
    let decision = &notice.decision;
    let (subject, reason) = (subject(decision), printable(&decision.reason));
    let finding = match (decision.is_timed(), decision.lasted_s) {
        (true, _) => reason,
        (_, Some(_)) => format!("{subject} has been {}: {reason}.", strength(decision)),
        _ if decision.is_uncalibrated => {
            format!("{subject} looks likely to fail (score {}): {reason}.", strength(decision))
        }
        _ => format!("{subject} looks likely to fail ({} chance): {reason}.", strength(decision)),
    };
    let (level, done) = (decision.level, act(decision).done());
    if decision.verdict != Verdict::Stop || decision.outcome == Outcome::Spared {
        let act = match (why_held(decision), decision.stop_after().map(in_words)) {
            (Some(why), _) => format!("It is left to run: {why}."),
            (_, Some(time)) => format!(
                "This is a warning: after {time} of this it may be stopped (level {level})."
            ),
            _ => format!("This is only a warning: {}.", why_only_warned(decision)),
        };
        return [finding, act].into_iter().chain(where_to_look(notice)).collect();
    }
    let act = match (decision.moment, decision.scope) {
        (Moment::Submit, _) => "It was not submitted".to_owned(),
        (Moment::Launch, _) if done == "cancelled" => "It was stopped before it ran".to_owned(),
        (Moment::Launch, _) => format!("It is {done} before it runs"),
        (Moment::Step, Scope::Job) => format!("The step was not run, and the job is {done}"),
        (Moment::Step, Scope::Step) => "The step was not run; the job goes on".to_owned(),
        (Moment::Tick, scope) => format!(
            "Unless it {}, the {} will be {done} in {}",
            if decision.gpus.is_some() { "uses a GPU" } else { "recovers" },
            scope.name(),
            span(notice.wait.as_secs_f64())
        ),
    };
    let bar = match decision.lasted_s {
        Some(_) => String::new(),
        None => {
            format!(", which stops a job from a {} of {}", measure(decision), threshold(decision))
        }
    };
    let signal = match notice.signal {
        None => "",
        Some(SignalTime::Now) => " It now gets the signal that it asked for.",
        Some(SignalTime::AfterGrace) => {
            " Its signal would kill the batch shell, so it gets that only then, and as long again to \
             save. With srun, or a trap for the signal, it would get it now."
        }
    };
    let act = format!("{act} (level {level}{bar}).{signal}");
    [finding, act].into_iter().chain(where_to_look(notice)).chain([way_out(notice)]).collect()
}

/// Why a finding that no brake held back got a warning, and no stop.
pub fn why_only_warned(decision: &Decision) -> String {
    let over = figure(NOTIFY_ABOVE, decision.is_uncalibrated);
    let level = decision.level;
    let chance = format!("scull warns of any {} over {over}", measure(decision));
    match (decision.threshold, decision.lasted_s) {
        (_, Some(_)) if level == Level::Notify => "level notify never stops a job".to_owned(),
        _ if level == Level::Notify => format!("{chance}, and level notify never stops a job"),
        (_, Some(_)) if decision.stop_after().is_some() => {
            format!("level {level} stops it only after {}", threshold(decision))
        }
        (_, Some(_)) if decision.is_timed() => "this site doesn't stop such a job".to_owned(),
        (_, Some(_)) => format!("level {level} stops no job for this"),
        (None, None) => {
            format!("{chance}, and this model is never sure enough for level {level} to stop a job")
        }
        (Some(least), None) if decision.p_failed < Some(least) => {
            format!("{chance}, and level {level} stops a job only from {}", threshold(decision))
        }
        _ => "a stop would save too few hours to be worth the risk".to_owned(),
    }
}

fn where_to_look(Notice { decision, has_commands, .. }: &Notice) -> Option<String> {
    let run = decision.job.as_ref().filter(|_| *has_commands)?;
    Some(format!("`scull explain {}` shows the evidence, and what to do next.", run.id.whole()))
}

/// What the owner is told just before the act.
pub fn acting(notice: &Notice) -> String {
    let decision = &notice.decision;
    let what = if decision.scope == Scope::Step { subject(decision) } else { whole_job(decision) };
    let doing = if act(decision).done() == "cancelled" { "cancelling" } else { "requeueing" };
    let release =
        if act(decision) == Action::Hold { " It is held until `scontrol release`." } else { "" };
    let reason = printable(&decision.reason);
    let more = where_to_look(notice).map_or(String::new(), |it| format!(" {it}"));
    match decision.is_timed() {
        true => format!("{doing} {what} now. {reason}{release}{more}"),
        false => format!("{doing} {what} now: {reason}.{release}{more}"),
    }
}

/// What stands in a stopped job's AdminComment. sacct can't escape a bar.
pub fn for_helpdesk(decision: &Decision) -> String {
    const LONGEST: usize = 300;
    let what = if decision.scope == Scope::Step { subject(decision) } else { whole_job(decision) };
    let Decision { model, level, .. } = decision;
    // Every user can read the comment, and the probe's words name the job's files and lines.
    let reason = match &decision.progress {
        Some(evidence) => {
            let node =
                evidence.answer.blamed_node().filter(|_| decision.state() == Some(State::Stuck));
            let place = node.map_or(String::new(), |node| format!(", with its suspects on {node}"));
            format!("it was {}{place}", strength(decision))
        }
        None => decision.reason.clone(),
    };
    let note = format!("{what} {} by {model} at level {level}: {reason}", act(decision).done());
    printable(&note).replace('|', "/").chars().take(LONGEST).collect()
}

/// What the owner is told when a stop is called off.
pub fn withdrawn(Notice { decision, .. }: &Notice) -> String {
    format!(
        "{} will not be {} after all{}.",
        if decision.scope == Scope::Step { subject(decision) } else { whole_job(decision) },
        act(decision).done(),
        why_called_off(decision)
    )
}

/// What the owner is told when the job gets its signal only after the grace period.
pub fn saving(notice: &Notice) -> String {
    format!(
        "{} now gets the signal that it asked for, and will be {} in {}.",
        whole_job(&notice.decision),
        act(&notice.decision).done(),
        span(notice.wait.as_secs_f64())
    )
}

/// What the owner is told when the jobs that depend on theirs could not be held.
pub fn no_signal(notice: &Notice) -> String {
    format!(
        "{} gets no signal after all, since the jobs that wait for it to succeed could not be held.",
        whole_job(&notice.decision)
    )
}

/// What the owner is told when their script has yet to submit a job that depends on it.
pub fn no_signal_before_submit(notice: &Notice) -> String {
    format!(
        "{} gets no signal after all, since its script could then submit an afterok job on unfinished \
         output. To get the signal, have the script submit that job before its work begins.",
        whole_job(&notice.decision)
    )
}

/// What the owner is told when their job is let off after its signal has ended its step.
pub fn script_goes_on(Notice { decision, .. }: &Notice) -> String {
    let step = subject(decision);
    format!("the script goes on, but {step} ended after its signal and may not have finished.")
}

/// What became of a decision, as a verb before its subject.
pub fn outcome(decision: &Decision) -> &'static str {
    match (decision.verdict, decision.outcome) {
        (Verdict::Stop, Outcome::Shadow) => "would stop",
        (Verdict::Stop, Outcome::Spared) => "spared, at random,",
        (Verdict::Stop, Outcome::Grace) => "gave notice to",
        (Verdict::Stop, Outcome::Acting) => "stopping",
        (Verdict::Stop, Outcome::Done) if decision.moment == Moment::Submit => "refused",
        (Verdict::Stop, Outcome::Done) if decision.scope == Scope::Step => "stopped only",
        (Verdict::Stop, Outcome::Done) if decision.action == Action::Requeue => {
            "stopped, with a requeue,"
        }
        (Verdict::Stop, Outcome::Done) if decision.action == Action::Hold => {
            "stopped, with a hold,"
        }
        (Verdict::Stop, Outcome::Done) => "stopped",
        (Verdict::Stop, Outcome::Withdrawn) => "called off the stop of",
        (Verdict::Stop, Outcome::Overtaken) => "was too late to stop",
        (Verdict::Stop, Outcome::Failed) => "failed to stop",
        (_, Outcome::Undelivered) => "could not notify the owner, and so did not stop",
        (_, Outcome::Shadow) => "would warn",
        (_, Outcome::Acting) => "warning",
        _ => "warned",
    }
}

/// One line for the log and for lists.
pub fn summary(decision: &Decision) -> String {
    let called_off = why_called_off(decision);
    let held = why_held(decision).map_or_else(String::new, |why| format!("; not stopped: {why}"));
    printable(&format!(
        "{} {} ({}, {:?}) {}: {} by {}, level {}, threshold {}: {}{held}{called_off}",
        outcome(decision),
        if decision.job.is_some() { subject(decision) } else { "a submission".to_owned() },
        decision.user,
        decision.name,
        decision.moment.when(),
        strength(decision),
        decision.model,
        decision.level,
        threshold(decision),
        match &decision.excluded {
            Some(node) => format!("{} It now keeps off {node}.", decision.reason),
            None => decision.reason.clone(),
        }
    ))
}

/// What was judged: "step 0 of job 7".
pub fn subject(decision: &Decision) -> String {
    match (&decision.job, decision.step) {
        (None, _) => "this job".to_owned(),
        (Some(run), Some(step)) => format!("step {step} of job {}", run.id),
        (Some(_), None) => whole_job(decision),
    }
}

/// A model's chance of failure, or how long a rule had seen the step idle or stuck.
pub fn strength(decision: &Decision) -> String {
    let state = decision.state().map_or("idle", |it| it.name());
    let state = decision.gpus.map_or(state, |it| it.waste.words());
    let idle = |seconds| format!("{state} for {}", span(seconds as f64));
    let of_model = || figure(decision.p_failed.unwrap_or_default(), decision.is_uncalibrated);
    decision.lasted_s.map_or_else(of_model, idle)
}

/// What a model's figure is called.
fn measure(decision: &Decision) -> &'static str {
    if decision.is_uncalibrated { "score" } else { "chance" }
}

/// A model's figure, which is never a certainty. Only one that is a chance is given in percent.
pub fn figure(p_failed: f32, is_uncalibrated: bool) -> String {
    match is_uncalibrated {
        true => format!("{}", (p_failed * 1000.0).round().min(999.0) / 1000.0),
        false if p_failed > 0.99 => "over 99%".to_owned(),
        false => percent(p_failed.into()),
    }
}

/// The same with its name: "93% chance of failing", or "score 0.93 of 1".
pub fn likelihood(p_failed: f32, is_uncalibrated: bool) -> String {
    let figure = figure(p_failed, is_uncalibrated);
    if is_uncalibrated {
        format!("score {figure} of 1")
    } else {
        format!("{figure} chance of failing")
    }
}

/// Its level's threshold, or "none".
pub fn threshold(decision: &Decision) -> String {
    let of_model = decision.threshold.map(|threshold| match decision.is_uncalibrated {
        true => threshold.to_string(),
        false => percent(threshold.into()),
    });
    of_model.or(decision.stop_after().map(in_words)).unwrap_or("none".to_owned())
}

/// Why a stop became a warning, if it did.
pub fn why_held(decision: &Decision) -> Option<String> {
    let cap = decision.cap.map_or(String::new(), |cap| format!(" ({})", cap.key()));
    let spared = (decision.outcome == Outcome::Spared).then_some(Brake::Spared);
    decision.held.or(spared).map(|brake| format!("{brake}{cap}"))
}

fn why_called_off(decision: &Decision) -> String {
    decision.called_off.as_ref().map_or_else(String::new, |why| printable(&format!(" ({why})")))
}

fn act(decision: &Decision) -> Action {
    if decision.scope == Scope::Step { Action::CancelStep } else { decision.action }
}

fn whole_job(decision: &Decision) -> String {
    format!("job {}", decision.job.as_ref().map_or("", |run| run.id.whole()))
}

fn way_out(&Notice { ref decision, may_opt_out, has_commands, .. }: &Notice) -> String {
    if let Some(run) = decision
        .job
        .as_ref()
        .filter(|_| decision.moment != Moment::Tick && act(decision).requeues())
    {
        let id = run.id.whole();
        let keep = if has_commands {
            format!("scull keep {id}")
        } else {
            format!("scontrol update JobId={id} Comment=scull=notify")
        };
        let release = if decision.action == Action::Hold {
            format!("; scontrol release {id}")
        } else {
            String::new()
        };
        if has_commands || may_opt_out {
            return format!("To run it anyway: {keep}{release}");
        }
    }
    let running = decision.job.as_ref().filter(|_| decision.moment == Moment::Tick);
    match running {
        Some(run) if has_commands => {
            format!("To keep it running: scull keep {}", run.id.whole())
        }
        _ if !may_opt_out => {
            "This site doesn't let a job opt out, but the same work is never stopped a third time."
                .to_owned()
        }
        Some(run) => {
            format!("To keep it running: scontrol update JobId={} Comment=scull=notify", run.id)
        }
        None => "To run it anyway, add --scull=notify.".to_owned(),
    }
}
