//! A cluster from `scripts/cluster`, and commands run in it.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{self, Command},
    thread,
    time::UNIX_EPOCH,
};

use nix::unistd::geteuid;

use crate::{pool, wait_until};

/// Long enough that a loaded machine never makes the plugin give up on a live agent.
const PATIENT_DEADLINE_MS: &str = "20000";

/// A running cluster, which one test has at a time. A failed test leaves its folder for its logs.
pub struct Cluster {
    dir: PathBuf,
    /// Whether it goes on to another test, or is stopped.
    is_shared: bool,
    first_job_id: u32,
}

/// How a command ended.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct Ran {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
}

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

impl Ran {
    fn of(command: &mut Command) -> Ran {
        let output = command.output().unwrap();
        Ran {
            succeeded: output.status.success(),
            stdout: String::from_utf8_lossy(&output.stdout).into(),
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }
}

impl Cluster {
    /// One that other tests may have used, with the plugin installed, no agent and no job. Its
    /// accounts may hold their jobs. The test must leave Slurm's daemons, config and nodes as they were.
    pub fn shared() -> Cluster {
        let Some(dir) = pool::take() else { return Cluster::unused() };
        let mut cluster = Cluster { dir, is_shared: true, first_job_id: 0 };
        let next = cluster.run("root", "scontrol show config | sed -n 's/^NEXT_JOB_ID *= //p'");
        cluster.first_job_id = next.parse().unwrap();
        cluster
    }

    /// The same with empty accounts, for a test that counts or learns from every job.
    pub fn unused() -> Cluster {
        let mut cluster = Cluster::start();
        cluster.is_shared = true;
        cluster
    }

    /// Starts one that no other test gets, for a test that changes it for good.
    pub fn start() -> Cluster {
        Cluster::start_with(&[])
    }

    /// The same, where n[3-4,7-8] have two GPUs each.
    pub fn with_gpus() -> Cluster {
        Cluster::start_with(&["--gpus"])
    }

    /// The same, with more options of `scripts/cluster start`.
    pub fn start_with(more: &[&str]) -> Cluster {
        assert!(geteuid().is_root(), "a cluster needs root: run these tests with scripts/test");
        let dir = tempfile::Builder::new().prefix("scull-test-").tempdir_in("/tmp").unwrap().keep();
        let cluster = Cluster { dir, is_shared: false, first_job_id: 1 };
        let owner = process::id().to_string();
        let options = ["start", "--owner", &owner, "--deadline-ms", PATIENT_DEADLINE_MS];
        let started = Ran::of(cluster.script().args(options).args(more));
        assert!(started.succeeded, "{}", started.stderr);
        let is_built = cluster.path("bin/libscull_spank.so").exists();
        assert!(is_built, "run `cargo build --workspace` first, as scripts/test does");
        cluster
    }

    /// The id that Slurm gives this test's first job.
    pub fn first_job_id(&self) -> u32 {
        self.first_job_id
    }

    /// A file in the cluster's folder. Those in `home/scratch` are removed with the users' own.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.dir.join(relative)
    }

    /// Builds a file of `tests/programs` into `home/scratch`, with a command such as `cc -O2`.
    pub fn compile(&self, command: &str, source: &str, output: &str) {
        let mut compiler = Command::new("env");
        compiler.args(command.split(' ')).arg(repository().join("tests/programs").join(source));
        let built = Ran::of(compiler.arg("-o").arg(self.path("home/scratch").join(output)));
        assert!(built.succeeded, "{}", built.stderr);
    }

    /// Its contents; empty if it doesn't exist yet.
    pub fn read(&self, relative: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path(relative)).unwrap_or_default()).into()
    }

    /// Creates or replaces it.
    pub fn write(&self, relative: &str, contents: &str) {
        fs::write(self.path(relative), contents).unwrap();
    }

    /// One of the values that `scripts/cluster status` prints.
    pub fn setting(&self, name: &str) -> String {
        let all = self.read("cluster.env");
        all.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix('=')).unwrap().into()
    }

    /// Adds to the plugin's line in plugstack.conf, where the last of each argument counts.
    pub fn add_plugin_arguments(&self, arguments: &str) {
        let line = self.read("etc/plugstack.conf");
        self.write("etc/plugstack.conf", &format!("{} {arguments}\n", line.trim_end()));
    }

    /// A command that runs its arguments in the cluster, in `user`'s home.
    pub fn as_user(&self, user: &str) -> Command {
        let mut command = self.script();
        command.args(["run", user]);
        command
    }

    /// Runs a line of shell, which may fail.
    pub fn try_run(&self, user: &str, line: &str) -> Ran {
        Ran::of(self.as_user(user).args(["timeout", "120", "bash", "-c", line]))
    }

    /// Runs a line of shell, which must succeed, and returns its trimmed stdout.
    #[track_caller]
    pub fn run(&self, user: &str, line: &str) -> String {
        let ran = self.try_run(user, line);
        assert!(ran.succeeded, "`{line}` failed: {}{}", ran.stdout, ran.stderr);
        ran.stdout.trim().into()
    }

    /// Sends a signal to one of its daemons. No other cluster's can be seen from inside it.
    pub fn signal_daemon(&self, name: &str, signal: &str) {
        self.run("root", &format!("kill -{signal} $(pgrep --exact {name})"));
    }

    /// Starts a daemon that ends with the test.
    pub fn spawn(&self, user: &str, line: &str) {
        self.run(user, &format!("setsid --fork {line} &>>daemons.log </dev/null"));
    }

    /// The time, in epoch seconds.
    pub fn clock(&self) -> i64 {
        UNIX_EPOCH.elapsed().unwrap().as_secs().try_into().unwrap()
    }

    /// Waits until it is this time, for a test of what happens once a period has passed.
    pub fn wait_for_clock(&self, time: i64) {
        wait_until("the clock", || self.clock() >= time);
    }

    /// A user's id.
    pub fn uid(&self, user: &str) -> u32 {
        self.run(user, "id -u").parse().unwrap()
    }

    /// Takes a node down for this reason, and brings it back.
    pub fn fail_node(&self, node: &str, reason: &str) {
        self.run("root", &format!("scontrol update NodeName={node} State=DOWN Reason='{reason}'"));
        // Slurm drops an event that ends in the second of its start.
        self.run("root", &format!("sleep 1; scontrol update NodeName={node} State=RESUME"));
    }

    /// Fails the test if any node is drained or down.
    #[track_caller]
    pub fn assert_no_node_is_drained(&self) {
        assert_eq!(self.run("root", "sinfo --noheader --list-reasons"), "");
    }

    fn script(&self) -> Command {
        let mut command = Command::new(repository().join("scripts/cluster"));
        command.arg("--dir").arg(&self.dir);
        command
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if thread::panicking() {
            let jobs = self.try_run("root", "sacct -a -o jobid,jobname,user,state%20,elapsed");
            eprintln!("{}The cluster's files are kept in {}", jobs.stdout, self.dir.display());
            Ran::of(self.script().arg("stop"));
        } else if self.is_shared {
            let reset = Ran::of(self.script().arg("reset"));
            assert!(reset.succeeded, "can't reset {}: {}", self.dir.display(), reset.stderr);
            pool::put(self.dir.clone());
        } else {
            let stopped = Ran::of(self.script().args(["stop", "--remove"]));
            assert!(stopped.succeeded, "{}", stopped.stderr);
        }
    }
}
