//! Slurm's options, read a second time: SPANK shows a plugin none but its own.

use std::{collections::HashMap, env};

use crate::script;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Command {
    Sbatch,
    Salloc,
    Srun,
}

/// The options that matter here: long name, letter, and variable after `SBATCH_` or `SALLOC_`.
const WANTED: [(&str, Option<char>, Option<&str>); 19] = [
    ("account", Some('A'), Some("ACCOUNT")),
    ("array", Some('a'), Some("ARRAY_INX")),
    ("clusters", Some('M'), Some("CLUSTERS")),
    ("comment", None, None),
    ("cpu-freq", None, None),
    ("cpus-per-task", Some('c'), None),
    ("dependency", Some('d'), None),
    ("gpus", Some('G'), Some("GPUS")),
    ("gpus-per-node", None, Some("GPUS_PER_NODE")),
    ("gpus-per-task", None, Some("GPUS_PER_TASK")),
    ("gres", None, Some("GRES")),
    ("het-group", None, None),
    ("job-name", Some('J'), Some("JOB_NAME")),
    ("nodes", Some('N'), None),
    ("ntasks", Some('n'), None),
    ("ntasks-per-node", None, None),
    ("partition", Some('p'), Some("PARTITION")),
    ("time", Some('t'), Some("TIMELIMIT")),
    ("wrap", None, None),
];

/// The long options that never take the next word as their value.
const FLAGS: &str = "bcast bell compress contiguous disable-status exact exclusive get-user-env \
    hold ignore-pbs immediate kill-command kill-on-bad-exit label multi-prog nice no-allocate \
    no-bell no-kill no-requeue no-shell overcommit overlap oversubscribe parsable preserve-env \
    propagate pty quiet quit-on-interrupt reboot requeue resv-ports send-libs spread-job stepmgr \
    test-only unbuffered use-min-nodes verbose x11";
const LETTERS_WITH_A_VALUE: &str = "aAbBcCdDeFGiJLmMnNopqrStTwx";
/// Their value is optional, and so can only be attached.
const LETTERS_WITH_AN_ATTACHED_VALUE: &str = "IkK";

