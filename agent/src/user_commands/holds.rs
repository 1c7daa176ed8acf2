//! `scull release`, and the holds that a caller may see.

use anyhow::{Result, bail};
use itertools::Itertools;
use scull_cluster::{Outcome, Timestamp};
use scull_engine::hold::Hold;
use scull_store::ActId;
use serde_json::json;

use super::session::{Output, Session};
use crate::{agent_status::Snapshot, context::now};

impl Session<'_> {
    /// Those that stand, or ended at or after a time.
    pub(super) fn holds_since(&self, time: Timestamp) -> Result<Vec<(ActId, Hold)>> {
        let mut holds = self.store.holds_standing_since(time)?;
        holds.retain(|it| self.caller.may_see(&it.1.user));
        Ok(holds)
    }

    /// Those that keep jobs from starting now.
    pub(super) fn holds_in_force(&self) -> Result<Vec<(ActId, Hold)>> {
        let mut holds = self.holds_since(Timestamp::MAX)?;
        holds.retain(|it| it.1.outcome == Outcome::InForce && it.1.until[0] > now());
        Ok(holds)
    }

    /// Ends the hold that covers a job, or all of the caller's own. The agent then releases their jobs.
    pub(super) fn release(&self, spelling: Option<&str>) -> Result<Output> {
        let job = spelling.map(|it| self.past_job(it)).transpose()?;
        let is_meant = |hold: &Hold| {
            job.as_ref().map_or(hold.user == self.caller.name, |it| {
                hold.submissions.contains(it.submission())
            })
        };
        let holds = self.store.atomically(|| {
            let mut holds = self.holds_in_force()?;
            holds.retain(|it| is_meant(&it.1));
            for (id, hold) in &mut holds {
                hold.end(now(), format!("{} released them", self.caller.name));
                self.store.amend(*id, hold)?;
            }
            Ok(holds)
        })?;
        if let Some(job) = job.filter(|_| holds.is_empty()) {
            bail!("scull holds no job {job} of yours for repeated failures");
        }
        let ids = holds.iter().map(|it| it.1.ids()).join(",");
        let text = match Snapshot::load_fresh(self.store)? {
            _ if holds.is_empty() => "scull holds none of your jobs.".to_owned(),
            Some(_) => {
                let named = holds.iter().map(|it| it.1.named()).join(", ");
                format!("scull releases the held jobs ({named}), usually within a minute.")
            }
            None => format!(
                "The agent seems to be down. This releases them now: scontrol update JobId={ids} StartTime=now"
            ),
        };
        Ok((
            json!({ "released": holds.iter().flat_map(|it| it.1.submissions.iter().take(1000)).collect_vec() }),
            text,
        ))
    }
}
