//! Warnings of trouble that a job's owner can still avoid. None of them ever leads to a stop.

use scull_cluster::{ActiveJob, Allocation, Run, Target};
use scull_usage::{Forewarning, Standing, Trouble};
use serde::Deserialize;

use super::{Effect, Engine, Entry, Message, Observations, Remark, Subject};
use crate::{KEPT, comment_values, policy_of};

/// The rest wait for the next tick.
const MOST_A_TICK: usize = 50;

/// The `[warnings]` table.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WarningRule {
    /// The kinds that no owner is told of.
    pub off: Vec<Trouble>,
}

/// A warning about one job, or about one component of an allocation.
pub type Coming<'a> = (&'a Allocation, &'a ActiveJob, Forewarning);

impl Engine {
    /// Whether a warning is wanted, and has yet to be given.
    pub fn would_forewarn(&self, job: &ActiveJob, trouble: Trouble) -> bool {
        let is_off = |value: &str| value.eq_ignore_ascii_case("off");
        self.settings.judges_running_jobs
            && !self.settings.warnings.off.contains(&trouble)
            && !self.ledger.has_forewarned(&job.run(), trouble)
            && !comment_values(&job.comment, "scull-warn").any(is_off)
    }

    /// Tells each owner once. An array's first task has a mail, and the others only their output.
    pub fn forewarn(&mut self, seen: &Observations<'_>, coming: &[Coming<'_>]) -> Vec<Effect> {
        self.now = seen.now;
        let mut told = 0;
        for &(allocation, job, Forewarning { trouble, ref reason, ref advice }) in coming {
            let Some(record) = seen.records.of(&allocation.leader().id) else { continue };
            let is_wanted = self.would_forewarn(job, trouble)
                && !(trouble == Trouble::Time && record.asks_for_signal)
                && policy_of(&Target { allocation, step: None }, &self.settings, seen).is_ok();
            if !is_wanted || told == MOST_A_TICK {
                continue;
            }
            told += 1;
            let text = format!(
                "{reason} {advice} This is only a warning; scull-warn=off in a job's comment turns such warnings off."
            );
            let (id, is_first) = (self.new_id(), !self.ledger.has_forewarned_array(job, trouble));
            let (at, user, in_shadow) = (self.now.time, job.user.clone(), self.settings.is_shadow);
            let remark = Remark {
                at,
                job: job.run(),
                user,
                message: format!("{reason} {advice}"),
                trouble: Some(trouble),
                in_shadow,
            };
            self.record(id, Entry::Remark(remark));
            let output = job.tell(text.clone());
            self.effects.push(match is_first {
                false => Effect::Try(id, output),
                true => Effect::Tell(
                    id,
                    Message {
                        subject: Subject::Trouble,
                        jobs: job.id.to_string(),
                        user: job.user.clone(),
                        name: job.name.clone(),
                        reason: reason.clone(),
                        text,
                        output: Some(output),
                        ..Message::default()
                    },
                ),
            });
        }
        self.take_effects()
    }

    /// What scull has done about a running job, for `scull top`.
    pub fn standing(&self, seen: &Observations<'_>, allocation: &Allocation) -> Option<Standing> {
        let runs: Vec<Run> = allocation.components.iter().map(ActiveJob::run).collect();
        let done = runs.iter().filter_map(|run| self.ledger.standing(run)).max();
        match (policy_of(&Target { allocation, step: None }, &self.settings, seen), done) {
            (Err(why), _) if why == KEPT => Some(Standing::Kept),
            (Err(_), _) => Some(Standing::LeftAlone),
            (_, Some(Standing::Stopping)) if self.settings.is_shadow => Some(Standing::WouldStop),
            (_, Some(Standing::Warned)) if self.settings.is_shadow => Some(Standing::WouldWarn),
            _ => done,
        }
    }
}
