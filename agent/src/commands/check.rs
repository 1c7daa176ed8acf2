//! `scull check`: whether the site is set up, and how to fix what isn't.

mod agent;
mod clock;
mod feeds;
mod finding;
mod hours;
mod idle_power;
mod logs;
mod nodes;
mod plugin;
mod probes;
mod promises;
mod rights;
mod rules;
mod slurm;
mod source;

use anyhow::{Result, ensure};
use scull_cluster::{count, printable};
use scull_telemetry::Subject;
use serde::Serialize;

use self::finding::{Finding, Status};
use crate::context::Context;

/// Gives `None` where the config leaves it nothing to check. An error is a failed check.
type Check = fn(&Context) -> Result<Option<Finding>>;

const CHECKS: &[(&str, Check)] = &[
    ("slurm", slurm::check),
    ("accounting", slurm::check_accounting),
    ("rights", rights::check),
    ("rules", rules::check),
    ("plugin", plugin::check),
    ("store", agent::check_store),
    ("models", agent::check_models),
    ("promises", promises::check),
    ("munge", agent::check_munge),
    ("agent", agent::check_running),
    ("stops", agent::check_stops),
    ("reload", agent::check_reload),
    ("letters", agent::check_email),
    ("probes", probes::check),
    ("node_power", |context| feeds::check(context, Subject::Nodes)),
    ("idle_power", idle_power::check),
    ("job_cpu", |context| feeds::check(context, Subject::JobCpu)),
    ("job_gpu", |context| feeds::check(context, Subject::JobGpu)),
    ("job_gpu_power", |context| feeds::check(context, Subject::JobGpuPower)),
    ("clock", clock::check),
    ("judged_hours", hours::check),
    ("node_failures", nodes::check_failures),
    ("node_sensors", nodes::check_sensors),
    ("logs", logs::check),
];

#[derive(Serialize)]
struct Checked {
    name: &'static str,
    #[serde(flatten)]
    finding: Finding,
}

#[derive(Serialize)]
struct Results {
    ok: bool,
    checks: Vec<Checked>,
}

pub fn run(context: &Context) -> Result<()> {
    let run_one = |&(name, check): &(_, Check)| {
        let finding = check(context).unwrap_or_else(|error| Some(Finding::of_error(&error)))?;
        Some(Checked { name, finding })
    };
    let checks: Vec<_> = CHECKS.iter().filter_map(run_one).collect();
    let failed = checks.iter().filter(|check| check.finding.status == Status::Failed).count();
    context.print(&Results { ok: failed == 0, checks }, Results::text)?;
    ensure!(failed == 0, "{} failed", count(failed as u64, "check"));
    Ok(())
}

impl Results {
    fn text(&self) -> String {
        // The JSON keeps its released names.
        let title = |name| match name {
            "letters" => "mail",
            "node_power" => "power",
            _ => name,
        };
        let width = self.checks.iter().map(|check| title(check.name).len()).max().unwrap_or(0);
        let mut text = String::new();
        for Checked { name, finding } in &self.checks {
            let mut margin = format!("{:7}  {:width$}", finding.status.name(), title(name));
            for line in finding.lines() {
                text += &format!("{margin}  {}\n", printable(&line));
                margin = " ".repeat(margin.len());
            }
        }
        text
    }
}
