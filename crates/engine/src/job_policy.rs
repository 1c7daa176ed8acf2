//! How one job is to be judged, by the site's rules and its owner's instructions.

use scull_cluster::{JobId, Level};

use crate::{Action, Facts, Instructions, Rulebook};

/// Why a job is left alone, in words.
pub type Skipped = String;

/// What applies to a job that is judged at all.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct JobPolicy {
    /// Never `Off`.
    pub level: Level,
    /// What a stop of it is.
    pub action: Action,
    /// Whether the site or its owner wants a step stopped without its job.
    pub step_only: bool,
    /// Whether its owner wants it restarted if it is stuck, and Slurm would do that.
    pub wants_requeue: bool,
    /// Whether its owner may choose `notify`.
    pub may_opt_out: bool,
    /// Whether its script must be read before anything is done.
    pub script_may_exempt: bool,
}

/// What is known of a batch script.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Script {
    /// It has yet to be read, or Slurm didn't answer. Until then the job is left alone.
    Unread,
    /// It runs nothing that is exempt, or scull may not read scripts and goes by names alone.
    Ordinary,
    /// It runs this, which looks idle by design.
    IdleByDesign(&'static str),
}

impl JobPolicy {
    /// `flag` is `--scull`. There is no `id` at submit.
    pub fn of(
        rules: &Rulebook,
        instructions: &Instructions,
        job: &Facts<'_>,
        id: Option<&JobId>,
        flag: Option<&str>,
    ) -> Result<JobPolicy, Skipped> {
        let ruling = rules.rule_on(job);
        let level =
            ruling.levels.resolve(flag, job.comment, instructions.levels.get(job.user).copied());
        match ruling.exempt {
            Some(why) => Err(format!("exempt: {why}")),
            None if level == Level::Off => Err("its level is off".to_owned()),
            None if id.is_some_and(|id| instructions.is_kept(job.user, id)) => {
                Err("kept with `scull keep`".to_owned())
            }
            None => Ok(JobPolicy {
                level,
                action: ruling.action,
                step_only: ruling.action == Action::CancelStep,
                wants_requeue: false,
                may_opt_out: ruling.levels.lowest <= Level::Notify,
                script_may_exempt: ruling.script_may_exempt && job.interactive == Some(false),
            }),
        }
    }

    /// Whether scull may end the job's run at all, for any reason.
    pub fn may_stop(&self) -> bool {
        self.level > Level::Notify && self.action != Action::Notify
    }

    /// The same policy, unless the job's script exempts it.
    pub fn given(self, script: Script) -> Result<JobPolicy, Skipped> {
        match script {
            Script::IdleByDesign(what) if self.script_may_exempt => {
                Err(format!("exempt: it is {what}"))
            }
            _ => Ok(self),
        }
    }
}
