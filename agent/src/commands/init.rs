//! `scull init`: a first config, for shadow mode with the probe.

use std::{
    fs::{self, Permissions},
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use nix::unistd::gethostname;
use scull_cluster::count;
use scull_protocol::{Munge, USUAL_PORT};
use scull_slurm::Setup;
use serde_json::json;
use tempfile::NamedTempFile;

use crate::{
    config::{Config, DEFAULT_PATH},
    output,
};

#[derive(clap::Args)]
pub struct Args {
    /// Print the config, and write nothing
    #[arg(long)]
    print: bool,
    /// Replace a config that has settings; the old one is kept beside it
    #[arg(long, conflicts_with = "print")]
    force: bool,
}

struct Site {
    setup: Setup,
    host: String,
    nodes: usize,
    gpu_nodes: usize,
}

pub fn run(args: &Args, path: Option<PathBuf>, state: Option<PathBuf>, json: bool) -> Result<()> {
    let path = path.unwrap_or(DEFAULT_PATH.into());
    let site = Site::look()
        .context("can't look at the cluster; run this on a host where `sinfo` works")?;
    let state = state.map(std::path::absolute).transpose()?;
    let (config, notes) = (site.config(state.as_deref()), site.notes());
    if !args.print {
        write(&path, &config, args.force)
            .with_context(|| format!("can't write {}", path.display()))?;
    }
    let written = (!args.print).then_some(&path);
    output::line(&match written {
        _ if json => json!({ "path": written, "config": config, "notes": notes }).to_string(),
        None => {
            notes.iter().for_each(|it| note!("{it}"));
            config.trim_end().to_owned()
        }
        Some(path) => {
            let notes: String = notes.iter().map(|it| format!("{it}\n")).collect();
            format!(
                "Found {}.\nWrote {}, for shadow mode.\n{notes}\n{}",
                site.words(),
                path.display(),
                site.next_steps(path)
            )
        }
    })
}

fn write(path: &Path, config: &str, force: bool) -> Result<()> {
    let folder = std::path::absolute(path)?.parent().context("it is no file")?.to_owned();
    if path.exists() {
        // The package's own file sets only the mode.
        let is_blank = |old: toml::Table| {
            old.iter().all(|(key, it)| key == "mode" && it.as_str() == Some("shadow"))
        };
        let old = scull_input::text_at(path)?;
        if old != config && !old.parse().is_ok_and(is_blank) {
            ensure!(
                force,
                "it has settings already. --print shows the new one, and --force replaces it"
            );
            let copy = (1..)
                .map(|nth| path.with_extension(format!("toml.old{nth}")))
                .find(|it| !it.exists());
            fs::copy(path, copy.context("no name is free for a copy")?)?;
        }
    }
    let hint = "run this as root, or name another file with --config";
    let mut file =
        fs::create_dir_all(&folder).and_then(|()| NamedTempFile::new_in(&folder)).context(hint)?;
    file.write_all(config.as_bytes())?;
    file.as_file().set_permissions(Permissions::from_mode(0o644))?;
    Ok(file.persist(path).map(drop)?)
}

impl Site {
    fn look() -> Result<Site> {
        let slurm = Config::default().slurm_client();
        let (setup, nodes) = (slurm.setup()?, slurm.inventory()?);
        let gpu_nodes =
            nodes.values().filter(|it| it.hardware.as_ref().is_some_and(|it| it.gpus > 0)).count();
        Ok(Site {
            setup,
            host: gethostname()?.to_string_lossy().into_owned(),
            nodes: nodes.len(),
            gpu_nodes,
        })
    }

    fn words(&self) -> String {
        let gpus = if self.gpu_nodes > 0 {
            format!(", {} with GPUs", self.gpu_nodes)
        } else {
            String::new()
        };
        let shared = if self.setup.shares_nodes { ", which jobs may share" } else { "" };
        format!(
            "Slurm {} and {}{gpus}{shared}",
            self.setup.version,
            count(self.nodes as u64, "node")
        )
    }

    /// The plugin's line has the last word on where the agent is.
    fn address(&self) -> (String, u16) {
        let given = self.setup.plugin_argument("agent");
        let given = given.as_deref().and_then(|it| it.rsplit_once(':'));
        let given = given.and_then(|(host, port)| Some((host.to_owned(), port.parse().ok()?)));
        given.unwrap_or((self.host.clone(), USUAL_PORT))
    }

    fn config(&self, state: Option<&Path>) -> String {
        let (setup, (host, port)) = (&self.setup, self.address());
        let set = |key: &str, value: Option<&str>| {
            value.map_or(String::new(), |it| format!("{key} = {}\n", toml::Value::from(it)))
        };
        let state = set("state_dir", state.and_then(Path::to_str));
        let conf = set("slurm.conf", std::env::var("SLURM_CONF").ok().as_deref());
        let user = set("agent_user", Some(&*setup.slurm_user).filter(|it| *it != "slurm"));
        let munge = set("munge_socket", setup.munge_socket.as_deref());
        let agent = set("agent", Some(&format!("{host}:{port}")));
        let plugin = match setup.plugin_line() {
            Some(_) => format!(
                "\n# plugstack.conf lists the plugin, which gives users --scull.\n[plugin]\nlisten = \"0.0.0.0:{port}\"\n"
            ),
            None => String::new(),
        };
        format!(
            r#"# scull's settings, for {}.
# /usr/share/doc/scull/manual/reference/configuration.md has every key.

# "shadow" records what scull would do, and touches no job. "enforce" warns and stops.
mode = "shadow"
{state}{conf}
# The level of a job that names none. Set it to "notify" before you first enforce.
[levels]
default = "balanced"

# Stuck jobs count as ones to stop, and not only to warn.
[progress]
stop = true

# Where the probes report, and where users' commands ask. Copy this file to the login nodes.
[access]
listen = "0.0.0.0:{port}"
{agent}{user}{munge}
# The probes give each job's CPU and GPU use, and a node's power where it has a meter.
[power]
source = "probe"
{plugin}"#,
            self.words()
        )
    }

    /// What stands in the way, if anything.
    fn notes(&self) -> Vec<String> {
        let Setup { has_slurmdbd, counts_gpus, slurm_user, munge_socket, .. } = &self.setup;
        let socket = munge_socket.as_deref().unwrap_or(Munge::DEFAULT_SOCKET);
        let all = [
            (
                !has_slurmdbd,
                "Slurm keeps no accounts in slurmdbd, which the agent needs.".to_owned(),
            ),
            (
                !Path::new(socket).exists(),
                format!(
                    "munged is not at {socket}. The agent and the probes need it, also under auth/slurm."
                ),
            ),
            (
                self.gpu_nodes > 0 && !counts_gpus,
                "Add gres/gpu to AccountingStorageTRES, so that scull knows which jobs have GPUs."
                    .to_owned(),
            ),
            (
                slurm_user != "slurm",
                format!(
                    "SlurmUser is {slurm_user}. Give the unit User={slurm_user} with `systemctl edit scull`."
                ),
            ),
        ];
        all.into_iter().filter(|it| it.0).map(|it| format!("Note: {}", it.1)).collect()
    }

    fn next_steps(&self, path: &Path) -> String {
        let (setup, (host, port)) = (&self.setup, self.address());
        let short = |name: &str| name.split(['.', '(']).next().map(str::to_owned);
        let is_where_probes_look =
            short(&setup.controller) == short(&self.host) && port == USUAL_PORT;
        let probe = [
            (!is_where_probes_look).then(|| format!("SCULL_AGENT={host}:{port}")),
            (setup.slurm_user != "slurm").then(|| format!("SCULL_AGENT_USER={}", setup.slurm_user)),
            setup.munge_socket.as_ref().map(|it| format!("SCULL_MUNGE_SOCKET={it}")),
        ];
        let lines = probe.into_iter().flatten().collect::<Vec<_>>().join("' '");
        let conf = if lines.is_empty() {
            lines
        } else {
            format!("  printf '%s\\n' '{lines}' >>/etc/scull/probe.conf\n")
        };
        let start = match path == Path::new(DEFAULT_PATH) {
            true => "systemctl enable --now scull".to_owned(),
            false => format!("scull --config {} agent", path.display()),
        };
        format!(
            "Next, on this host:\n  {start}\nOn each compute node, with the scull-probe package:\n{conf}  systemctl enable --now scull-probe\n\
             Then `scull check`, as {}, tries it all.",
            setup.slurm_user
        )
    }
}
