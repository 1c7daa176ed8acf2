//! Writes each decision down before it is acted on, and how it went afterwards.

use std::sync::atomic::Ordering;

use anyhow::Result;
use log::info;
use scull_policy::{
    brakes::{Brake, HOUR_S, PastStop, REPEAT_WINDOW_S},
    decision::{Decision, Moment, Outcome, SUBMIT_DELAY_S},
    job::whole_job_id,
    level::Verdict,
    notice::summary,
    rules::Action,
    sparing::is_spared,
};
use scull_store::{DecisionId, Store};

use super::{Agent, OverBudget, metrics::METRICS, terms::Finding};
use crate::context::now;

/// A decision that is on disk.
pub struct Entry {
    id: DecisionId,
    pub decision: Decision,
}

impl Agent {
    /// Records a finding: as a warning if something holds the stop back, or as spared. `None` if
    /// the job was spared before, or `is_news` says that it only repeats an earlier decision.
    pub(super) fn record(
        &self,
        finding: &Finding,
        is_news: impl FnOnce(&Decision, &[Decision]) -> bool,
    ) -> Result<Option<Entry>> {
        // Held throughout, so that two stops can't both take the last place under a cap.
        let store = self.store();
        let mut decision = finding.decision.clone();
        if was_spared(&store, finding)? {
            return Ok(None);
        }
        if decision.verdict == Verdict::Stop {
            decision.held = self.hold(&store, finding)?;
        }
        if decision.held.is_some() {
            decision.verdict = Verdict::Warn;
        }
        if !self.enforces() {
            decision.outcome = Outcome::Shadow;
        } else if decision.verdict == Verdict::Stop {
            let chance = self.config().sparing.share;
            decision.spare_chance = Some(chance);
            if is_spared(&store.sparing_secret()?, &ticket(&decision), chance) {
                decision.outcome = Outcome::Spared;
            } else if decision.moment == Moment::Tick {
                decision.outcome = Outcome::Grace;
            }
        }
        let earlier = decision.job.as_ref().map(|run| store.decisions_about(run)).transpose()?;
        if !is_news(&decision, &earlier.unwrap_or_default()) {
            return Ok(None);
        }
        let id = store.record(&decision)?;
        METRICS.count(&decision);
        if decision.outcome != Outcome::Acting {
            info!("{}", summary(&decision));
        }
        Ok(Some(Entry { id, decision }))
    }

    fn hold(&self, store: &Store, finding: &Finding) -> Result<Option<Brake>> {
        let (config, decision) = (self.config(), &finding.decision);
        let grace_s = config.stop.grace.as_secs() as i64;
        let since = decision.at - REPEAT_WINDOW_S;
        Ok(if decision.action == Action::Notify {
            Some(Brake::SiteRule)
        } else if !self.enforces() {
            None
        } else if !finding.model_is_trusted {
            Some(Brake::UntrustedModel)
        } else if let Some(halt) = self.halt(store, decision)? {
            Some(halt)
        } else if decision.moment == Moment::Tick
            && config.brakes.is_near_limit(decision, decision.at + grace_s)
        {
            Some(Brake::NearLimit)
        } else if store.was_called_wrong(&decision.user, &decision.name, since)? {
            Some(Brake::CalledWrong)
        } else {
            let stops = store.stops(&decision.user, since, decision.at - HOUR_S)?;
            let past: Vec<_> = stops.iter().map(PastStop::from).collect();
            config.brakes.hold(&PastStop::from(decision), &past, Some(self.recent_jobs().len()))
        })
    }

    /// What forbids a stop now, even one that has been announced.
    pub(super) fn halt(&self, store: &Store, decision: &Decision) -> Result<Option<Brake>> {
        Ok(if store.paused_since()?.is_some() {
            Some(Brake::Paused)
        } else if self.many_are_sick.load(Ordering::Relaxed) {
            Some(Brake::ManySick)
        } else {
            OverBudget::all(store)?.contains(&OverBudget::of(decision)).then_some(Brake::OverBudget)
        })
    }

    pub(super) fn settle(&self, entry: &mut Entry, outcome: Outcome) -> Result<()> {
        let decision = Decision { outcome, outcome_at: now(), ..entry.decision.clone() };
        self.store().amend(entry.id, &decision)?;
        if outcome != entry.decision.outcome {
            METRICS.count(&decision);
            info!("{}", summary(&decision));
        }
        entry.decision = decision;
        Ok(())
    }

    /// What an earlier agent left in a grace period or in the middle of an act.
    pub(super) fn left_unsettled(&self) -> Result<Vec<Entry>> {
        Ok(self
            .store()
            .unsettled_decisions()?
            .into_iter()
            .map(|(id, decision)| Entry { id, decision })
            .collect())
    }
}

/// What is drawn for. A submission has no id, and a name would let its owner try until one won.
fn ticket(decision: &Decision) -> String {
    match &decision.job {
        Some(run) => format!("job {}", whole_job_id(&run.id)),
        None => format!("hour {} of {}", decision.at / HOUR_S, decision.user),
    }
}

/// A job that was spared at one moment is left wholly alone at the later ones.
fn was_spared(store: &Store, Finding { decision, submit, .. }: &Finding) -> Result<bool> {
    let Some(run) = &decision.job else { return Ok(false) };
    let is_about_it = |spared: &Decision| match &spared.job {
        Some(other) => whole_job_id(&other.id) == whole_job_id(&run.id),
        None => spared.name == decision.name && spared.at <= submit + 1,
    };
    Ok(store.spared_since(submit - SUBMIT_DELAY_S, Some(&decision.user))?.iter().any(is_about_it))
}
