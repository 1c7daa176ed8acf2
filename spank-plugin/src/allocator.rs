//! In sbatch and salloc, as the user: the verdict at submit.

use std::{env, io::IsTerminal, mem, path::Path};

use anyhow::{Result, ensure};
use scull_protocol::{Answer, Moment, Submission, work_digest};
use slurm_spank::SpankHandle;

use crate::{
    choice, cluster, environment, exit_failing,
    options::{self, Command, Options},
    script,
    settings::ask_agent,
    submission, terminal,
};

#[derive(Default)]
pub struct Allocator {
    asked: bool,
}

impl Allocator {
    /// Runs once for each component of a heterogeneous job, which is judged by its first.
    pub fn before_submit(&mut self, spank: &SpankHandle) -> Result<()> {
        choice::exit_if_wrong(spank);
        if mem::replace(&mut self.asked, true) {
            return Ok(());
        }
        let (program, words) = options::command_line();
        let command = match Path::new(&program).file_name().and_then(|name| name.to_str()) {
            Some(name) if name.contains("sbatch") => Command::Sbatch,
            Some(name) if name.contains("salloc") => Command::Salloc,
            _ => return Ok(()),
        };
        let (given, operand) = Options::parse(command, &words);
        let (text, in_script) = match (command, given.get("wrap")) {
            (Command::Sbatch, None) => {
                let text = script::read(operand);
                let directives = text.as_deref().map(script::directives).unwrap_or_default();
                (text, directives)
            }
            (Command::Sbatch, Some(wrapped)) => (Some(wrapped.to_owned()), Vec::new()),
            _ => (Some(format!("{program} {}", words.join(" "))), Vec::new()),
        };
        // The operand is one of the words themselves, and the script's arguments follow it.
        let is_script = |word: &&String| {
            command == Command::Sbatch && operand.is_some_and(|path| std::ptr::eq(path, &***word))
        };
        let arguments = words.iter().skip_while(|word| !is_script(word)).skip(1);
        let arguments = arguments.map(String::as_str).collect::<Vec<_>>().join(" ");
        let work = text.map(|text| work_digest(&text, &arguments));
        let options = Options::parse(command, &in_script)
            .0
            .overridden_by(Options::from_variables(command, |name| env::var(name).ok()))
            .overridden_by(given);
        if options.get("test-only").is_some() {
            return Ok(());
        }
        ensure!(!cluster::is_elsewhere(&options, None), "it may go to another cluster");

        let described = submission::describe(command, &options, operand);
        let submitter =
            described.dependency.as_ref().and_then(|_| env::var("SLURM_JOB_ID").ok()?.parse().ok());
        let moment = Moment::Submit(Submission { work, submitter, ..described });
        let reply = ask_agent(spank, &choice::request(spank, moment))?;
        let refused = matches!(reply.answer, Answer::Stop { .. });
        // Programs parse what sbatch prints. salloc's stderr is already the job's output.
        let defer = command == Command::Sbatch && !std::io::stderr().is_terminal();
        reply.acknowledge_after(|answer| match answer {
            Answer::Pass => {}
            Answer::Warn { message } if defer => {
                environment::export(environment::DEFERRED_WARNING, &terminal::printable(message));
            }
            Answer::Warn { message } | Answer::Stop { message } => terminal::tell(message),
        });
        if refused {
            exit_failing();
        }
        Ok(())
    }
}
