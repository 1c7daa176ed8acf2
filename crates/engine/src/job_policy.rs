//! How one job is to be judged, by the site's rules and its owner's instructions.

use scull_cluster::{JobId, Level, Text};
use scull_progress::State;
use smart_default::SmartDefault;

use crate::{Action, Facts, Instructions, Rulebook, SubmitRecord, named_level};

/// Why a job is left alone, in words.
pub type Skipped = String;

/// Why a job is left alone when its owner or an admin has said so.
pub(crate) const KEPT: &str = "kept with `scull keep`";

/// What applies to a job that is judged at all.
#[derive(Debug, Clone, PartialEq, SmartDefault)]
pub struct JobPolicy {
    /// Never `Off`.
    #[default(Level::Notify)]
    pub level: Level,
    /// Whether its owner chose a level, for this job or for all of theirs.
    pub is_chosen: bool,
    /// What a stop of it is.
    pub action: Action,
    /// Whether the site or its owner wants a step stopped without its job.
    pub step_only: bool,
    /// Whether its owner wants it restarted if it is stuck, and Slurm would do that.
    pub wants_requeue: bool,
    /// Whether its owner may choose `notify`.
    pub may_opt_out: bool,
    /// Whether Slurm's record of its submission has been read. Until then it may be exempt, or have
    /// opted out, and is left alone.
    pub is_confirmed: bool,
    /// A digest of its script or command, where that is known.
    pub work: Option<Text>,
}

/// What is known of an owner's options for one job or step, beside its comment.
#[derive(Debug, Clone, Copy, Default)]
pub struct Asked<'a> {
    /// Its `--scull`.
    pub flag: Option<&'a str>,
    /// A level that may be its `--scull`, and so can only make scull milder.
    pub at_most: Option<Level>,
    /// Slurm's record of its submission, once that has been read.
    pub record: Option<&'a SubmitRecord>,
}

impl JobPolicy {
    /// There is no `id` at submit.
    pub fn of(
        rules: &Rulebook,
        instructions: &Instructions,
        job: &Facts<'_>,
        id: Option<&JobId>,
        asked: Asked<'_>,
    ) -> Result<JobPolicy, Skipped> {
        let ruling = rules.rule_on(job);
        let own_default = instructions.levels.get(job.user).copied();
        let chosen = named_level(asked.flag, job.comment).or(own_default);
        let usual = ruling.levels.resolve(chosen);
        let level = ruling.levels.resolve(asked.at_most.map(|most| most.min(usual)).or(chosen));
        let script = asked.record.map(|record| &record.script);
        let by_design =
            script.and_then(|script| script.idle_by_design).filter(|_| ruling.script_may_exempt);
        match ruling.exempt.or(by_design.map(|what| format!("it is {what}"))) {
            Some(why) => Err(format!("exempt: {why}")),
            None if level == Level::Off => Err("its level is off".to_owned()),
            None if id.is_some_and(|id| instructions.is_kept(job.user, id)) => Err(KEPT.to_owned()),
            None => Ok(JobPolicy {
                level,
                is_chosen: chosen.or(asked.at_most).is_some(),
                action: ruling.action,
                step_only: ruling.action == Action::CancelStep,
                wants_requeue: false,
                may_opt_out: ruling.levels.lowest <= Level::Notify,
                is_confirmed: asked.record.is_some(),
                work: asked.record.and_then(|record| record.work.clone()),
            }),
        }
    }

    /// Whether scull may end the job's run at all, for any reason.
    pub fn may_stop(&self) -> bool {
        self.level > Level::Notify && self.action != Action::Notify
    }

    /// What a stop of the job is, if the probe finds it in this state.
    pub fn action_for(&self, state: State) -> Action {
        let is_cancel = matches!(self.action, Action::CancelJob | Action::CancelStep);
        if self.wants_requeue && state == State::Stuck && is_cancel {
            Action::Requeue
        } else {
            self.action
        }
    }
}
