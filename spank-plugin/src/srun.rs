//! In srun, as the user: the verdict on a step, asked once for all of its tasks.

use std::env;

use anyhow::{Result, ensure};
use scull_protocol::{Answer, Moment, StepStart};
use slurm_spank::SpankHandle;

use crate::{
    choice, cluster, environment,
    options::{self, Command, Options},
    settings::ask_agent,
    step, submission, terminal,
};

#[derive(Default)]
pub struct Srun {
    name: Option<String>,
    cpu_khz: Option<u32>,
    is_heterogeneous: bool,
    is_elsewhere: bool,
}

impl Srun {
    pub fn before_allocation(&mut self, spank: &SpankHandle) -> Result<()> {
        choice::exit_if_wrong(spank);
        let (_, words) = options::command_line();
        let options = Options::from_variables(Command::Srun, |name| env::var(name).ok())
            .overridden_by(Options::parse(Command::Srun, &words).0);
        self.cpu_khz = submission::cpu_khz(&options);
        self.name = options.get("job-name").map(Into::into);
        self.is_elsewhere =
            cluster::is_elsewhere(&options, env::var("SLURM_CLUSTER_NAME").ok().as_deref());

        // srun shows the plugin just one component of such a step, and passes its notes on to
        // that one alone. So each component asks for itself, from its first task.
        self.is_heterogeneous = words.iter().any(|word| word == ":")
            || options.get("het-group").is_some_and(|groups| groups.contains([',', '-']));
        if self.is_heterogeneous {
            let name = self.name.as_deref().unwrap_or("");
            environment::export(environment::HETEROGENEOUS_STEP, name);
        }
        Ok(())
    }

    pub fn before_step(&self, spank: &SpankHandle) -> Result<()> {
        // Its job id would name some other job here.
        ensure!(!self.is_elsewhere, "it may run on another cluster");
        if self.is_heterogeneous || !step::is_numbered(spank.job_stepid()?) {
            return Ok(());
        }
        let step =
            StepStart { cpu_khz: self.cpu_khz, ..step::describe(spank, self.name.as_deref())? };
        let number = step.number;
        let reply = ask_agent(spank, &choice::request(spank, Moment::Step(step)))?;
        reply.acknowledge_after(|answer| match answer {
            Answer::Pass => {}
            Answer::Warn { message } => terminal::tell(message),
            Answer::Stop { message } => {
                terminal::tell(message);
                // An exit here would leak the step and block the next srun, so each task exits.
                environment::export(environment::REFUSED_STEP, &number.to_string());
            }
        });
        Ok(())
    }
}
