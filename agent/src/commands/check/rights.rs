//! Whether this user may do what the config asks.

use anyhow::Result;
use scull_policy::rules::Action;
use scull_slurm::Rights;

use super::finding::{Finding, Status};
use crate::{config::Mode, context::Context};

pub fn check(context: &Context) -> Result<Option<Finding>> {
    let (config, slurm) = (&context.config, context.config.slurm_client());
    let setup = slurm.setup()?;
    let rights = slurm.rights(&setup)?;
    let mut finding = Finding::new(
        [
            "this user is an ordinary one",
            "this user is an Operator",
            "this user is an Admin",
            "this user may do all that SlurmUser may",
        ][rights as usize],
    );
    let as_slurm_user = format!("run the agent, and this check, as {}", setup.slurm_user);
    let mut lacks = |needed, status, what: &str, or: &str| {
        if rights < needed {
            finding.add_problem(
                status,
                format!("it can't {what}"),
                format!("{as_slurm_user}, or {or}"),
            );
        }
    };
    let as_operator = "`sacctmgr modify user NAME set AdminLevel=Operator`";
    if setup.jobs_are_private {
        lacks(Rights::Operator, Status::Failed, "see other users' jobs", as_operator);
    }
    if config.mode == Mode::Enforce {
        let actions: Vec<_> = config
            .rules
            .iter()
            .filter_map(|rule| rule.action)
            .chain([config.stop.action])
            .collect();
        if actions.iter().any(|&action| action != Action::Notify) {
            lacks(Rights::Operator, Status::Failed, "cancel, requeue or hold a job", as_operator);
        }
        let nodes = config.nodes.clone().unwrap_or_default();
        if nodes.reserves() || nodes.updates_jobs() {
            lacks(
                Rights::Operator,
                Status::Failed,
                "reserve nodes or update a waiting job",
                as_operator,
            );
        }
        if nodes.placement.enabled {
            let as_admin = "`sacctmgr modify user NAME set AdminLevel=Admin`";
            lacks(Rights::Admin, Status::Failed, "change a node's weight", as_admin);
        }
        if config.checkpoint.enabled {
            lacks(
                Rights::SlurmUser,
                Status::Failed,
                "ask a step to checkpoint",
                "turn checkpoint.enabled off",
            );
        }
        if config.logs.drain {
            lacks(Rights::Admin, Status::Failed, "drain a node", "turn logs.drain off");
        }
        let has_letters = config.mail.is_some() || config.webhook.is_some();
        let (status, or) = if has_letters {
            (Status::Warning, "rely on letters")
        } else {
            (Status::Failed, "set up [mail] or [webhook]")
        };
        lacks(Rights::SlurmUser, status, "write into a job's output", or);
        let status =
            if actions.contains(&Action::CancelStep) { Status::Failed } else { Status::Warning };
        lacks(Rights::SlurmUser, status, "cancel or signal one step", "use no action cancel_step");
    }
    Ok(Some(finding))
}
