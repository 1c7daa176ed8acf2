//! What a script's text mentions. The kernel shows nothing of a kill or an alarm until it comes.

use std::{fs::File, io::Read, os::fd::AsRawFd};

use nix::sys::stat::{SFlag, stat};
use scull_progress::Mentions;

/// The kernel's own limit on a program's arguments and variables is 2 MiB, unless it is raised.
const LARGEST_TEXT: u64 = 8 << 20;

/// How a script in a shell, in Python or in Perl ends or interrupts a process.
const KILLS: [&str; 11] = [
    "kill ",
    "kill(",
    "kill\"",
    "kill'",
    "killall",
    "killpg(",
    "scancel",
    "requeue",
    "terminate(",
    "send_signal(",
    "interrupt_main(",
];
/// A script with more kills than this in its functions is taken to have a watchdog.
const MOST_HANDLED_KILLS: usize = 64;

pub fn text_of(file: &File) -> String {
    let mut bytes = Vec::new();
    file.take(LARGEST_TEXT).read_to_end(&mut bytes).ok();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The script is the first argument that is no option: a text after `-c` or `-e`, and else a file.
pub fn mentions(arguments: &str, root: &File, folder: &File) -> Mentions {
    let words: Vec<_> = arguments.split('\0').collect();
    let Some(place) = (1..words.len()).find(|&place| !words[place].starts_with('-')) else {
        return Mentions::default();
    };
    let (option, script) = (words[place - 1], words[place]);
    if option.starts_with('-') && (option.ends_with('c') || option == "-e" && script.contains(' '))
    {
        return in_text(script);
    }
    let start = if script.starts_with('/') { root } else { folder };
    let path = format!("/proc/self/fd/{}/{script}", start.as_raw_fd());
    // To open a pipe or a device would take something away from the job.
    let is_file =
        stat(&*path).is_ok_and(|file| file.st_mode & SFlag::S_IFMT.bits() == SFlag::S_IFREG.bits());
    let file = is_file.then(|| File::open(path).ok()).flatten();
    file.map_or_else(Mentions::default, |file| in_text(&text_of(&file)))
}

fn in_text(text: &str) -> Mentions {
    let lines: Vec<_> = text.lines().filter(|line| !line.trim_start().starts_with('#')).collect();
    let has_any = |words: &[&str]| lines.iter().any(|line| find_any(line, words).is_some());
    Mentions {
        kill: lines.iter().any(|line| place_of_kill(line).is_some()),
        kill_in_subshell: may_kill_from_subshell(&lines),
        alarm: has_any(&["alarm(", "alarm ", "setitimer("]),
        wakes_socket: has_any(&["SO_RCVTIMEO", "SO_SNDTIMEO", "add_signal_handler("]),
    }
}

fn find_any(text: &str, words: &[&str]) -> Option<usize> {
    words.iter().filter_map(|word| text.find(word)).min()
}

fn place_of_kill(text: &str) -> Option<usize> {
    // Signal 0 only asks whether a process is still there.
    find_any(text, &KILLS).filter(|_| find_any(text, &["kill -0", ", 0)"]).is_none())
}

/// Most scripts kill their monitor at the end, in a plain command or in a trap. Any other kill may
/// be a watchdog's: one in a loop, in brackets, in a function, or in a list that ends with `&`.
fn may_kill_from_subshell(lines: &[&str]) -> bool {
    let is_trap = |command: &str| command.trim_start().starts_with("trap ");
    let is_handler = |function: &str| {
        let is_apart = |letter: char| !letter.is_alphanumeric() && letter != '_';
        let names = |line: &str| line.split(is_apart).any(|word| word == function);
        lines.iter().any(|line| is_trap(line) && names(line))
    };
    let (mut nesting, mut handled_kills) = (Nesting::default(), 0);
    for command in lines.iter().filter(|line| !is_trap(line)).flat_map(|line| line.split(';')) {
        let (before, rest) = command.split_at(place_of_kill(command).unwrap_or(command.len()));
        nesting.take_in(before);
        let is_in_background = rest.split_whitespace().any(|word| word == "&");
        if !rest.is_empty() && (nesting.is_nested() || is_in_background) {
            // Each such kill costs a pass over the script.
            handled_kills += 1;
            if handled_kills > MOST_HANDLED_KILLS || !nesting.function.is_some_and(is_handler) {
                return true;
            }
        }
        nesting.take_in(rest);
    }
    false
}

/// How deep in a shell script's blocks a command is.
#[derive(Default)]
struct Nesting<'a> {
    /// Loops and braces.
    blocks: usize,
    brackets: usize,
    /// In a `case`, brackets come unpaired.
    cases: usize,
    /// The function that is being defined.
    function: Option<&'a str>,
}

