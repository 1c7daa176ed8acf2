//! Runs Slurm's commands under a timeout, and splits what they print.

use std::{
    cell::Cell,
    env, fmt,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Command, Stdio},
    sync::mpsc::{self, Receiver},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use scull_cluster::Timestamp;

const MEANWHILE_EVERY: Duration = Duration::from_secs(1);

thread_local! {
    static MEANWHILE: Cell<fn()> = const { Cell::new(|| ()) };
}

/// Has `meanwhile` called each second in which this thread waits for one of Slurm's commands.
pub fn while_this_thread_waits(meanwhile: fn()) {
    MEANWHILE.set(meanwhile);
}

/// The way to one cluster.
#[derive(Debug, Clone)]
pub struct Client {
    /// Its slurm.conf, where that isn't the one that Slurm finds by itself.
    pub conf: Option<PathBuf>,
    /// How long one command may take.
    pub timeout: Duration,
}

impl Client {
    pub(crate) fn run(&self, program: &str, args: &[&str]) -> Result<String> {
        self.run_for_both(program, args).map(|(output, _)| output)
    }

    /// What a command that succeeds writes to stdout and stderr.
    pub(crate) fn run_for_both(&self, program: &str, args: &[&str]) -> Result<(String, String)> {
        // Slurm would wait a minute for it to appear.
        let conf = self.conf.clone().or_else(|| env::var_os("SLURM_CONF").map(PathBuf::from));
        if let Some(conf) = conf.filter(|it| it.try_exists().is_ok_and(|exists| !exists)) {
            bail!("can't run {program}: there is no slurm.conf at {}", conf.display());
        }
        let mut command = Command::new(program);
        // These would filter what a command lists, or which jobs scancel hits.
        let changes_behaviour = [
            "SQUEUE_",
            "SINFO_",
            "SACCT_",
            "SCANCEL_",
            "SCONTROL_",
            "SLURM_CLUSTERS",
            "SLURM_TOPO_LEN",
        ];
        for (name, _) in env::vars_os() {
            if changes_behaviour
                .iter()
                .any(|prefix| name.as_encoded_bytes().starts_with(prefix.as_bytes()))
            {
                command.env_remove(name);
            }
        }
        let child = command
            .args(args)
            // Slurm would cut a long list of an array's tasks short.
            .envs([("SLURM_TIME_FORMAT", "%s"), ("TZ", "UTC"), ("SLURM_BITSTR_LEN", "0")])
            .envs(self.conf.iter().map(|conf| ("SLURM_CONF", conf)))
            // So that a Ctrl-C meant for the agent doesn't cut an act short.
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .with_context(|| format!("can't run {program}; are Slurm's commands on PATH?"))?;
        let pid = Pid::from_raw(child.id().try_into()?);
        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || sender.send(child.wait_with_output()));
        let Some(output) = wait(&receiver, self.timeout) else {
            kill(pid, Signal::SIGKILL).ok();
            bail!(TimedOut { program: program.to_owned(), after: self.timeout });
        };
        let output = output?;
        let [stdout, stderr] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        if !output.status.success() {
            // scontrol says "Node n9 not found" on stdout, and a killed command says nothing.
            let status = output.status.to_string();
            let reasons = [stderr.trim(), stdout.lines().next().unwrap_or_default(), &status];
            let reason = reasons.into_iter().find(|it| !it.is_empty()).unwrap_or_default();
            bail!("{program} failed: {reason}");
        }
        Ok((stdout, stderr))
    }
}

fn wait<T>(receiver: &Receiver<T>, timeout: Duration) -> Option<T> {
    let began = Instant::now();
    loop {
        MEANWHILE.get()();
        let left = timeout.checked_sub(began.elapsed())?;
        if let Ok(received) = receiver.recv_timeout(left.min(MEANWHILE_EVERY)) {
            return Some(received);
        }
    }
}

/// A time as the commands take it. They run in UTC.
pub(crate) fn time_argument(key: &str, time: Timestamp) -> Result<String> {
    Ok(format!("{key}={}", jiff::Timestamp::from_second(time)?.strftime("%Y-%m-%dT%H:%M:%S")))
}

#[derive(Debug)]
pub(crate) struct TimedOut {
    program: String,
    after: Duration,
}

impl fmt::Display for TimedOut {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} gave no answer in {:?} (slurm.timeout)", self.program, self.after)
    }
}

/// Ends each field that a command prints. Slurm escapes nothing, so a job name could forge a row
/// with any delimiter that its owner can guess.
pub(crate) struct Delimiter(String);

impl Delimiter {
    pub(crate) fn random() -> Delimiter {
        Delimiter(format!("~{:012x}~", rand::random::<u64>() >> 16))
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// The rows of an output in which every field, the last too, ends with the delimiter.
    pub(crate) fn rows<'a, const N: usize>(&self, output: &'a str) -> Result<Vec<[&'a str; N]>> {
        let mut fields: Vec<_> = output.split(self.as_str()).collect();
        let tail = fields.pop().unwrap_or_default();
        let (rows, rest) = fields.as_chunks::<N>();
        ensure!(
            rest.is_empty() && tail.trim().is_empty(),
            "Slurm's output doesn't have the {N} fields asked for"
        );
        let mut rows = rows.to_vec();
        rows.iter_mut().for_each(|row| row[0] = row[0].trim());
        Ok(rows)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_bars_and_newlines_stays_one_field() {
        let delimiter = Delimiter::random();
        let output = format!("7{0}a|b\n8|forged{0}\n9{0}{0}\n", delimiter.as_str());
        assert_eq!(delimiter.rows(&output).unwrap(), [["7", "a|b\n8|forged"], ["9", ""]]);
        assert_eq!(delimiter.rows::<1>(&output).unwrap().len(), 4);
        assert!(delimiter.rows::<3>(&output).is_err());
    }

    #[test]
    fn a_failure_has_a_reason_wherever_the_command_put_it() {
        let client = Client { conf: None, timeout: Duration::from_secs(120) };
        let reason = |line| client.run("sh", &["-c", line]).unwrap_err().to_string();
        assert_eq!(
            ["echo out; echo err >&2; exit 1", "echo out; exit 1", "exit 3"].map(reason),
            ["sh failed: err", "sh failed: out", "sh failed: exit status: 3"]
        );
    }

    #[test]
    fn a_command_that_hangs_is_given_up_on() {
        let client = Client { conf: None, timeout: Duration::from_millis(50) };
        assert!(client.run("sleep", &["600"]).unwrap_err().to_string().contains("no answer"));
    }
}
