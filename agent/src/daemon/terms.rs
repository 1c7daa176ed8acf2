//! The terms on which a job is judged: the site's rules, and its owner's wishes.

use scull_policy::{
    decision::Decision,
    job::Timestamp,
    level::Level,
    rules::{Action, Facts},
};
use scull_store::UserSettings;

use crate::config::Config;

/// Why a job is left alone, in words.
pub type Skipped = String;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct JobPolicy {
    pub level: Level,
    pub action: Action,
    pub may_opt_out: bool,
    pub script_may_exempt: bool,
}

/// A warning or a stop that is not yet recorded.
pub struct Finding {
    pub decision: Decision,
    pub terms: JobPolicy,
    pub model_is_trusted: bool,
    /// When the job entered the queue.
    pub submit: Timestamp,
}

impl JobPolicy {
    /// `id` is empty at submit.
    pub fn of(
        config: &Config,
        wishes: &UserSettings,
        job: &Facts<'_>,
        id: &str,
        flag: Option<&str>,
        comment: &str,
    ) -> Result<JobPolicy, Skipped> {
        let ruling = config.rulebook().rule_on(job);
        let level = ruling.levels.resolve(flag, comment, wishes.level_of(job.user));
        match ruling.exempt {
            Some(why) => Err(format!("exempt: {why}")),
            None if level == Level::Off => Err("its level is off".to_owned()),
            None if wishes.is_kept(job.user, id) => Err("kept with `scull keep`".to_owned()),
            None => Ok(JobPolicy {
                level,
                action: ruling.action,
                may_opt_out: ruling.levels.lowest <= Level::Notify,
                script_may_exempt: ruling.script_may_exempt && job.interactive == Some(false),
            }),
        }
    }
}
