//! Runs `scull retrain` now and then, as a process of its own, so that its memory and its
//! failures are not the agent's.

use std::{
    env,
    process::{Child, Command, Stdio},
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};

use super::{agent::Agent, error_log::ErrorLog};

/// A trial may end on any day, but reading the whole history is not free.
const LONGEST_GAP: Duration = Duration::from_secs(6 * 3600);

pub struct Retraining {
    agent: Arc<Agent>,
    last: Option<Instant>,
    child: Option<Child>,
    error_log: ErrorLog,
}

impl Retraining {
    pub fn new(agent: Arc<Agent>) -> Retraining {
        Retraining { agent, last: None, child: None, error_log: ErrorLog::new("retraining") }
    }

    pub fn tend(&mut self) {
        if let Err(error) = self.advance() {
            self.error_log.report(Err(error));
        }
    }

    fn advance(&mut self) -> Result<()> {
        if let Some(child) = &mut self.child {
            let Some(status) = child.try_wait()? else { return Ok(()) };
            self.child = None;
            ensure!(
                status.success(),
                "`scull retrain` ended with {status}; run it by hand to see why"
            );
            self.error_log.report(Ok(()));
        }
        let config = self.agent.config();
        let is_due =
            |every: Duration| self.last.is_none_or(|last| last.elapsed() >= every.min(LONGEST_GAP));
        if config.retrain.every.is_some_and(is_due) {
            self.last = Some(Instant::now());
            let mut command = Command::new("nice");
            command
                .arg(env::current_exe()?)
                .args(["retrain", "--scheduled", "--state"])
                .arg(&self.agent.state_dir);
            command
                .args(config.path.iter().flat_map(|path| ["--config".as_ref(), path.as_os_str()]));
            self.child = Some(command.stdin(Stdio::null()).stdout(Stdio::null()).spawn()?);
        }
        Ok(())
    }
}

impl Drop for Retraining {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().and_then(|()| child.wait()).ok();
        }
    }
}