impl<'a> Nesting<'a> {
    fn is_nested(&self) -> bool {
        self.blocks + self.brackets > 0
    }

    fn take_in(&mut self, text: &'a str) {
        if !self.is_nested() {
            let named = text.trim_start().strip_prefix("function ");
            let header = named.or(text.split_once("()").map(|(name, _)| name));
            let name = header.and_then(|header| header.trim().split([' ', '(', '{']).next());
            self.function = name.or(self.function);
        }
        let words = text.split(|letter: char| letter.is_whitespace() || "()&".contains(letter));
        // Only a command's first word ends a block, so that `echo done` doesn't.
        for (place, word) in words.filter(|word| !word.is_empty()).enumerate() {
            match word {
                "do" if place == 0 => self.blocks += 1,
                "{" => self.blocks += 1,
                "done" | "}" if place == 0 => {
                    self.blocks = self.blocks.saturating_sub(1);
                    self.function = self.function.filter(|_| self.blocks > 0);
                }
                "case" if place <= 1 => self.cases += 1,
                "esac" => self.cases = self.cases.saturating_sub(1),
                _ => {}
            }
        }
        if self.cases == 0 {
            let opened = self.brackets + text.matches('(').count();
            self.brackets = opened.saturating_sub(text.matches(')').count());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kill_that_a_subshell_could_reach_is_told_from_one_that_only_cleans_up() {
        let watchdogs = [
            "while sleep 5; do\n  stale && kill $step\ndone &",
            "(\n while fresh; do\n  sleep 2\n done\n kill $step\n) &",
            "(until [ -e STOP ]; do sleep 2; done; scancel -s USR1 $SLURM_JOB_ID.0) & wait",
            "{ sleep 3; sleep 300; pkill solve; } &",
            "die() { kill $step; }\n(while sleep 2; do stale && die; done) &",
            "until stale; do sleep 9; done && kill $step &",
            "(case $1 in a) sleep 9 ;; esac; scontrol requeue $SLURM_JOB_ID) &",
            "(while sleep 9; do echo not done; stale && kill $step; done) &",
        ];
        let monitors = [
            "while sleep 5; do date; done & srun app; kill $!",
            "(while sleep 5; do echo $(date); done) &\nsrun app\nkill $(cat pid) 2>&1",
            "trap 'date; kill $monitor' EXIT\nwhile sleep 5; do date; done &",
            "finish() {\n kill $monitor\n}\ntrap finish EXIT",
            "function again\n{\n scontrol requeue $SLURM_JOB_ID\n}\ntrap 'again' USR1",
            "if [ -n \"${monitor}\" ]; then kill $monitor; fi",
        ];
        watchdogs.iter().for_each(|text| assert!(in_text(text).kill_in_subshell, "{text}"));
        monitors.iter().for_each(|text| assert!(!in_text(text).kill_in_subshell, "{text}"));
    }

    #[test]
    fn a_script_that_only_asks_whether_a_process_is_there_kills_nothing() {
        let texts = [
            "pkill solve",
            "os.kill(pid, 9)",
            "while kill -0 $pid; do",
            "os.kill(pid, 0)",
            "# kill it",
        ];
        assert_eq!(texts.map(|text| in_text(text).kill), [true, true, false, false, false]);
    }
}
