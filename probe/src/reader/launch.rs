//! What a process's launcher told it, from its variables and arguments. It only labels a process
//! that is already known to be the job's.

use std::{collections::HashMap, fs::File};

use itertools::Itertools;
use scull_progress::{Launch, Rank, is_launcher, runs_scripts, takes_duration};

use super::{
    Readers, Request,
    script::{self, text_of},
};
use crate::{
    closer_look::open_as_owner,
    process_table::{Entry, program_of},
};

/// The variables for the rank, the number of ranks, and the number on this node. A launcher's
/// children inherit what srun gave the launcher, so srun's come last.
const VARIABLES: [[&str; 3]; 4] = [
    ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"],
    ["RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"],
    ["PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"],
    ["SLURM_PROCID", "SLURM_STEP_NUM_TASKS", ""],
];
/// The options of `timeout` whose value is the next argument.
const OPTIONS_WITH_VALUE: [&str; 4] = ["-k", "--kill-after", "-s", "--signal"];

/// Asks a reader. The flag is false if the process has no variables, as in the middle of an exec.
pub fn launch_of(process: &Entry, readers: &mut Readers) -> Option<(Launch, bool)> {
    let (owner, files) = open_as_owner(process, &["environ", "cmdline", "root", "cwd"]).ok()?;
    let (command, program) = (process.command.clone(), program_of(process.id.pid));
    readers.ask(&owner, &Request::Launch { command, program }, &files).ok()
}

/// The reader's side of [`launch_of`].
pub fn read(
    command: &str,
    program: &str,
    [environment, arguments, root, folder]: &[File; 4],
) -> (Launch, bool) {
    let (environment, arguments) = (text_of(environment), text_of(arguments));
    let script = runs_scripts(program).then(|| script::mentions(&arguments, root, folder));
    let launch = Launch {
        duration_s: match command {
            "srun" => wait_s(&arguments, &environment),
            _ => duration_s(&arguments).filter(|_| takes_duration(command)),
        },
        has_deadline: is_launcher(command) && has_deadline(command, &arguments, &environment),
        script: script.unwrap_or_default(),
        heap_bytes: (program == "java").then(|| heap_bytes(&environment, &arguments)).flatten(),
        ..from_variables(&environment)
    };
    (launch, !environment.is_empty())
}

/// By Java's last `-Xmx`, which may also be in a variable such as `JAVA_TOOL_OPTIONS`.
fn heap_bytes(environment: &str, arguments: &str) -> Option<u64> {
    let variables = environment
        .split('\0')
        .filter(|variable| variable.contains("JAVA_") && variable.contains("OPTIONS="));
    let words = variables.chain([arguments]).flat_map(|text| text.split(['\0', ' ', '=']));
    let size = words.filter_map(|word| word.strip_prefix("-Xmx")).next_back()?.to_lowercase();
    let power = size.chars().last().and_then(|unit| "kmgt".find(unit)).map_or(0, |place| place + 1);
    size.trim_end_matches(char::is_alphabetic).parse::<u64>().ok()?.checked_mul(1 << (10 * power))
}

fn from_variables(environment: &str) -> Launch {
    let number = |(name, value): (_, &str)| Some((name, value.parse::<u32>().ok()?));
    let all: HashMap<_, _> =
        environment.split('\0').filter_map(|variable| number(variable.split_once('=')?)).collect();
    let restarts = |name| all.get(name).copied().unwrap_or(0);
    Launch {
        rank: rank(&all),
        may_restart: restarts("TORCHELASTIC_RESTART_COUNT") < restarts("TORCHELASTIC_MAX_RESTARTS"),
        ..Launch::default()
    }
}

fn rank(all: &HashMap<&str, u32>) -> Option<Rank> {
    let rank = VARIABLES.iter().find_map(|[name, size, here]| {
        let (&number, &size) = all.get(name).zip(all.get(size))?;
        let (here, tasks) = (all.get(here), all.get("SLURM_STEP_NUM_TASKS"));
        // A script sets RANK, or torchrun does on each node that srun has started it on.
        let by_srun = tasks.and_then(|tasks| tasks.checked_mul(here.copied().unwrap_or(1)));
        let are_all_launched = *name != "RANK" || by_srun == Some(size) || tasks == Some(&size);
        Some(Rank { number, size, are_all_here: here == Some(&size), are_all_launched })
    });
    rank.filter(|rank| rank.number < rank.size && rank.size > 1)
}

