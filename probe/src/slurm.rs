//! Which step each process belongs to. That rests on slurmstepd, which is root's, and on the
//! kernel: its descendants, their process groups, and the step's cgroup where Slurm makes one.

use std::{
    collections::{BTreeSet, HashMap},
    fs,
    os::unix::fs::FileTypeExt,
};

use itertools::Itertools;

use crate::process_table::{Entry, ProcessId, ProcessTable, program_of, read_lossy};

/// One step on one node.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Step {
    /// `None` where slurmstepd's socket doesn't say.
    pub node: Option<String>,
    pub job: u32,
    /// Its number, or `batch`, `extern` or `interactive`.
    pub name: String,
}

#[derive(Default)]
pub struct Tracker {
    /// The step of each slurmstepd.
    daemons: HashMap<ProcessId, Step>,
    /// The slurmstepd of each process. One that leaves its parent keeps its step.
    owners: HashMap<ProcessId, ProcessId>,
    /// The nodes that this machine's slurmd daemons were told to be. It may run several.
    pub named_nodes: BTreeSet<String>,
    /// The process ids of this machine's slurmd daemons.
    pub slurmds: Vec<i32>,
    /// How processes are found; `None` if none of Slurm's daemons is in sight.
    pub method: Option<&'static str>,
}

impl Tracker {
    pub fn update(&mut self, table: &ProcessTable) {
        let named = |name| table.by_pid.values().filter(move |it| is_daemon(it, name));
        self.daemons.retain(|&id, _| table.has(id));
        self.owners.retain(|&id, daemon| table.has(id) && self.daemons.contains_key(daemon));
        let mut sockets = None;
        // A task is a copy of its slurmstepd until it runs its program.
        let is_task = |it: &Entry| {
            table.by_pid.get(&it.parent).is_some_and(|parent| is_daemon(parent, "slurmstepd"))
                && job_and_step(&arguments(it.parent)).is_some()
        };
        for it in named("slurmstepd").filter(|it| !is_task(it)) {
            if self.daemons.get(&it.id).is_none_or(|step| step.node.is_none()) {
                let sockets = sockets.get_or_insert_with(|| read_lossy("/proc/net/unix"));
                self.daemons.extend(step_of(it.id.pid, sockets).map(|step| (it.id, step)));
            }
        }
        self.named_nodes
            .extend(named("slurmd").filter_map(|it| node_option(&arguments(it.id.pid))));
        self.slurmds = named("slurmd").map(|slurmd| slurmd.id.pid).collect();
        self.method = self.slurmds.first().map(|_| self.method.unwrap_or("process tree"));

        let others = || table.by_pid.values().filter(|it| !self.daemons.contains_key(&it.id));
        let (mut groups, mut cgroups) = (HashMap::new(), HashMap::new());
        for it in others() {
            let daemon = |it: &Entry| match self.daemons.contains_key(&it.id) {
                true => Some(it.id),
                false => self.owners.get(&it.id).copied(),
            };
            let Some(daemon) = table.lineage(it.id.pid).find_map(daemon) else { continue };
            self.owners.insert(it.id, daemon);
            groups.insert(it.group, daemon);
            if it.parent == daemon.pid && !cgroups.values().contains(&daemon) {
                cgroups.extend(step_cgroups(&cgroup_file(it.id.pid)).map(|it| (it, daemon)));
            }
        }
        // From Slurm 25.05 on, the step that pam_slurm_adopt puts logins in has no process of its own.
        for (&daemon, step) in self.daemons.iter().filter(|(_, step)| step.name == "extern") {
            let file = cgroup_file(daemon.pid);
            cgroups.extend(extern_cgroups(&file, step.job).map(|cgroup| (cgroup, daemon)));
        }
        if let Some(cgroup) = cgroups.keys().max().filter(|_| self.method.is_some()) {
            self.method = Some(if cgroup.starts_with("0::") { "cgroup v2" } else { "cgroup v1" });
        }
        for it in others() {
            let by_cgroup = || {
                let file = (!cgroups.is_empty()).then(|| cgroup_file(it.id.pid))?;
                step_cgroups(&file).find_map(|own| cgroups.get(&own))
            };
            if !self.owners.contains_key(&it.id) {
                self.owners.extend(groups.get(&it.group).or_else(by_cgroup).map(|&by| (it.id, by)));
            }
        }
    }

    pub fn step_of(&self, id: ProcessId) -> Option<&Step> {
        self.daemons.get(self.owners.get(&id)?)
    }

    pub fn is_daemon(&self, id: ProcessId) -> bool {
        self.daemons.contains_key(&id)
    }
}