/// Values by long name. A flag's value is empty.
#[derive(Debug, Default)]
pub struct Options(HashMap<&'static str, String>);

/// This process's name and arguments.
pub fn command_line() -> (String, Vec<String>) {
    let mut words = env::args_os().map(|word| word.to_string_lossy().into_owned());
    (words.next().unwrap_or_default(), words.collect())
}

impl Options {
    /// The options of the first heterogeneous component, and the script or program to run.
    pub fn parse(command: Command, words: &[String]) -> (Options, Option<&str>) {
        let mut first = Options::default();
        let mut words = first.read_component(command, words);
        while let [separator, rest @ ..] = words
            && separator == ":"
        {
            words = Options::default().read_component(command, rest);
        }
        (first, words.first().map(String::as_str))
    }

    pub fn from_variables(command: Command, lookup: impl Fn(&str) -> Option<String>) -> Options {
        let variable = |name, suffix: Option<&str>| match (command, name) {
            (_, "cpu-freq") => Some("SLURM_CPU_FREQ_REQ".into()),
            (_, "clusters") if lookup("SLURM_CLUSTERS").is_some() => Some("SLURM_CLUSTERS".into()),
            (Command::Srun, _) | (Command::Salloc, "array" | "job-name") => None,
            (Command::Sbatch, _) => Some(format!("SBATCH_{}", suffix?)),
            (Command::Salloc, _) => Some(format!("SALLOC_{}", suffix?)),
        };
        let value = |&(name, _, suffix)| Some((name, lookup(&variable(name, suffix)?)?));
        Options(WANTED.iter().filter_map(value).collect())
    }

    pub fn overridden_by(mut self, stronger: Options) -> Options {
        self.0.extend(stronger.0);
        self
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Returns the words after the options.
    fn read_component<'a>(&mut self, command: Command, mut words: &'a [String]) -> &'a [String] {
        while let [word, rest @ ..] = words {
            let next = rest.first().map(String::as_str);
            let took_next = match (word.strip_prefix("--"), word.strip_prefix('-')) {
                (Some(""), _) => return rest,
                (Some(long), _) => self.read_long(command, long, next),
                (_, Some(letters)) if !letters.is_empty() => {
                    self.read_short(command, letters, next)
                }
                _ => break,
            };
            words = rest.get(usize::from(took_next)..).unwrap_or_default();
        }
        words
    }

    /// True if it took `next` as its value.
    fn read_long(&mut self, command: Command, word: &str, next: Option<&str>) -> bool {
        let (name, attached) = word.split_once('=').map_or((word, None), |(n, v)| (n, Some(v)));
        let name = if name == "tasks-per-node" { "ntasks-per-node" } else { name };
        // Slurm has already refused an ambiguous abbreviation, and a name sorts before its
        // extensions, so the first match is the right one.
        if let Some((wanted, ..)) = WANTED.iter().find(|(wanted, ..)| wanted.starts_with(name)) {
            self.0.insert(wanted, attached.or(next).unwrap_or_default().into());
            return attached.is_none();
        }
        if let Some(flag) = FLAGS.split(' ').find(|flag| flag.starts_with(name)) {
            self.0.insert(flag, String::new());
            return false;
        }
        let is_sbatch = command == Command::Sbatch;
        // What is left may be another plugin's flag, which must not swallow the script.
        let is_value = |next: &str| !(next.starts_with('-') || is_sbatch && script::exists(next));
        attached.is_none() && !(is_sbatch && name == "wait") && next.is_some_and(is_value)
    }

    /// True if it took `next` as its value.
    fn read_short(&mut self, command: Command, letters: &str, next: Option<&str>) -> bool {
        for (at, letter) in letters.char_indices() {
            if LETTERS_WITH_AN_ATTACHED_VALUE.contains(letter) {
                break;
            }
            if LETTERS_WITH_A_VALUE.contains(letter) || (letter == 'W' && command == Command::Srun)
            {
                let attached = Some(&letters[at + 1..]).filter(|value| !value.is_empty());
                if let Some((name, ..)) = WANTED.iter().find(|wanted| wanted.1 == Some(letter)) {
                    self.0.insert(name, attached.or(next).unwrap_or_default().into());
                }
                return attached.is_none();
            }
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The value of one option, and the operand.
    fn read(command: Command, line: &str, name: &str) -> (Option<String>, Option<String>) {
        let words = shlex::split(line).unwrap();
        let (options, operand) = Options::parse(command, &words);
        (options.get(name).map(Into::into), operand.map(Into::into))
    }

    #[test]
    fn every_spelling_of_an_option_is_read_up_to_the_script() {
        for line in [
            "-p debug job.sh -p other",
            "-pdebug job.sh",
            "-vWpdebug job.sh",
            "--partition debug job.sh",
            "--part=debug -- job.sh",
            "-p main --exclusive --mem 4G --partition=debug --wait job.sh",
            "-o -p --comment '-p x' -p debug --hold job.sh",
            "--other-plugins-flag -p debug job.sh",
            "-p debug : -p other --qos high job.sh",
        ] {
            let expected = (Some("debug".into()), Some("job.sh".into()));
            assert_eq!(read(Command::Sbatch, line, "partition"), expected, "{line}");
        }
    }

    #[test]
    fn an_option_is_not_mistaken_for_a_longer_one() {
        let line = "--time 5 --time-min 1 --ntasks 2 --ntasks-per-node 3 --gres-flags x job.sh";
        let value = |name| read(Command::Sbatch, line, name).0;
        assert_eq!(value("time").as_deref(), Some("5"));
        assert_eq!(value("ntasks").as_deref(), Some("2"));
        assert_eq!(value("ntasks-per-node").as_deref(), Some("3"));
        assert_eq!(value("gres"), None);
    }

    #[test]
    fn wait_takes_a_value_in_srun_alone() {
        let expected = (Some("a".into()), Some("prog".into()));
        assert_eq!(read(Command::Srun, "-W 5 --wait 5 -K1 -J a prog -J b", "job-name"), expected);
        assert_eq!(read(Command::Sbatch, "-W -J a --wait prog -J b", "job-name"), expected);
    }

    #[test]
    fn another_plugins_flag_does_not_swallow_the_script() {
        let script = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&script, "#!/bin/sh\n").unwrap();
        let path = script.path().to_str().unwrap();
        let line = format!("--container-writable {path} -N 9");
        assert_eq!(read(Command::Sbatch, &line, "nodes"), (None, Some(path.into())));
    }
}