/// Whether srun was given a time limit for its step, or mpirun a timeout.
fn has_deadline(command: &str, arguments: &str, environment: &str) -> bool {
    let words: Vec<_> = arguments.split('\0').collect();
    let is_set = |name: &str| environment.split('\0').any(|variable| variable.starts_with(name));
    if command != "srun" {
        return is_set("MPIEXEC_TIMEOUT=")
            || words.iter().any(|word| ["--timeout", "-timeout"].contains(word));
    }
    // The program is the first word that is no option and follows none.
    let options = words.windows(2).take_while(|pair| pair.iter().any(|word| word.starts_with('-')));
    let is_limit =
        |option: &str| option.split('=').next() == Some("--time") || option.starts_with("-t");
    is_set("SLURM_TIMELIMIT=") || options.map(|pair| pair[1]).any(is_limit)
}

/// For how long srun lets its other tasks run once one has exited.
fn wait_s(arguments: &str, environment: &str) -> Option<f32> {
    let words = arguments.split('\0').tuple_windows();
    let given = words.filter_map(|(word, next)| match word {
        "--wait" | "-W" => Some(next),
        _ => word.strip_prefix("--wait=").or(word.strip_prefix("-W")),
    });
    let set = environment.split('\0').filter_map(|variable| variable.strip_prefix("SLURM_WAIT="));
    given.chain(set).find_map(|seconds| seconds.parse::<u32>().ok()).map(|seconds| seconds as f32)
}

/// The first argument that is no option, as `timeout` and `sleep` read it.
fn duration_s(arguments: &str) -> Option<f32> {
    let mut words = arguments.split('\0').skip(1);
    let mut word = words.next()?;
    while word.starts_with('-') {
        word = words.nth(usize::from(OPTIONS_WITH_VALUE.contains(&word)))?;
    }
    let units = [('s', 1.0), ('m', 60.0), ('h', 3600.0), ('d', 86_400.0)];
    let with_unit =
        units.iter().find_map(|&(letter, unit)| Some((word.strip_suffix(letter)?, unit)));
    let (number, unit) = with_unit.unwrap_or((word, 1.0));
    // JSON has no infinity.
    Some((number.parse::<f32>().ok()? * unit).min(1e12))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rank_of(environment: &str) -> Option<(u32, u32, bool, bool)> {
        let rank = from_variables(environment).rank?;
        Some((rank.number, rank.size, rank.are_all_here, rank.are_all_launched))
    }

    #[test]
    fn the_innermost_launcher_gives_the_rank_and_a_lone_task_has_none() {
        let srun = "SLURM_PROCID=1\0SLURM_STEP_NUM_TASKS=2\0";
        assert_eq!(rank_of(srun), Some((1, 2, false, true)));
        let hydra = format!("{srun}PMI_RANK=5\0PMI_SIZE=8\0MPI_LOCALNRANKS=8\0");
        assert_eq!(rank_of(&hydra), Some((5, 8, true, true)));
        assert_eq!(rank_of("SLURM_PROCID=0\0SLURM_STEP_NUM_TASKS=1\0"), None);
    }

    #[test]
    fn ranks_that_a_script_numbers_are_all_the_jobs_only_if_srun_started_as_many() {
        let launched =
            |more| rank_of(&format!("SLURM_STEP_NUM_TASKS=2\0RANK=1\0{more}")).unwrap().3;
        let worlds = ["WORLD_SIZE=2", "WORLD_SIZE=8\0LOCAL_WORLD_SIZE=4", "WORLD_SIZE=4"];
        assert_eq!(worlds.map(launched), [true, true, false]);
    }

    #[test]
    fn a_launchers_own_time_limit_is_a_deadline_and_its_programs_option_is_not() {
        let has = |line: &str| {
            has_deadline(line.split(' ').next().unwrap(), &line.replace(' ', "\0"), "")
        };
        let lines = [
            "srun -n 2 -t 10 app",
            "mpirun --timeout 9 app",
            "srun --time=5 app",
            "srun -n 2 app -t 4",
        ];
        assert_eq!(lines.map(has), [true, true, true, false]);
    }

    #[test]
    fn the_time_of_sruns_wait_is_found_in_each_spelling() {
        let lines = ["srun --wait=600 app", "srun -W 600 app", "srun -W600 app", "srun app"];
        let times = lines.map(|line| wait_s(&line.replace(' ', "\0"), "SLURM_WAIT=9\0"));
        assert_eq!(times, [600.0, 600.0, 600.0, 9.0].map(Some));
    }

    #[test]
    fn the_time_of_timeout_and_sleep_is_found_among_their_options() {
        let lines =
            ["timeout -k 10 -s INT --foreground 1.5h app 3", "sleep 90", "sleep infinity", "sleep"];
        let times = lines.map(|line| duration_s(&line.replace(' ', "\0")));
        assert_eq!(times, [Some(5400.0), Some(90.0), Some(1e12), None]);
    }
}
