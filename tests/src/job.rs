//! Batch jobs: submitting them, and reading how they went.

use crate::{Cluster, HANGS, wait_for, wait_until};

/// A job, or one task, component or step of it.
#[derive(Clone)]
pub struct Job<'a> {
    cluster: &'a Cluster,
    user: String,
    /// As sacct prints it.
    pub id: String,
}

impl Cluster {
    /// Submits `script`, less its first line. sbatch must print the job's id and nothing else.
    #[track_caller]
    pub fn submit(&self, user: &str, options: &str, script: &str) -> Job<'_> {
        self.write(&format!("home/{user}/job.sh"), &format!("#!/bin/bash\n{script}\n"));
        let ran = self.try_run(user, &format!("sbatch --parsable {options} job.sh"));
        assert!(ran.succeeded && ran.stderr.is_empty(), "sbatch {options}: {ran:?}");
        self.job(user, ran.stdout.trim())
    }

    /// Submits a job that has its node to itself, and hangs.
    #[track_caller]
    pub fn hang(&self, user: &str, options: &str) -> Job<'_> {
        self.submit(user, &format!("--exclusive {options}"), &format!("srun {HANGS}"))
    }

    /// A job that was submitted some other way.
    pub fn job(&self, user: &str, id: &str) -> Job<'_> {
        Job { cluster: self, user: user.into(), id: id.into() }
    }

    /// Fails the test unless a job runs undisturbed and no node drains. `reason` is what
    /// `sbatch -v` gives for going ahead.
    #[track_caller]
    pub fn assert_jobs_run(&self, reason: &str) {
        let job = self.submit("alice", "--scull=aggressive -N2", "srun -n2 echo ran");
        assert_eq!([job.ending(), job.output()], ["COMPLETED", "ran\nran\n"], "{reason}");
        let verbose = self.try_run("alice", "sbatch -v --hold --wrap true");
        assert!(verbose.succeeded && verbose.stderr.contains(reason), "{reason}: {verbose:?}");
        self.assert_no_node_is_drained();
    }

    /// The job that this test submitted first (0), second (1) and so on, if none is an array.
    pub fn nth_job(&self, user: &str, index: u32) -> Job<'_> {
        self.job(user, &(self.first_job_id() + index).to_string())
    }

    /// Waits until no job is queued or running, and the accounts have every ending.
    pub fn wait_until_idle(&self) {
        wait_until("every job to end", || {
            let known = self.run("root", "squeue --noheader --states=all --format=%A");
            let recorded = self.run("root", "sacct -a -n -P -o jobidraw,end");
            let is_recorded = |id| recorded.lines().any(|row| row.split('|').next() == Some(id));
            let is_own = |row: &&str| {
                let id = row.split(['|', '.']).next().and_then(|id| id.parse().ok());
                id >= Some(self.first_job_id())
            };
            known.lines().filter(is_own).all(is_recorded)
                && !recorded.lines().filter(is_own).any(|row| row.ends_with("Unknown"))
                && self.run("root", "squeue --noheader").is_empty()
        });
    }
}

impl<'a> Job<'a> {
    /// The part whose id has this suffix, such as `.0`, `_2` or `+1`.
    pub fn part(&self, suffix: &str) -> Job<'a> {
        Job { id: format!("{}{suffix}", self.id), ..self.clone() }
    }

    /// One sacct field, with times in epoch seconds; empty until the accounts have the job.
    pub fn field(&self, name: &str) -> String {
        let sacct = format!("SLURM_TIME_FORMAT=%s sacct -a -n -P -o jobid,{name}");
        let rows = self.cluster.run("root", &sacct);
        let value = rows.lines().find_map(|row| row.strip_prefix(&self.id)?.strip_prefix('|'));
        value.unwrap_or_default().into()
    }

    /// Its state, less any "by whom".
    pub fn state(&self) -> String {
        self.field("state").split(' ').next().unwrap().into()
    }

    /// Waits for it to start.
    #[track_caller]
    pub fn wait_until_running(&self) {
        wait_until(&format!("{} to run", self.id), || self.state() == "RUNNING");
    }

    /// Waits until the queue holds it back for this reason.
    #[track_caller]
    pub fn wait_until_pending_for(&self, reason: &str) {
        let squeue = format!("squeue --noheader --states=PENDING --format=%r --jobs={}", self.id);
        wait_until(reason, || self.cluster.run("root", &squeue) == reason);
    }

    /// Waits for it to end, and returns its state.
    #[track_caller]
    pub fn ending(&self) -> String {
        let has_ended = |state: &String| !["", "PENDING", "RUNNING"].contains(&state.as_str());
        wait_for(&format!("{} to end", self.id), || Some(self.state()).filter(has_ended))
    }

    /// Its output so far.
    pub fn output(&self) -> String {
        self.cluster.read(&format!("home/{}/slurm-{}.out", self.user, self.id))
    }

    /// Waits for `text` to appear in its output.
    #[track_caller]
    pub fn wait_for_output(&self, text: &str) {
        let what = format!("{text:?} in the output of {}", self.id);
        wait_until(&what, || self.output().contains(text));
    }
}
