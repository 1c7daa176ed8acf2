//! What a script's text mentions. The kernel shows nothing of a kill or an alarm until it comes.

use std::{fs::File, io::Read, os::fd::AsRawFd};

use nix::sys::stat::{SFlag, stat};
use scull_progress::Mentions;

/// The kernel's own limit on a program's arguments and variables is 2 MiB, unless it is raised.
const LARGEST_TEXT: u64 = 8 << 20;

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
    let lines = || text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let has = |line: &str, words: &[&str]| words.iter().any(|word| line.contains(word));
    let has_any = |words: &[&str]| lines().any(|line| has(line, words));
    // Signal 0 only asks whether a process is still there.
    let kills = |line: &str| {
        has(
            line,
            &["kill ", "kill(", "killall ", "killpg(", "scancel ", "terminate(", "send_signal("],
        ) && !has(line, &["kill -0", ", 0)"])
    };
    let mut depth = 0_u32;
    let mut commands = lines().flat_map(|line| line.split(';'));
    let kill_in_loop = commands.any(|command| {
        match command.split_whitespace().next().map(|word| word.trim_end_matches([')', '&'])) {
            Some("do") => depth += 1,
            Some("done") => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > 0 && kills(command)
    });
    Mentions {
        kill: lines().any(kills),
        kill_in_loop,
        alarm: has_any(&["alarm(", "alarm ", "setitimer("]),
        wakes_socket: has_any(&["SO_RCVTIMEO", "SO_SNDTIMEO", "add_signal_handler("]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kill_after_a_loop_is_not_in_it() {
        let watchdog = "while sleep 5; do\n  stale && kill $step\ndone &";
        let monitor = "while sleep 5; do date; done & srun app; kill $!";
        assert_eq!([watchdog, monitor].map(|text| in_text(text).kill_in_loop), [true, false]);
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
