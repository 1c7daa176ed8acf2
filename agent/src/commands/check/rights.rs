//! Whether this user may do what the config asks.

use anyhow::Result;
use scull_engine::Action;
use scull_slurm::Rights;

use super::finding::{
    Finding,
    Status::{Failed, Warning},
};
use crate::{config::Mode, context::Context};

pub fn check(context: &Context) -> Result<Option<Finding>> {
    let (config, slurm) = (&context.config, context.config.slurm_client());
    let setup = slurm.setup()?;
    let rights = slurm.rights(&setup)?;
    let mut finding = Finding::new(match rights {
        Rights::User => "this user is an ordinary one",
        Rights::Operator => "this user is an Operator",
        Rights::Admin => "this user is an Admin",
        Rights::SlurmUser => "this user may do all that SlurmUser may",
    });
    let mut lacks = |needed, status, what: &str, or: &str| {
        if rights < needed {
            let fix = format!("run the agent, and this check, as {}, or {or}", setup.slurm_user);
            finding.add_problem(status, format!("it can't {what}"), &fix);
        }
    };
    let as_operator = "`sacctmgr modify user NAME set AdminLevel=Operator`";
    if setup.jobs_are_private {
        lacks(Rights::Operator, Failed, "see other users' jobs", as_operator);
    }
    if config.mode == Mode::Enforce {
        let mut actions = vec![config.stop.action];
        actions.extend(config.rules.iter().filter_map(|rule| rule.action));
        if actions.iter().any(|&action| action != Action::Notify) {
            lacks(Rights::Operator, Failed, "cancel, requeue or hold a job", as_operator);
        }
        let nodes = config.nodes.clone().unwrap_or_default();
        if nodes.reserves() || nodes.updates_jobs() {
            lacks(Rights::Operator, Failed, "reserve nodes or update a waiting job", as_operator);
        }
        if nodes.placement.enabled {
            let as_admin = "`sacctmgr modify user NAME set AdminLevel=Admin`";
            lacks(Rights::Admin, Failed, "change a node's weight", as_admin);
        }
        if config.checkpoint.enabled {
            let or = "turn checkpoint.enabled off";
            lacks(Rights::SlurmUser, Failed, "ask a step to checkpoint", or);
        }
        if config.logs.drain {
            lacks(Rights::Admin, Failed, "drain a node", "turn logs.drain off");
        }
        let (status, or) = match (&config.mail, &config.webhook) {
            (None, None) => (Failed, "set up [mail] or [webhook]"),
            _ => (Warning, "rely on letters"),
        };
        lacks(Rights::SlurmUser, status, "write into a job's output", or);
        let status = if actions.contains(&Action::CancelStep) { Failed } else { Warning };
        lacks(Rights::SlurmUser, status, "cancel or signal one step", "use no action cancel_step");
    }
    Ok(Some(finding))
}
