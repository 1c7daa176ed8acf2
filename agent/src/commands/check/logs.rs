//! Whether lines come in, and whether predictions may be acted on.

use anyhow::Result;
use scull_store::Store;

use super::finding::{Finding, Status};
use crate::{context::Context, daemon::log_prediction::Heard, log_site};

pub fn check(context: &Context) -> Result<Option<Finding>> {
    let logs = &context.config.logs;
    if !logs.intake.is_set_up() {
        return Ok(None);
    }
    logs.intake.key()?;
    log_site::nodes(None, logs)?;
    let store = Store::open(&context.state_dir)?;
    let heard = Heard::load(&store)?.unwrap_or_default();
    let mut finding = Finding::new(format!("the agent has read {}", heard.counts.words()));
    let mut warn = |problem: String, fix: &str| finding.add_problem(Status::Warning, problem, fix);
    for file in &logs.intake.files {
        if let Err(error) = std::fs::File::open(&file.path) {
            warn(format!("{}: {error}", file.path.display()), "let the agent's user read it");
        }
    }
    if 2 * heard.of_no_node > heard.counts.lines {
        warn(
            "most lines name no node of Slurm's".to_owned(),
            "list the nodes' other names in logs.names",
        );
    }
    if heard.stale > heard.vouched {
        warn(
            "most vouched lines are minutes from their own time".to_owned(),
            "check the nodes' clocks and zones",
        );
    }
    if logs.act && heard.vouched == 0 {
        warn(
            "no line that may be acted on has come".to_owned(),
            "have rsyslog add the key, as in docs/logs.md",
        );
    }
    if let (true, Err(why)) = (logs.act, log_site::warrant(&store, logs)?) {
        warn(
            format!("predictions only inform: {why}"),
            "run `scull logs learn` and `scull logs replay` on this site's logs",
        );
    }
    Ok(Some(finding))
}
