//! The commands that users run too. Whoever may write the store is served on the spot; anyone
//! else is served by the agent, as the user that munge says they are.

mod explain;
pub mod node;
pub mod remote;
pub mod status;

use anyhow::{Context as _, Result, bail, ensure};
use nix::unistd::{Uid, User, geteuid};
use scull_policy::{
    decision::{Decision, Outcome, Run, Scope},
    dynamic::history::Label,
    job::Ending,
    level::Level,
};
use scull_store::{Opinion, Store};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{config::Config, context::now, daemon};

#[derive(Debug, Serialize, Deserialize)]
pub struct Request {
    pub command: Command,
    pub json: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Status,
    Explain { job: String },
    Keep { job: String },
    Label { job: String, was_right: bool },
    Level { user: Option<String>, level: Option<Level>, clear: bool },
    Pause,
    Resume { budgets: bool },
    CheckNode { node: String },
}

pub struct Caller {
    name: String,
    is_admin: bool,
}

impl Caller {
    /// Someone who asks the agent.
    pub fn of(uid: u32, config: &Config) -> Result<Caller> {
        let uid = Uid::from_raw(uid);
        let name = User::from_uid(uid)?
            .with_context(|| format!("user {uid} isn't known on the agent's host"))?
            .name;
        Ok(Caller {
            is_admin: uid.is_root() || uid == geteuid() || config.access.admins.contains(&name),
            name,
        })
    }

    /// Whoever runs this process.
    pub fn local(config: &Config) -> Result<Caller> {
        Caller::of(geteuid().as_raw(), config)
    }

    fn may_see(&self, owner: &str) -> bool {
        self.is_admin || self.name == owner
    }
}

pub struct UserCommands<'a> {
    pub config: &'a Config,
    pub store: &'a Store,
    pub caller: Caller,
    /// Whether the answer has to fit in one message.
    pub is_remote: bool,
}

/// A result as JSON and as text.
type Output = (serde_json::Value, String);

