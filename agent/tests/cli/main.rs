//! The commands that need no Slurm, as an admin runs them.

mod backup;
mod browser;
mod checkpoint;
mod config;
mod import;
mod imports;
mod inspect;
mod limits;
mod logs;
mod manual;
mod nodes;
mod packaged;
mod page;
mod pause;
mod real_histories;
mod real_logs;
mod real_nodes;
mod released;
mod released_1be9fba;
mod retraining;
mod shared_ids;
#[allow(clippy::print_stdout)]
mod sparing;
mod static_policy;
mod waste;

use std::{
    fs,
    path::PathBuf,
    process::{Command, Output},
};

use scull_tests::public_data;
use serde_json::Value;
use tempfile::TempDir;

/// A scratch folder with a state folder in it.
struct Admin(TempDir);

impl Admin {
    fn new() -> Admin {
        Admin(tempfile::tempdir().unwrap())
    }

    fn write(&self, name: &str, content: &str) -> PathBuf {
        let path = self.0.path().join(name);
        fs::write(&path, content).unwrap();
        path
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_scull"));
        command
            .current_dir(self.0.path())
            .env("TZ", "UTC")
            .args(["--state", "state"])
            .args(line.split(' '));
        command
    }

    fn run(&self, line: &str) -> Output {
        self.command(line).output().unwrap()
    }

    fn text(&self, line: &str) -> String {
        let output = self.run(line);
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{line} --json"))).unwrap()
    }

    /// What a command that exits with this status says.
    fn complaint(&self, line: &str, status: i32) -> String {
        let output = self.run(line);
        assert_eq!((output.status.code(), output.stdout.len()), (Some(status), 0), "{line}");
        String::from_utf8(output.stderr).unwrap()
    }
}

/// A history in which the jobs on rack 3 fail, and no others.
fn history(jobs: u32) -> String {
    let row = |n: u32| {
        let (start, rack) = (1_700_000_000 + 900 * n, n.wrapping_mul(2_654_435_761) >> 30);
        let state = if rack == 3 { "FAILED" } else { "COMPLETED" };
        format!(
            "{n}|user{}|sim|{start}|{start}|{}|02:00:00|1|32|rack{rack}n{n}|{state}\n",
            n % 7,
            start + 3600
        )
    };
    "JobID|User|JobName|Submit|Start|End|Timelimit|NNodes|AllocCPUS|NodeList|State\n".to_owned()
        + &(1..=jobs).map(row).collect::<String>()
}

/// A table of the power of n1 and n2, from just before a time until over an hour after it.
fn power_of_two_nodes(start: i64) -> String {
    let rows = |minute: i64| format!("{0},n1,{1}\n{0},n2,{1}\n", start + 60 * minute, 200 + minute);
    format!("time,node,watts\n{}", (-5..70).map(rows).collect::<String>())
}
