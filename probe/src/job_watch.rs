//! One job's processes on this machine, from look to look. It stops at the first sign of work.

mod groups;

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Instant,
};

use itertools::Itertools;
use procfs::{FromRead, process::Io};
use scull_progress::{
    Activity, Counted, Counters, GpuState, Look, Traffic, is_cuda, is_launcher, is_shell,
};

use crate::{
    examine::{Examination, Setting},
    gpu::{GpuUse, OwnGpus},
    library::Libraries,
    network::Connections,
    process_table::{Entry, ProcessId, ProcessTable, environment_of, program_of},
    rank::Rank,
    threads::Sign,
    timeout::{Reader, Subject},
};

/// A shell that uses more of a core than this is working in its own loops.
const BUSY_SHELL: f64 = 0.1;

/// What all of a machine's jobs are looked at with.
pub struct Machine<'a> {
    pub table: &'a ProcessTable,
    pub reader: &'a mut Reader,
    pub libraries: &'a Libraries,
    pub connections: Arc<Connections>,
    /// The GPUs that may be this job's. `None` if NVML shows none at all.
    pub gpus: Option<Vec<&'a GpuUse>>,
    /// Whether other probes would see the ranks that srun starts elsewhere.
    pub sees_other_nodes: bool,
}

#[derive(Default)]
pub struct JobWatch {
    at: Option<Instant>,
    /// The last look that found work, or doubt.
    quiet_since: Option<Instant>,
    processes: HashMap<ProcessId, Watched>,
    /// The process that last showed work, which is looked at first.
    worker: Option<ProcessId>,
    /// Ranks that have ended, each with its launcher.
    ended: Vec<(Rank, i32, i32)>,
    gpus: OwnGpus,
}

#[derive(Default)]
struct Watched {
    /// A new one may bring a new environment.
    command: String,
    parent: i32,
    is_shell: bool,
    rank: Option<Rank>,
    /// In the middle of an exec it has its new name and no environment yet.
    has_environment: bool,
    counters: Option<Counters>,
    /// Whether a side thread has written a little since the job last showed work.
    logs: bool,
    /// Whether it has run a command to its end since then.
    has_reaped: bool,
    examination: Option<Examination>,
}

type Found<'a> = (&'a Entry, Activity, Vec<String>);

impl JobWatch {
    pub fn look(&mut self, members: &[&Entry], machine: &mut Machine<'_>) -> Look {
        let now = Instant::now();
        let seconds = self.at.replace(now).map(|it| (now - it).as_secs_f64());
        self.note_members(members, machine);
        let mut look = Look::default();
        let work = self.count(members, seconds, machine.reader, &mut look);
        let is_own = |pid| members.iter().any(|it| it.id.pid as u32 == pid);
        let gpus = self.gpus.look(machine.gpus.as_deref().unwrap_or_default(), is_own);
        let work = work.or(gpus.as_ref().err().map(|index| format!("GPU {index} is in use")));
        look.gpus = gpus.unwrap_or_default();
        match work.map_or_else(|| self.examine(members, machine, &mut look), Err) {
            Ok(found) => {
                (look.groups, look.worlds) =
                    (self.groups(found, machine.table), self.worlds(members, machine))
            }
            Err(sign) => {
                look = Look::working(sign);
                for (_, it) in self.processes.iter_mut().filter(|it| Some(*it.0) != self.worker) {
                    (it.examination, it.logs, it.has_reaped) = (None, false, false);
                }
            }
        }
        if look.work.is_some() || look.doubt.is_some() {
            self.quiet_since = Some(now);
        }
        look.quiet_s = (now - *self.quiet_since.get_or_insert(now)).as_secs_f32();
        look
    }

