//! What Slurm has kept of how a job was submitted.

use std::{collections::BTreeMap, fs, path::PathBuf};

use anyhow::{Result, bail};
use scull_cluster::ActiveJob;
use scull_engine::{Needed, SubmitTexts};

use crate::{Client, client::Delimiter};

/// How Slurm says that it will never give this user a script.
const REFUSALS: [&str; 3] = ["Invalid user id", "permission denied", "script not specified"];

/// What is the same for every job of a cluster.
#[derive(Debug, Clone)]
pub struct SubmitSite {
    state_folder: PathBuf,
    keeps_environments: bool,
    may_have_plugin: bool,
}

impl Client {
    /// `has_plugin` is the config's word. Slurm's own is asked too, since it may be left out there.
    pub fn submit_site(&self, has_plugin: bool) -> Result<SubmitSite> {
        let setup = self.setup()?;
        let loads_it = || self.loads_plugin().map_or(true, |(loads, _)| loads);
        Ok(SubmitSite {
            may_have_plugin: has_plugin || setup.plugin_line().is_some() || loads_it(),
            keeps_environments: setup.keeps_environments,
            state_folder: setup.state_folder,
        })
    }

    /// Those of a job, which for a heterogeneous one is its leader. It fails only if slurmctld does.
    pub fn submit_texts(
        &self,
        site: &SubmitSite,
        job: &ActiveJob,
        needed: Needed,
    ) -> Result<SubmitTexts> {
        let mut texts =
            SubmitTexts { may_have_plugin: site.may_have_plugin, ..SubmitTexts::default() };
        if !job.interactive {
            texts.script = self.script_of(job)?;
            texts.environment = self.environment_of(site, job);
        }
        // A waiting job has no steps, and its environment shows all that its submit line would.
        let is_settled = !job.running && texts.environment.is_some();
        if needed == Needed::Accounts
            && !is_settled
            && let Ok((submit_line, steps)) = self.submit_lines(job)
        {
            (texts.submit_line, texts.steps) = (submit_line, Some(steps));
        }
        Ok(texts)
    }

    /// Only its owner, an Operator and SlurmUser may read it.
    fn script_of(&self, job: &ActiveJob) -> Result<Option<String>> {
        let id = job.id.leader().unwrap_or(job.raw_id).0.to_string();
        // scontrol may report a failure on stderr alone.
        let read = self.run_for_both("scontrol", &["write", "batch_script", &id, "-"]);
        match read.unwrap_or_else(|error| (String::new(), error.to_string())) {
            (_, complaint) if REFUSALS.iter().any(|refusal| complaint.contains(refusal)) => {
                Ok(None)
            }
            (script, complaint) if script.is_empty() => {
                bail!("can't read the script of job {id}: {complaint}")
            }
            (script, _) => Ok(Some(script)),
        }
    }

    /// No command shows it, unless the accounts keep it. SlurmUser can read slurmctld's own copy, which
    /// is a count and then the variables, each with a zero byte after it.
    fn environment_of(&self, site: &SubmitSite, job: &ActiveJob) -> Option<Vec<String>> {
        let number: u32 = job.id.submission().parse().ok()?;
        let path = site.state_folder.join(format!("hash.{}/job.{number}/environment", number % 10));
        let text = match fs::read(path) {
            Ok(bytes) => String::from_utf8_lossy(bytes.get(size_of::<u32>()..)?).into_owned(),
            Err(_) if site.keeps_environments => {
                let shown = self.run(
                    "sacct",
                    &["--allusers", "--local", "--env-vars", &format!("--jobs={number}")],
                );
                shown.ok().filter(|text| text.contains("SLURM_"))?
            }
            Err(_) => return None,
        };
        let variables =
            text.split(['\0', '\n']).filter(|variable| SubmitTexts::needs_variable(variable));
        Some(variables.map(str::to_owned).collect())
    }

    /// The job's own, and that of each srun of this run.
    fn submit_lines(&self, job: &ActiveJob) -> Result<(Option<String>, BTreeMap<u32, String>)> {
        let delimiter = Delimiter::random();
        let id = if job.running { job.id.whole() } else { job.id.submission() };
        let (jobs, delimit) =
            (format!("--jobs={id}"), format!("--delimiter={}", delimiter.as_str()));
        let options = [
            "--allusers",
            "--local",
            "--noheader",
            "--parsable",
            "--format=JobID,Start,SubmitLine",
        ];
        let only_jobs = (!job.running).then_some("--allocations");
        let output =
            self.run("sacct", &[&options[..], &[&jobs, &delimit], only_jobs.as_slice()].concat())?;
        let (mut own, mut steps) = (None, BTreeMap::<u32, String>::new());
        for [id, start, line] in delimiter.rows(&output)? {
            match id.split_once('.').map(|(_, step)| step.split('+').next().unwrap_or(step).parse())
            {
                None if !line.is_empty() => own = Some(line.to_owned()),
                Some(Ok(number)) if start.parse().is_ok_and(|start: i64| start >= job.start) => {
                    *steps.entry(number).or_default() += &format!("{line} ");
                }
                _ => {}
            }
        }
        Ok((own, steps))
    }
}
