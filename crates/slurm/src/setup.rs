//! How the cluster is configured, and what this user may do on it.

use std::path::PathBuf;

use anyhow::{Context, Result};
use nix::unistd::{User, geteuid};

use crate::Client;

/// What a user may do to other users' jobs, from least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rights {
    /// See them, unless the site keeps them private.
    User,
    /// Also cancel, signal, requeue and hold a job.
    Operator,
    /// Also change a node.
    Admin,
    /// Also write into its output, and cancel or signal one step.
    SlurmUser,
}

/// The parts of slurm.conf that bear on scull.
#[derive(Debug, Clone)]
pub struct Setup {
    /// Slurm's release.
    pub version: String,
    /// Who runs slurmctld.
    pub slurm_user: String,
    /// Whether ordinary users see only their own jobs.
    pub jobs_are_private: bool,
    /// Whether any job may have its first node manage its steps.
    pub allows_stepmgr: bool,
    /// Where SPANK plugins are listed.
    pub plugstack: PathBuf,
    /// The first controller, as `name` or `name(address)`.
    pub controller: String,
    /// Whether jobs may share a node.
    pub shares_nodes: bool,
    /// Whether it keeps accounts in slurmdbd, and whether those count GPUs.
    pub has_slurmdbd: bool,
    /// See [`Setup::has_slurmdbd`].
    pub counts_gpus: bool,
    /// Where slurmctld keeps its state.
    pub state_folder: PathBuf,
    /// Whether the accounts keep each batch job's environment.
    pub keeps_environments: bool,
    /// munged's socket, where slurm.conf names one.
    pub munge_socket: Option<String>,
}

impl Client {
    /// As slurmctld has it.
    pub fn setup(&self) -> Result<Setup> {
        let output = self.run("scontrol", &["show", "config"])?;
        let value = |key: &str| {
            let mut pairs = output.lines().filter_map(|line| line.split_once('='));
            let (_, value) = pairs.find(|(name, _)| name.trim() == key)?;
            Some(value.trim()).filter(|value| *value != "(null)")
        };
        let required = |key: &str| value(key).with_context(|| format!("scontrol shows no {key}"));
        let version = required("SLURM_VERSION")?;
        Ok(Setup {
            version: version.to_owned(),
            // `sbatch --stepmgr` needs no more than this.
            allows_stepmgr: version >= "24.05"
                && value("PrologFlags").is_some_and(|it| it.contains("Contain")),
            slurm_user: required("SlurmUser")?.split('(').next().unwrap_or_default().to_owned(),
            jobs_are_private: value("PrivateData").is_some_and(|what| what.contains("jobs")),
            controller: value("SlurmctldHost[0]").unwrap_or_default().to_owned(),
            shares_nodes: value("SelectType").is_some_and(|it| it.contains("cons_")),
            has_slurmdbd: value("AccountingStorageType").is_some_and(|it| it.ends_with("slurmdbd")),
            counts_gpus: value("AccountingStorageTRES").is_some_and(|it| it.contains("gres/gpu")),
            state_folder: value("StateSaveLocation").unwrap_or_default().into(),
            keeps_environments: value("AccountingStoreFlags")
                .is_some_and(|flags| flags.contains("job_env")),
            munge_socket: value("AuthInfo").and_then(|info| {
                let mut paths = info.split(',').map(|it| it.trim_start_matches("socket="));
                paths.find(|it| it.starts_with('/')).map(str::to_owned)
            }),
            plugstack: PathBuf::from(required("SLURM_CONF")?)
                .with_file_name("")
                .join(value("PlugStackConfig").unwrap_or("plugstack.conf")),
        })
    }

    /// Those of the user that runs this process.
    pub fn rights(&self, setup: &Setup) -> Result<Rights> {
        let name = User::from_uid(geteuid())?.context("this user has no name")?.name;
        if geteuid().is_root() || name == setup.slurm_user {
            return Ok(Rights::SlurmUser);
        }
        Ok(match self.show_accounts(&["user", &name, "format=adminlevel"])? {
            level if level.starts_with("Admin") => Rights::Admin,
            level if level.starts_with("Operator") => Rights::Operator,
            _ => Rights::User,
        })
    }

    /// The names of the partitions, accounts, QOS and reservations, in that order.
    pub fn names(&self) -> Result<[Vec<String>; 4]> {
        let of_controller = |kind, key: &str| {
            let listed = self.run("scontrol", &["--all", "--oneliner", "show", kind])?;
            let names = listed.split_whitespace().filter_map(|pair| pair.strip_prefix(key));
            anyhow::Ok(names.map(str::to_owned).collect())
        };
        let of_accounts = |kind, format| {
            anyhow::Ok(self.show_accounts(&[kind, format])?.lines().map(str::to_owned).collect())
        };
        Ok([
            of_controller("partition", "PartitionName=")?,
            of_accounts("account", "format=account")?,
            of_accounts("qos", "format=name")?,
            of_controller("reservation", "ReservationName=")?,
        ])
    }

    /// What `sacctmgr show` prints, with no header and `|` between its fields.
    pub(crate) fn show_accounts(&self, what: &[&str]) -> Result<String> {
        self.run("sacctmgr", &[&["--noheader", "--parsable2", "show"], what].concat())
    }

    /// Whether sbatch on this host loads the plugin, and what it complains of. Slurm refuses a
    /// plugin that was built for another release.
    pub fn loads_plugin(&self) -> Result<(bool, String)> {
        let (help, complaints) = self.run_for_both("sbatch", &["--help"])?;
        Ok((help.contains("--scull"), complaints))
    }
}