    fn note_members(&mut self, members: &[&Entry], machine: &mut Machine<'_>) {
        let present: BTreeSet<_> = members.iter().map(|it| it.id).collect();
        let left = self.processes.extract_if(|id, _| !present.contains(id));
        self.ended.extend(left.filter_map(|(id, it)| Some((it.rank?, id.pid, it.parent))));
        let is_new = |it: &&&Entry| {
            let known = self.processes.get(&it.id);
            known.is_none_or(|known| known.command != it.command || !known.has_environment)
        };
        let new = members.iter().filter(is_new).collect_vec();
        let pids = new.iter().map(|it| (Subject::Memory(it.id.pid), it.id.pid)).collect();
        let read = |pid| {
            let environment = environment_of(pid);
            (Rank::parse(&environment), !environment.is_empty(), is_shell(&program_of(pid)))
        };
        for (it, read) in new.iter().zip(machine.reader.each(pids, read)) {
            // Without its rank it could pass for one that has gone.
            let Some((rank, has_environment, is_shell)) = read else { continue };
            let watched = self.processes.entry(it.id).or_default();
            watched.examination.take_if(|_| watched.command != it.command);
            (watched.command, watched.parent) = (it.command.clone(), it.parent);
            (watched.rank, watched.is_shell) = (rank, is_shell);
            watched.has_environment = has_environment;
        }
        // What srun told a launcher, and the scripts around it, is not about the launcher's ranks.
        let launchers = members.iter().filter(|it| is_launcher(&it.command));
        for it in launchers.flat_map(|it| machine.table.lineage(it.id.pid)) {
            self.processes.entry(it.id).and_modify(|it| it.rank = None);
        }
        let live = self.processes.values().filter_map(|it| it.rank).collect_vec();
        self.ended.retain(|(rank, _, launcher)| {
            let is_replaced =
                live.iter().any(|it| it.number == rank.number || it.size != rank.size);
            machine.table.by_pid.contains_key(launcher) && !is_replaced
        });
        self.ended =
            std::mem::take(&mut self.ended).into_iter().unique_by(|it| it.0.number).collect();
    }

    /// The first sign of work in the kernel's counters, all of which are brought up to date.
    fn count(
        &mut self,
        members: &[&Entry],
        seconds: Option<f64>,
        reader: &mut Reader,
        look: &mut Look,
    ) -> Option<String> {
        let members = members.iter().filter(|it| !is_launcher(&it.command)).collect_vec();
        let pids = members.iter().map(|it| (Subject::Counters(it.id.pid), it.id.pid)).collect();
        let mut work = None;
        for (entry, traffic) in members.iter().zip(reader.each(pids, read_traffic)) {
            let Some((watched, [main, all])) =
                self.processes.get_mut(&entry.id).zip(traffic.flatten())
            else {
                look.doubt = look.doubt.take().or(doubt_about(entry, "can't be read"));
                continue;
            };
            let Entry { children_s, children_faults, .. } = ***entry;
            let counters = Counters { main, rest: all.less(main), children_s, children_faults };
            let before = watched.counters.replace(counters);
            watched.has_reaped |= before.is_some_and(|it| it.children_faults < children_faults);
            let Some(seconds) = seconds else { continue };
            let counted = match counters.since(before.as_ref(), seconds) {
                _ if watched.is_shell
                    && entry.recent_cpu_s > Some(BUSY_SHELL * seconds.max(1.0)) =>
                {
                    Counted::Work("computes")
                }
                counted => counted,
            };
            match counted {
                Counted::Work(sign) => {
                    _ = work.get_or_insert_with(|| format!("{} {sign}", entry.title()))
                }
                Counted::Logging => watched.logs = true,
                Counted::Nothing => {}
            }
        }
        if seconds.is_none() {
            look.doubt = Some("it has not been watched for long enough".into());
        }
        work
    }

    /// What each process is doing, or else the first sign of work.
    fn examine<'a>(
        &mut self,
        members: &[&'a Entry],
        machine: &mut Machine<'_>,
        look: &mut Look,
    ) -> Result<Vec<Found<'a>>, String> {
        let quiet_s = self.quiet_since.map_or(0.0, |it| it.elapsed().as_secs_f64());
        let mut found = Vec::new();
        for &entry in
            members.iter().sorted_by_key(|it| (Some(it.id) != self.worker, it.state != 'R'))
        {
            let watched = self.processes.entry(entry.id).or_default();
            let result = match (entry.command.as_str(), entry.state) {
                (_, 'D') if watched.is_shell || is_launcher(&entry.command) => Err(Sign::Blocked),
                ("ssh" | "rsh", _) => Err(Sign::Doubt("runs something elsewhere")),
                ("slurmstepd", _) => Err(Sign::Doubt("is a task that Slurm is still starting")),
                ("srun", _) if !machine.sees_other_nodes => Err(Sign::Doubt("has tasks elsewhere")),
                (name, 'T' | 't') if is_launcher(name) => {
                    Err(Sign::Doubt("is stopped, as by Ctrl-Z"))
                }
                (_, 'S') if watched.is_shell && watched.has_reaped => {
                    Ok((Activity::LightWork, Vec::new()))
                }
                // scull itself may have paused the batch shell.
                (name, _) if is_launcher(name) || watched.is_shell && watched.rank.is_none() => {
                    continue;
                }
                (_, 'S') if watched.is_shell => Ok((Activity::Asleep, Vec::new())),
                _ => watched.examine(entry, machine, quiet_s),
            };
            match result {
                Ok((activity, stack)) => found.push((entry, activity, stack)),
                Err(Sign::Blocked) => found.push((entry, Activity::Blocked, Vec::new())),
                Err(Sign::Doubt(why)) => look.doubt = look.doubt.take().or(doubt_about(entry, why)),
                Err(Sign::Work(sign)) => {
                    self.worker = Some(entry.id);
                    return Err(format!("{} {sign}", entry.title()));
                }
            }
        }
        let uses_gpu = self.processes.values().flat_map(|it| &it.examination).any(|it| it.uses_gpu);
        let is_unread = |gpus: &Vec<&GpuUse>| gpus.iter().any(|it| it.gpu.percent.is_none());
        if uses_gpu && machine.gpus.as_ref().is_none_or(is_unread) {
            look.doubt = Some("its GPUs can't be read".into());
        }
        // A copy to or from a GPU shows as no use at all.
        let is_in_cuda =
            |it: &Found<'_>| matches!(&it.1, Activity::Waiting { call, .. } if is_cuda(call));
        if found.iter().any(is_in_cuda) && look.gpus.iter().all(|it| it.1 != GpuState::Spinning) {
            look.doubt = Some("it waits for a GPU that may be copying".into());
        }
        Ok(found)
    }
}

