//! What Slurm has kept of how a job was submitted: its submit line, its script and its environment.
//! An owner's options are there whether or not the plugin reached the agent.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, LazyLock},
};

use regex::Regex;
use scull_cluster::{ActiveJob, JobId, Level, Text};
use scull_submission::{SIGNALS, commands_of, work_digest};

use crate::idle_by_design;

/// How Slurm passes `--scull` on to a job's sruns, and to the jobs that it submits.
const VARIABLE: &str = "_SLURM_SPANK_OPTION_scull_scull";

/// What could be read of one job. `None` is what Slurm doesn't give.
#[derive(Debug, Clone, Default)]
#[allow(missing_docs)]
pub struct SubmitTexts {
    pub submit_line: Option<String>,
    pub script: Option<String>,
    /// Its variables, each as `NAME=value`. Only scull's own are needed.
    pub environment: Option<Vec<String>>,
    /// The command line of each srun of this run so far.
    pub steps: Option<BTreeMap<u32, String>>,
    /// False where Slurm is known to have no plugin, so that no job can inherit an option.
    pub may_have_plugin: bool,
}

/// scull's options in some text. Slurm drops the quotes from a submit line, so they may as well be
/// the arguments of the job's program.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Options {
    /// The mildest that it names.
    pub level: Option<Level>,
    pub step_only: bool,
    pub requeue: bool,
}

/// What a batch script does that bears on a stop.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ScriptTraits {
    /// What it runs that looks idle by design.
    pub idle_by_design: Option<&'static str>,
    /// Whether scrontab submitted it. A signal would disable its owner's entry.
    pub is_cron: bool,
    /// When it submits a job that waits for it to succeed, if it does.
    pub submits_dependent: Option<SubmitTime>,
    /// Whether it is a shell script that is sure to trap no signal.
    pub cannot_trap: bool,
    /// The signals that the batch process is sure to be ready for.
    pub handles: Vec<&'static str>,
}

/// Where in a script a job is submitted.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SubmitTime {
    /// No launcher comes before it, so it may have been submitted already.
    MaybeBeforeWork,
    /// It follows an srun or an mpirun.
    AfterWork,
}

/// What those texts say.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct SubmitRecord {
    /// The job's `--scull` by its environment, which is beyond doubt.
    pub flag: Option<String>,
    /// Its options by its submit line, its `#SBATCH` lines and its environment.
    pub options: Options,
    /// Whether its submit line could be read.
    pub has_submit_line: bool,
    /// Whether it has asked Slurm for a signal before its time limit.
    pub asks_for_signal: bool,
    /// Whether it could have inherited a level that none of this shows.
    pub may_hide_level: bool,
    /// Each srun's own options, or `None` where the accounts could not be read.
    pub steps: Option<BTreeMap<u32, Options>>,
    /// Whether a step that is missing there could have named a level.
    pub steps_may_choose: bool,
    /// Its script.
    pub script: ScriptTraits,
    /// A digest of its script or command.
    pub work: Option<Text>,
}

/// The records that have been read, each under its job's id, or its array's for waiting tasks.
#[derive(Debug, Clone, Default)]
pub struct SubmitRecords {
    /// Those of single jobs.
    pub by_id: HashMap<String, Arc<SubmitRecord>>,
    /// One that stands for every other job, as in a replay.
    pub usual: Option<Arc<SubmitRecord>>,
}

impl SubmitRecords {
    /// For jobs that have left no record, which are all taken for plain ones.
    pub fn plain() -> SubmitRecords {
        let plain = SubmitRecord { steps: Some(BTreeMap::new()), ..SubmitRecord::default() };
        SubmitRecords { usual: Some(plain.into()), ..SubmitRecords::default() }
    }

    /// That of one job, task or component.
    pub fn of(&self, id: &JobId) -> Option<&SubmitRecord> {
        let own = self.by_id.get(id.whole()).or_else(|| self.by_id.get(id.submission()));
        own.or(self.usual.as_ref()).map(|record| &**record)
    }
}

impl SubmitTexts {
    /// Whether a variable of a job's environment is one of those that are needed.
    pub fn needs_variable(variable: &str) -> bool {
        variable.trim_start_matches("SLURM_SPANK_").starts_with(VARIABLE)
    }
}

