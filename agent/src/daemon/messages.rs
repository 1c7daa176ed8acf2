//! Tells a job's owner: in its output, and by email.

use anyhow::Result;
use log::warn;
use scull_notify::{Email, Kind};
use scull_policy::{
    decision::{Decision, Moment, Scope},
    job::{submission_id, whole_job_id},
    level::Verdict,
    notice::{self, Recourse},
    text::printable,
};
use scull_report::date_and_time;
use scull_slurm::ActiveJob;

use super::{Agent, terms::JobPolicy};
use crate::context::now;

/// For so long, an array's first email stands for all its tasks.
const ARRAY_LETTER_S: i64 = 7 * 86_400;

impl Agent {
    pub(super) fn words_for_owner(&self, decision: &Decision, terms: JobPolicy) -> Vec<String> {
        let config = self.config();
        let recourse = Recourse {
            may_opt_out: terms.may_opt_out,
            has_commands: config.access.agent.is_some(),
        };
        notice::for_owner(decision, recourse, config.stop.grace.as_secs())
    }

    /// Writes into the job's output, and says whether Slurm took it.
    pub(super) fn tell(&self, job: &ActiveJob, message: &str) -> bool {
        let told = self.slurm.notify(job, &format!("scull: {message}"));
        told.inspect_err(|error| {
            warn!("telling the owner of job {}: {}", job.id, printable(&format!("{error:#}")))
        })
        .is_ok()
    }

    /// Whether the owner has an email about this job or its array.
    pub(super) fn write_to_owner(&self, decision: &Decision, words: &[String]) -> Result<bool> {
        let notifier = self.notifier();
        let Some(run) = decision.job.as_ref().filter(|_| notifier.is_set_up()) else {
            return Ok(false);
        };
        let kind = match (decision.verdict, decision.moment) {
            (Verdict::Stop, Moment::Tick) => Kind::Notice,
            (Verdict::Stop, _) => Kind::Stopped,
            _ => Kind::Warning,
        };
        // A lone job's second notice has a new deadline, and needs its own email.
        let occasion = if run.id.contains('_') { 0 } else { decision.at };
        let topic = format!("{kind:?} {} {} {occasion}", decision.user, submission_id(&run.id));
        if self.store().has_emailed(&topic, now() - ARRAY_LETTER_S)? {
            return Ok(true);
        }
        let job = whole_job_id(&run.id);
        let deadline = decision.at + self.config().stop.grace.as_secs() as i64;
        let email = Email {
            kind,
            job: job.to_owned(),
            user: decision.user.clone(),
            name: decision.name.clone(),
            reason: decision.reason.clone(),
            message: words.join("\n"),
            action: if decision.scope == Scope::Step {
                "stopped in part"
            } else {
                decision.action.done()
            }
            .to_owned(),
            deadline: if kind == Kind::Notice { date_and_time(deadline) } else { String::new() },
            dependents: self
                .slurm
                .dependents_of(&decision.user, job)
                .unwrap_or_else(|_| vec!["not known".to_owned()]),
        };
        let sent = notifier.send(&email);
        if sent {
            self.store().note_email(&topic, now(), now() - ARRAY_LETTER_S)?;
        }
        Ok(sent)
    }
}