/// Anyone can give a process this name, but not this file and root's identity.
fn is_daemon(it: &Entry, name: &str) -> bool {
    // Debian's are called slurmd-wlm and slurmstepd-wlm.
    let runs_it = || program_of(it.id.pid).split('-').next() == Some(name);
    it.command == name && it.uid == 0 && runs_it()
}

fn arguments(pid: i32) -> String {
    read_lossy(format!("/proc/{pid}/cmdline"))
}

fn cgroup_file(pid: i32) -> String {
    read_lossy(format!("/proc/{pid}/cgroup"))
}

fn node_option(arguments: &str) -> Option<String> {
    let mut words = arguments.split('\0').skip_while(|it| !it.starts_with("-N"));
    Some(words.next()?[2..].to_owned()).filter(|it| !it.is_empty()).or(words.next().map(Into::into))
}

/// Each hierarchy and path, down to the step's folder. That is the same under every release,
/// whatever the job's folder above it is called.
fn step_cgroups(file: &str) -> impl Iterator<Item = String> {
    file.lines().filter_map(|line| {
        let (above, step) = line.split_once("/step_")?;
        Some(format!("{above}/step_{}", step.split('/').next()?))
    })
}

/// The same for a job's extern step, from the cgroups of its slurmstepd. That is inside the step
/// under v2, and may be in the job's own folder under v1.
fn extern_cgroups(file: &str, job: u32) -> impl Iterator<Item = String> {
    let in_job = file.lines().filter(move |line| line.ends_with(&format!("/job_{job}")));
    let in_step = step_cgroups(file).filter(|cgroup| cgroup.ends_with("/step_extern"));
    in_step.chain(in_job.map(|line| format!("{line}/step_extern")))
}

/// From a title such as `slurmstepd: [37.batch stepmgr]`.
fn job_and_step(title: &str) -> Option<(u32, String)> {
    let (job, rest) = title.split_once('[')?.1.split_once('.')?;
    Some((job.parse().ok()?, rest.split([']', ' ', '+']).next()?.to_owned()))
}

fn step_of(pid: i32, sockets: &str) -> Option<Step> {
    let (job, name) = job_and_step(&arguments(pid))?;
    let own = crate::sockets::socket_inodes(pid);
    // It listens at `SPOOL/NODE_JOB.STEP`.
    let node = sockets.lines().find_map(|line| {
        let (inode, path) = line.split_whitespace().skip(6).next_tuple()?;
        let (node, _) = path.rsplit('/').next()?.rsplit_once(&format!("_{job}."))?;
        let is_real = || fs::symlink_metadata(path).is_ok_and(|it| it.file_type().is_socket());
        (own.contains(&inode.parse().ok()?) && is_real()).then(|| node.to_owned())
    });
    Some(Step { node, job, name })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_releases_title_gives_the_job_and_the_step() {
        let titles = ["[37.0]", "[37.batch stepmgr]", "[37.2+1]", "[37:namespace]", "infinity"];
        let read = titles.map(|it| job_and_step(&format!("slurmstepd: {it}")));
        let step = |name: &str| Some((37, name.to_owned()));
        assert_eq!(read, [step("0"), step("batch"), step("2"), None, None]);
    }

    #[test]
    fn a_steps_tasks_share_its_cgroup_under_v1_v2_and_a_sluid() {
        let of = |line: String| step_cgroups(&line).collect_vec();
        for job in [
            "6:freezer:/slurm/uid_1000/job_37",
            "0::/system.slice/slurmstepd.scope/job_37",
            "0::/system.slice/slurmstepd.scope/s8FQ2M4KZ00A00",
        ] {
            assert_eq!(of(format!("{job}/step_1/user/task_3\n1:cpu:/")), [format!("{job}/step_1")]);
            assert_eq!(of(format!("{job}/step_10")), [format!("{job}/step_10")]);
        }
    }

    #[test]
    fn an_extern_step_is_found_by_its_daemons_own_cgroup() {
        let of = |file| extern_cgroups(file, 37).collect_vec();
        assert_eq!(of("0::/scope/s8FQ2M4/step_extern/slurm"), ["0::/scope/s8FQ2M4/step_extern"]);
        assert_eq!(of("6:freezer:/slurm/job_37\n1:cpu:/"), ["6:freezer:/slurm/job_37/step_extern"]);
        assert!(of("0::/system.slice/slurmd.service\n6:freezer:/slurm/job_3").is_empty());
    }

    #[test]
    fn slurmd_may_be_told_its_node_in_one_word_or_two() {
        let named = ["slurmd\0-D\0-N\0n3\0", "slurmd\0-Nn3\0", "slurmd\0-D\0"].map(node_option);
        assert_eq!(named, [Some("n3".into()), Some("n3".into()), None]);
    }
}