impl Watched {
    fn examine(
        &mut self,
        entry: &Entry,
        machine: &mut Machine<'_>,
        quiet_s: f64,
    ) -> Result<(Activity, Vec<String>), Sign> {
        let (libraries, connections) = (machine.libraries.clone(), machine.connections.clone());
        let has_hardly_run = entry.cpu_s < 0.05;
        let setting = Setting { libraries, connections, logs: self.logs, has_hardly_run, quiet_s };
        let (pid, mut examination) = (entry.id.pid, self.examination.take().unwrap_or_default());
        let look = move || (examination.look(pid, &setting), examination);
        let (result, examination) = machine.reader.one(Subject::Memory(pid), look).unzip();
        self.examination = examination;
        match result.unwrap_or(Err(Sign::Doubt("doesn't answer a read of its memory"))) {
            Err(Sign::Doubt(_)) if entry.state == 'D' => Err(Sign::Blocked),
            result => result,
        }
    }
}

/// None, if it has only ended since it was listed.
fn doubt_about(entry: &Entry, why: &str) -> Option<String> {
    let is_there = std::fs::read_link(format!("/proc/{}/exe", entry.id.pid));
    let has_ended =
        is_there.is_err_and(|it| it.kind() == std::io::ErrorKind::NotFound) && entry.state != 'Z';
    (!has_ended).then(|| format!("{} {why}", entry.title()))
}

/// The main thread's, and the whole process's.
fn read_traffic(pid: i32) -> Option<[Traffic; 2]> {
    let read = |path| {
        let Io { rchar, wchar, syscw, .. } = Io::from_file(path).ok()?;
        Some(Traffic { read_bytes: rchar, written_bytes: wchar, writes: syscw })
    };
    Some([read(format!("/proc/{pid}/task/{pid}/io"))?, read(format!("/proc/{pid}/io"))?])
}

#[cfg(test)]
mod tests {
    use std::{
        io::{Read, Write},
        process::{Command, Stdio},
        time::Duration,
    };

    use super::*;

    #[test]
    fn a_rank_first_seen_with_no_environment_is_known_once_it_has_one() {
        // It keeps its name, as a process does from the middle of an exec to its end.
        let script = "echo; read go
            export SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2; exec /bin/sh -c 'echo; read go'";
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script]).env_clear().stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let (mut watch, mut table) = (JobWatch::default(), ProcessTable::default());
        let mut reader = Reader::new(Duration::from_secs(60));
        let ranks = [(); 2].map(|()| {
            child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
            table.scan(&mut reader).unwrap();
            let entry = &table.by_pid[&(child.id() as i32)];
            let mut machine = Machine {
                table: &table,
                reader: &mut reader,
                libraries: &Libraries::default(),
                connections: Arc::default(),
                gpus: None,
                sees_other_nodes: false,
            };
            watch.note_members(&[entry], &mut machine);
            child.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
            watch.processes[&entry.id].rank.map(|it| it.number)
        });
        child.wait().unwrap();
        assert_eq!(ranks, [None, Some(1)]);
    }
}
