//! Whether the plugin is installed as it should be, on this host.

use anyhow::Result;
use nix::unistd::{User, geteuid};

use super::finding::{Finding, Status};
use crate::context::Context;

pub fn check(context: &Context) -> Result<Option<Finding>> {
    let (config, slurm) = (&context.config, context.config.slurm_client());
    let setup = slurm.setup()?;
    let plugstack = setup.plugstack.display();
    let (mut finding, version) = (Finding::default(), &setup.version);
    match (setup.plugin_line(), &config.plugin) {
        // A configless host with neither slurmd nor sackd keeps no copy of the file.
        (None, _) if slurm.loads_plugin()?.0 => finding.warn(
            format!("sbatch loads it, but its line can't be checked: {plugstack} is not here"),
            "run this check on the controller too",
        ),
        (Some(line), Some(_)) if line.split_whitespace().any(|word| word == "off") => {
            let fix = "remove `off` from its line";
            finding.warn("it is switched off, so no job is reported or judged", fix);
        }
        (None, None) => {
            return Ok(Some(Finding::new("not installed, so only running steps are judged")));
        }
        (None, Some(_)) => finding.fail(
            format!("{plugstack} doesn't list it, so no job is reported or judged"),
            "add the line in docs/reference/plugin.md, or remove [plugin]",
        ),
        (Some(_), None) => {
            let problem = format!(
                "{plugstack} lists it, but the config has no [plugin], so no job is judged before it runs, \
                 and a job is left alone unless Slurm's record shows its level"
            );
            finding.warn(problem, "set plugin.listen");
        }
        (Some(line), Some(plugin)) => {
            if !line.starts_with("optional") {
                let problem = "it isn't listed as optional, so a node that lacks it would drain";
                finding.fail(problem, "begin its line with `optional`");
            }
            let (named, own) =
                (setup.plugin_argument("agent_user").unwrap_or("slurm".into()), geteuid());
            if named != own.to_string()
                && User::from_name(&named)?.is_none_or(|user| user.uid != own)
            {
                finding.fail(
                    format!("it speaks only to an agent run by {named}, and this is another user"),
                    "run the agent and this check as that user, or mend agent_user=",
                );
            }
            let address = setup.plugin_argument("agent");
            let given = address.as_deref().and_then(|address| address.rsplit(':').next());
            let port = plugin.listen.port().to_string();
            if given != Some(&port) {
                let problem = format!("its line doesn't name the agent's port, {port}");
                finding.fail(problem, "give it agent=HOST:PORT");
            }
            if let (false, complaint) = slurm.loads_plugin()? {
                let fix = format!(
                    "build it against the headers of Slurm {version}, and copy it to every node"
                );
                finding.fail(format!("sbatch doesn't load it: {}", complaint.trim()), &fix);
            }
        }
    }
    let fine = Finding::new(format!("listed as optional, and Slurm {version} loads it"));
    Ok(Some(if finding.status == Status::Ok { fine } else { finding }))
}
