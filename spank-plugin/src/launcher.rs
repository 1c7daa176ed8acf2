//! Lets a checkpoint signal reach mpirun, which passes it on to its ranks.
//!
//! Slurm can signal mpirun only together with the script that started it, which would die of that.
//! So such a script starts with the signal ignored, as if its first line were `trap '' USR1`.

use std::fs;

use nix::sys::signal::{SigHandler, Signal, signal};
use scull_protocol::SignalRequest;
use slurm_spank::SpankHandle;

/// In the batch task's own process. `None` if it leaves the signal as it was.
pub fn ignore_signal(spank: &SpankHandle, checkpoint: Option<&str>) -> Option<()> {
    let asked = SignalRequest::parse(checkpoint?).ok()??;
    let number = match asked.signal {
        _ if asked.to_shell => return None,
        "USR1" => Signal::SIGUSR1,
        "USR2" => Signal::SIGUSR2,
        _ => return None,
    };
    let script = fs::read(spank.job_argv_os().ok()?.first()?).ok()?;
    needs_it(&String::from_utf8_lossy(&script), number).then_some(())?;
    // SAFETY: no handler is installed, and this process is about to become the script.
    unsafe { signal(number, SigHandler::SigIgn) }.ok().map(drop)
}

/// A shell can't trap a signal that it was started ignoring, so a script that does is left alone.
fn needs_it(script: &str, signal: Signal) -> bool {
    let (name, number) = (&signal.as_str()[3..], (signal as i32).to_string());
    let lines = script.lines().filter(|line| !line.trim_start().starts_with('#'));
    let script = lines.collect::<Vec<_>>().join("\n").replace("\\\n", " ");
    let code = || script.lines();
    let has_number = |line: &str| line.split([' ', ';']).any(|word| word == number);
    let traps_it = code().any(|line| line.contains("trap"))
        && code().any(|line| {
            line.to_ascii_uppercase().contains(name) || line.contains("trap") && has_number(line)
        });
    let has_job_control = code().any(|line| line.trim() == "set -m");
    !traps_it && !has_job_control && code().any(names_launcher) && !code().any(may_detach_launcher)
}

fn names_launcher(text: &str) -> bool {
    text.contains("mpirun") || text.contains("mpiexec")
}

/// Slurm signals the script's process group, which `timeout` and `setsid` leave. What they run may
/// be the launcher unless it is spelled out, and another program.
fn may_detach_launcher(line: &str) -> bool {
    let words: Vec<_> =
        line.split([' ', '\t', '(', ';', '"', '\'']).filter(|it| !it.is_empty()).collect();
    let is_duration = |it: &str| it.starts_with(|c: char| c.is_ascii_digit() || "$-".contains(c));
    (0..words.len()).any(|place| {
        let command = match (words[place].rsplit('/').next(), &words[place + 1..]) {
            (Some("setsid"), command) => command,
            (Some("timeout"), [duration, command @ ..])
                if is_duration(duration) && !line.contains("--foreground") =>
            {
                command
            }
            _ => return false,
        };
        command.is_empty() || command.iter().any(|it| names_launcher(it) || it.contains('$'))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_script_that_runs_a_launcher_and_has_no_trap_for_the_signal_ignores_it() {
        for (script, expected) in [
            ("#SBATCH --scull-checkpoint=USR1\ntrap tidy EXIT\nmpirun -n 10 ./a", true),
            ("# not mpirun\nsrun ./a", false),
            ("trap '\n save\n' SIGUSR1\nmpiexec ./a &", false),
            ("timeout 1h mpirun ./a", false),
            ("timeout --foreground 1h mpirun --timeout 60 ./a", true),
            ("/usr/bin/setsid mpiexec ./a", false),
            ("timeout 600 \\\n  mpirun ./a", false),
            ("MPI='mpirun -n 2'\ntimeout -k 5 600 $MPI ./a", false),
            ("run() { timeout 600 \"$@\"; }\nrun mpirun ./a", false),
            ("LIMITED=\"timeout 600\"\n$LIMITED mpirun ./a", false),
            ("timeout $WAIT ./prepare input\ntimeout=5\nmpirun ./a # no timeout here", true),
            ("trap save 10; mpiexec ./a &", false),
        ] {
            assert_eq!(needs_it(script, Signal::SIGUSR1), expected, "{script}");
        }
    }
}