impl SubmitRecord {
    /// Reads the texts of a job.
    pub fn of(job: &ActiveJob, texts: &SubmitTexts) -> SubmitRecord {
        let SubmitTexts { submit_line, script, environment, steps, may_have_plugin } = texts;
        let variable = |suffix: &str| {
            let name = format!("{VARIABLE}{suffix}=");
            environment.iter().flatten().find_map(|variable| Some(variable.split_once(&name)?.1))
        };
        let directives =
            script.iter().flat_map(|text| text.lines()).filter(|line| line.starts_with("#SBATCH"));
        let asks_for_signal =
            directives.clone().chain(submit_line.as_deref()).any(|line| line.contains("--signal"));
        let inherited_stop = variable("_stop").map(|value| format!("--scull-stop={value}"));
        let options = Options::read(
            directives.chain(submit_line.as_deref()).chain(inherited_stop.as_deref()),
        );
        // A level on the submit line overrides an inherited one, and one in the script may not.
        let is_on_line = Options::read(submit_line.as_deref().into_iter()).level.is_some();
        let is_mildest = options.level == Some(Level::Off);
        let arguments = job.command.split_once(' ').map_or("", |(_, arguments)| arguments);
        let work = match job.interactive {
            true => submit_line.as_ref().map(|line| work_digest(line, "")),
            false => script.as_ref().map(|script| work_digest(script, arguments)),
        };
        let of_step =
            |(&number, line): (&u32, &String)| (number, Options::read([&**line].into_iter()));
        SubmitRecord {
            flag: variable("").map(str::to_owned),
            options,
            has_submit_line: submit_line.is_some(),
            asks_for_signal,
            may_hide_level: *may_have_plugin && environment.is_none() && !is_on_line && !is_mildest,
            steps: steps.as_ref().map(|lines| lines.iter().map(of_step).collect()),
            steps_may_choose: *may_have_plugin,
            script: script.as_deref().map(ScriptTraits::of).unwrap_or_default(),
            work: work.map(Into::into),
        }
    }

    /// The options of one step, if the accounts have it.
    pub fn step(&self, number: u32) -> Option<Options> {
        self.steps.as_ref()?.get(&number).copied()
    }
}

static OPTION: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?:^|\s)--scull(-st[op]*)?[=\s]+["']?(\w+)"#).expect("a constant pattern")
});

impl Options {
    fn read<'a>(lines: impl Iterator<Item = &'a str>) -> Options {
        let mut options = Options::default();
        for found in lines.flat_map(|line| OPTION.captures_iter(line)) {
            match (found.get(1), &*found[2].to_ascii_lowercase()) {
                (Some(_), scope) => {
                    options.step_only |= scope == "step";
                    options.requeue |= scope == "requeue";
                }
                (None, name) => {
                    let level = name.parse().unwrap_or(Level::Off);
                    options.level = Some(options.level.map_or(level, |other| other.min(level)));
                }
            }
        }
        options
    }
}