impl UserCommands<'_> {
    pub fn serve(&self, request: &Request) -> Result<String> {
        let (json, text) = match &request.command {
            Command::Status => self.status(),
            Command::Explain { job } => match self.store.health(job)? {
                Some((health, at)) if checked(job).is_err() => self.explain_node(&health, at),
                _ => self.explain(checked(job).context("scull has ranked no node of that name")?),
            },
            Command::CheckNode { node } => self.check_node(node),
            Command::Keep { job } => self.keep(checked(job)?),
            Command::Label { job, was_right } => self.label(checked(job)?, *was_right),
            Command::Level { user, level, clear } => self.level(user.as_deref(), *level, *clear),
            Command::Pause => self.set_paused(true, false),
            Command::Resume { budgets } => self.set_paused(false, *budgets),
        }?;
        Ok(if request.json { json.to_string() } else { text })
    }

    /// Another user's job is answered like one that doesn't exist.
    fn decisions_under(&self, id: &str) -> Result<Vec<Decision>> {
        let mut decisions = self.store.decisions_under(id)?;
        decisions.retain(|decision| self.caller.may_see(&decision.user));
        // An owner who knew could steer the estimate.
        decisions.retain(|decision| self.caller.is_admin || decision.outcome != Outcome::Spared);
        Ok(decisions)
    }

    fn keep(&self, id: &str) -> Result<Output> {
        let owner =
            self.config.slurm_client().owner_of(id)?.filter(|owner| self.caller.may_see(owner));
        let owner =
            owner.with_context(|| format!("you have no job {id} that is waiting or running"))?;
        self.store.keep(&owner, id, now())?;
        // After the wish is written, so that a stop either sees it or is seen here.
        let is_under_way = |it: &Decision| {
            let is_it = it.job.as_ref().is_some_and(|run| run.id == id) && it.scope == Scope::Job;
            is_it && it.stopped() && (it.outcome == Outcome::Acting || now() - it.outcome_at < 10)
        };
        ensure!(
            !self.decisions_under(id)?.iter().any(is_under_way),
            "too late: job {id} is being stopped"
        );
        Ok((json!({ "job": id, "kept": true }), format!("scull will leave job {id} alone.")))
    }

    fn label(&self, id: &str, was_right: bool) -> Result<Output> {
        let decisions = self.decisions_under(id)?;
        let latest =
            decisions.iter().rev().filter_map(|decision| Some((decision.job.as_ref()?, decision)));
        let mut runs: Vec<(&Run, &Decision)> = latest.collect();
        // Of each task, its last run alone.
        runs.sort_by_key(|(run, _)| &run.id);
        runs.dedup_by_key(|(run, _)| &run.id);
        ensure!(!runs.is_empty(), "scull has neither warned nor stopped a job {id} of yours");
        let opinion = Opinion { by_admin: self.caller.is_admin, was_right };
        let label = Label {
            ending: if was_right { Ending::Failed } else { Ending::Good },
            cause: "an admin's label".to_owned(),
        };
        self.store.atomically(|| {
            for (run, decision) in runs {
                self.store.put_opinion(decision, run, opinion, now())?;
                if opinion.by_admin {
                    self.store.put_label(&run.id, run.start, &label)?;
                }
            }
            Ok(())
        })?;
        let learning = if opinion.by_admin { " The models will learn from it." } else { "" };
        let (word, effect) = if was_right {
            ("right", "")
        } else {
            ("wrong", " For 30 days it won't stop its owner's jobs of that name.")
        };
        let text = format!("Noted: scull was {word} about job {id}.{effect}{learning}");
        Ok((json!({ "job": id, "was_right": was_right, "by_admin": opinion.by_admin }), text))
    }

    fn level(&self, user: Option<&str>, level: Option<Level>, clear: bool) -> Result<Output> {
        let (user, site) = (user.unwrap_or(&self.caller.name), self.config.levels);
        ensure!(self.caller.may_see(user), "only an admin may see or set another user's level");
        ensure!(User::from_name(user)?.is_some(), "there is no user {user:?}");
        if let Some(level) = level.filter(|level| !(site.lowest..=site.highest).contains(level)) {
            bail!(
                "this site allows levels from {} to {}, and so not {level}",
                site.lowest,
                site.highest
            );
        }
        if level.is_some() || clear {
            self.store.set_user_level(user, level)?;
        }
        let own = self.store.user_settings(Some(user))?.level_of(user);
        let text = match own {
            Some(level) => format!("The jobs of {user} that name no level run at {level}."),
            None => format!(
                "The jobs of {user} that name no level run at the site's default, {} unless a rule says otherwise.",
                site.default
            ),
        };
        Ok((json!({ "user": user, "level": own, "site_default": site.default }), text))
    }

    fn set_paused(&self, paused: bool, forgive_budgets: bool) -> Result<Output> {
        ensure!(self.caller.is_admin, "only an admin may pause or resume scull");
        if paused {
            return pause(self.store.state_dir());
        }
        self.store.resume()?;
        if forgive_budgets {
            daemon::forgive(self.store)?;
        }
        Ok((json!({ "paused": false }), "Resumed.".to_owned()))
    }
}

/// Needs no open store, which a full disk may refuse.
pub fn pause(state_dir: &std::path::Path) -> Result<Output> {
    Store::pause(state_dir)?;
    let text = "Paused: scull warns, and stops nothing until `scull resume`.";
    Ok((json!({ "paused": true }), text.to_owned()))
}

/// It goes into a Slurm command.
fn checked(id: &str) -> Result<&str> {
    let is_number = |part: &str| part.parse::<u32>().is_ok_and(|number| number.to_string() == part);
    ensure!(
        id.splitn(2, ['_', '+']).all(is_number),
        "{id:?} is not a job id such as 7, 7_2 or 8+1"
    );
    Ok(id)
}