impl ScriptTraits {
    fn of(script: &str) -> ScriptTraits {
        let joined = script.replace("\\\n", " ");
        let commands = commands_of(&joined).collect::<Vec<_>>().join("\n");
        let has_any = |words: &[&str]| words.iter().any(|word| commands.contains(word));
        let interpreter =
            script.lines().next().filter(|line| line.starts_with("#!")).unwrap_or("sh");
        let is_shell = interpreter.split_whitespace().any(|word| word.ends_with("sh"));
        // An indented line may be in a function, a subshell or a branch that is never taken.
        let outermost = |command: &'static str| {
            let statements = joined.lines().filter(|line| !line.starts_with([' ', '\t', '#']));
            let statements = statements.flat_map(move |line| {
                let starts =
                    [0].into_iter().chain(line.match_indices("; ").map(|found| found.0 + 2));
                starts.map(move |start| &line[start..])
            });
            statements.filter_map(move |statement| statement.strip_prefix(command))
        };
        let is_redirection = |rest: &str| {
            rest.trim_start_matches(|c: char| c.is_ascii_digit() || c == ' ')
                .starts_with(['<', '>', '&', '{'])
        };
        // An exec that other commands follow is in a branch, which may not be taken.
        let is_last = |rest: &str| commands.ends_with(rest.trim_end());
        let only_starts_programs =
            has_any(&["subprocess", "system("]) && !has_any(&["signal", "SIG"]);
        let is_replaced = match is_shell {
            true => outermost("exec ").any(|rest| !is_redirection(rest) && is_last(rest)),
            false => !only_starts_programs,
        };
        let submits_dependent = has_any(&["afterok", "aftercorr"])
            && has_any(&["SLURM_JOB_ID", "SLURM_JOBID", "SLURM_ARRAY_JOB_ID"]);
        let submit_time = |place: usize| {
            let is_after_work = ["srun", "mpirun", "mpiexec"]
                .iter()
                .any(|launcher| commands[..place].contains(launcher));
            if is_after_work { SubmitTime::AfterWork } else { SubmitTime::MaybeBeforeWork }
        };
        let may_trap = commands
            .split([' ', '\t', '\n', ';'])
            .any(|word| ["trap", "onintr", "exec", "source", ".", "eval"].contains(&word));
        let is_trapped = |name: &str, number: &str| {
            let is_it = |word: &str| {
                word == number || word.to_ascii_uppercase().trim_start_matches("SIG") == name
            };
            outermost("trap ").any(|rest| rest.split([' ', ';']).skip(1).any(is_it))
        };
        let handled =
            SIGNALS.into_iter().filter(|(name, number)| is_replaced || is_trapped(name, number));
        ScriptTraits {
            idle_by_design: idle_by_design(script),
            is_cron: script.contains("# This job was submitted through scrontab"),
            submits_dependent: commands
                .rfind("sbatch")
                .filter(|_| submits_dependent)
                .map(submit_time),
            cannot_trap: is_shell && !may_trap && !commands.is_empty(),
            handles: handled.map(|(name, _)| name).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(submit_line: &str, script: &str, environment: Option<&str>) -> SubmitRecord {
        let texts = SubmitTexts {
            submit_line: Some(submit_line.into()),
            script: Some(script.into()),
            environment: environment.map(|all| all.split(' ').map(Into::into).collect()),
            steps: None,
            may_have_plugin: true,
        };
        SubmitRecord::of(&ActiveJob::default(), &texts)
    }

    #[test]
    fn a_level_is_found_on_the_submit_line_in_the_script_or_in_the_environment() {
        let level = |line, script| record(line, script, None).options.level;
        assert_eq!(level("sbatch --scull off j.sh", ""), Some(Level::Off));
        assert_eq!(
            level("sbatch --scull=balanced j.sh", "#SBATCH -N2 --scull='Notify'"),
            Some(Level::Notify)
        );
        assert_eq!(
            level("sbatch --scull-stop=step j.sh", "# --scull=off\nsrun --scull=off a"),
            None
        );
        let inherited =
            record("sbatch j.sh", "", Some("A=b SLURM_SPANK__SLURM_SPANK_OPTION_scull_scull=off"));
        assert_eq!((inherited.flag.as_deref(), inherited.may_hide_level), (Some("off"), false));
    }

    #[test]
    fn without_the_environment_only_a_level_that_nothing_could_override_is_sure() {
        let may_hide = |line, script| record(line, script, None).may_hide_level;
        assert!(may_hide("sbatch j.sh", "") && may_hide("sbatch j.sh", "#SBATCH --scull=balanced"));
        assert!(
            !may_hide("sbatch --scull=balanced j.sh", "")
                && !may_hide("sbatch j.sh", "#SBATCH --scull=off")
        );
    }

    #[test]
    fn a_batch_process_is_ready_for_a_signal_only_if_it_traps_it_or_is_no_shell() {
        for (script, expected) in [
            ("#!/bin/sh\n./solve", false),
            ("#!/usr/bin/env bash\ntrap 'save; exit 1' SIGUSR1\n./solve & wait", true),
            ("#!/bin/sh\ncd x; trap : 10; ./solve", true),
            ("#!/bin/sh\ntrap tidy EXIT TERM\n./solve USR1", false),
            ("#!/bin/sh\n(\n  trap : USR1\n)\n./solve", false),
            ("#!/bin/bash -l\nexec 2>&1 >log\n./solve", false),
            ("#!/bin/sh\nexec ./solve", true),
            ("#!/bin/sh\nif false; then\nexec ./other\nfi\n./solve", false),
            ("#!/usr/bin/python3\nsolve()", true),
            ("#!/usr/bin/python3\nsubprocess.run('./solve')", false),
        ] {
            assert_eq!(ScriptTraits::of(script).handles.contains(&"USR1"), expected, "{script}");
        }
    }

    #[test]
    fn a_script_shows_whether_it_can_trap_and_when_it_submits_its_successor() {
        let cannot_trap = ["srun a", ". lib.sh\nsrun a", "f() { trap : USR1; }"]
            .map(|script| ScriptTraits::of(script).cannot_trap);
        assert_eq!(cannot_trap, [true, false, false]);
        let next = "sbatch -d afterok:$SLURM_JOB_ID next.sh";
        let times =
            [format!("{next}\nsrun a"), format!("srun a\n{next}"), "srun a\nsbatch b".into()]
                .map(|script| ScriptTraits::of(&script).submits_dependent);
        assert_eq!(times, [Some(SubmitTime::MaybeBeforeWork), Some(SubmitTime::AfterWork), None]);
    }
}
