//! Which of a job's processes are its work, and which are bystanders.
//!
//! The work begins with the ranks, with what Slurm started, and with whatever uses real CPU or I/O.
//! Every process that could end one of its waits is work too, and so is every process above one.

use std::collections::{BTreeMap, BTreeSet};

use super::{process::Judged, thread::View, thresholds::*, wait::Wait};
use crate::{Blocker, Kind, Process, Rank, Rest, known::Role};

/// A job's processes on one node, as a tree.
pub(super) struct Family<'a> {
    pub by_pid: BTreeMap<u32, Judged<'a>>,
    children: BTreeMap<u32, Vec<&'a Process>>,
    /// The launchers, and the processes above them.
    launching: BTreeSet<u32>,
    /// Those, and the ranks and the processes above them.
    leading_to_ranks: BTreeSet<u32>,
}

impl<'a> Family<'a> {
    pub fn new(all: impl Iterator<Item = Judged<'a>>) -> Family<'a> {
        let by_pid: BTreeMap<_, _> = all.map(|judged| (judged.process.pid, judged)).collect();
        let (mut children, launching, leading_to_ranks) = <(BTreeMap<_, Vec<_>>, _, _)>::default();
        for judged in by_pid.values() {
            children.entry(judged.process.parent).or_default().push(judged.process);
        }
        let mut family = Family { by_pid, children, launching, leading_to_ranks };
        family.launching = family.with_ancestors(|process| process.is(Role::Launcher));
        family.leading_to_ranks = family.with_ancestors(|process| {
            process.is(Role::Launcher)
                || family.is_first_of_rank(process)
                || family.awaits_messages(process)
        });
        family.open_waits_for_unseen_children();
        family.settle_streams();
        family
    }

    /// The kernel lets a process wait only for a child that exists. If that was not listed, it is new.
    fn open_waits_for_unseen_children(&mut self) {
        for (pid, judged) in &mut self.by_pid {
            let children = self.children.get(pid).map_or(&[][..], Vec::as_slice);
            for (thread, wait) in &mut judged.waits {
                let rest = thread.and_then(|thread| thread.rest.as_ref());
                if let Some(&Rest { on: Blocker::Child(awaited), .. }) = rest
                    && !children.iter().any(|child| awaited.is_none_or(|pid| pid == child.pid))
                {
                    wait.open_because("and scull has not yet seen that process");
                }
            }
        }
    }

    /// A wait on pipes and sockets is of the kind of what is at their other ends.
    fn settle_streams(&mut self) {
        let mut changes = Vec::new();
        for Judged { process, waits, .. } in self.by_pid.values() {
            for (place, (_, wait)) in
                waits.iter().enumerate().filter(|(_, (_, wait))| wait.on_streams)
            {
                let is_from_launcher =
                    |above: &Process| above.is(Role::Launcher) && wait.on.contains(&above.pid);
                if self.lineage(process).skip(1).any(is_from_launcher) {
                    changes.push((process.pid, place, Kind::Open));
                } else if wait.kind == Kind::Asleep
                    && !wait.on_other_host
                    && !self.leads_back(process, wait)
                {
                    changes.push((process.pid, place, Kind::Follows));
                }
            }
        }
        for (pid, place, kind) in changes {
            let Some(judged) = self.by_pid.get_mut(&pid) else { continue };
            match kind {
                Kind::Open => {
                    judged.waits[place].1.open_because("which its launcher connects to the outside")
                }
                kind => judged.waits[place].1.kind = kind,
            }
        }
    }

    /// Whether what a process waits for is waiting for that process in turn.
    fn leads_back(&self, process: &'a Process, wait: &Wait) -> bool {
        let (mut next, mut seen): (Vec<_>, _) =
            (self.awaited(process, wait).collect(), BTreeSet::new());
        while let Some(other) = next.pop() {
            if other.pid == process.pid {
                return true;
            }
            if seen.insert(other.pid) {
                next.extend(
                    self.by_pid[&other.pid]
                        .waits
                        .iter()
                        .flat_map(|(_, wait)| self.awaited(other, wait)),
                );
            }
        }
        false
    }

    fn processes(&self) -> impl Iterator<Item = &'a Process> {
        self.by_pid.values().map(|judged| judged.process)
    }

    pub fn parent(&self, process: &Process) -> Option<&'a Process> {
        self.by_pid.get(&process.parent).map(|judged| judged.process)
    }

    /// A process, its parent, and so on. A pid that was reused could close a circle.
    pub fn lineage(&self, process: &'a Process) -> impl Iterator<Item = &'a Process> {
        std::iter::successors(Some(process), |process| self.parent(process)).take(256)
    }

    fn children(&self, process: &Process) -> impl Iterator<Item = &'a Process> + Clone {
        self.children.get(&process.pid).into_iter().flatten().copied()
    }

    fn with_ancestors(&self, is_wanted: impl Fn(&Process) -> bool) -> BTreeSet<u32> {
        let wanted = self.processes().filter(|process| is_wanted(process));
        wanted.flat_map(|process| self.lineage(process)).map(|process| process.pid).collect()
    }

    /// What srun told a launcher, and the scripts around it, is not about that launcher's ranks.
    pub fn rank(&self, process: &Process) -> Option<Rank> {
        process.rank().filter(|_| !self.launching.contains(&process.pid))
    }

    pub fn is_first_of_rank(&self, process: &Process) -> bool {
        let rank = self.rank(process);
        rank.is_some() && self.parent(process).is_none_or(|parent| self.rank(parent) != rank)
    }

    /// Whether it shows itself to be a rank, whatever its launcher told it.
    fn awaits_messages(&self, process: &Process) -> bool {
        self.by_pid[&process.pid]
            .waits
            .iter()
            .any(|(_, wait)| matches!(wait.kind, Kind::Waiting(_)))
    }

    /// Whether it only watches the job, or only keeps a step alive.
    fn only_watches(&self, process: &Process) -> bool {
        process.is(Role::Monitor) || process.never_wakes()
    }

    /// Whether it may end the work's wait from outside, after a time. A monitor's loop has been
    /// round before, and its script kills nothing.
    fn is_watchdog(&self, process: &Process) -> bool {
        let launch = process.launch.unwrap_or_default();
        if process.is(Role::Sleeper) {
            // As in `(sleep 3600; kill $pid) &`.
            let is_no_loop = |shell: &Process| {
                !shell.has_reaped
                    || launch.duration_s > Some(MONITOR_PERIOD_S)
                    || is_in_background(process, shell)
            };
            let parent = self.parent(process).filter(|parent| parent.is(Role::Shell));
            return !process.never_wakes() && parent.is_some_and(is_no_loop);
        }
        let Judged { waits, work, doubt, .. } = &self.by_pid[&process.pid];
        let mut timers = waits
            .iter()
            .filter(|(_, wait)| wait.is_timer)
            .filter_map(|(thread, _)| thread.zip(process.inside()));
        let sleeps_once = timers.any(|(thread, inside)| {
            !thread.has_woken && View { thread, inside }.timeout_s() > Some(WATCHDOG_S)
        });
        // A subshell has the whole script's text, and most scripts kill their monitor at the end.
        let is_subshell = process.is_fork && process.is(Role::Shell);
        let kills = match is_subshell {
            true => launch.script.kill_in_subshell,
            false => launch.script.kill || process.inside().is_some_and(|inside| inside.can_kill),
        };
        let wakes = work.is_some()
            || doubt.is_some()
            || process.is(Role::Shell)
            || waits.iter().any(|(_, wait)| wait.is_timer);
        (sleeps_once || kills && wakes) && !process.is(Role::Monitor)
    }

    /// Whether it is a subshell that runs short commands between sleeps.
    fn is_loop(&self, process: &Process) -> bool {
        let is_brief = |child: &Process| {
            child.is(Role::Sleeper) || child.is(Role::Monitor) || child.age_s < BRIEF_COMMAND_S
        };
        process.is_fork
            && process.is(Role::Shell)
            && process.has_reaped
            && self.children(process).all(is_brief)
    }

    /// The ids of the work's processes.
    pub fn work(&self) -> BTreeSet<u32> {
        let is_start = |process: &&Process| {
            (process.is_task || self.is_first_of_rank(process)) && !self.only_watches(process)
        };
        let mut next: Vec<_> = self.processes().filter(is_start).collect();
        if next.is_empty() {
            // Tasks that only watch leave the verdict to the job's other nodes.
            let has_tasks = self.processes().any(|process| process.is_task);
            next.extend(
                self.processes().filter(|process| !has_tasks && self.parent(process).is_none()),
            );
        }
        let is_heavy =
            |process: &&Process| self.by_pid[&process.pid].is_heavy && !process.is(Role::Monitor);
        next.extend(
            self.processes().filter(|process| is_heavy(process) || self.is_watchdog(process)),
        );

        let mut work = BTreeSet::new();
        while let Some(process) = next.pop() {
            if !work.insert(process.pid) {
                continue;
            }
            next.extend(self.parent(process));
            for (_, wait) in &self.by_pid[&process.pid].waits {
                next.extend(self.awaited(process, wait).filter(|other| !work.contains(&other.pid)));
            }
            next.extend(self.children(process).filter(|child| self.is_server_of(process, child)));
        }
        work
    }

    /// The processes that could end a wait.
    fn awaited(&self, process: &'a Process, wait: &Wait) -> impl Iterator<Item = &'a Process> {
        let is_for_ranks = matches!(wait.kind, Kind::Waiting(_) | Kind::Joining | Kind::Spinning);
        let holders = wait.on.iter().filter_map(|pid| Some(self.by_pid.get(pid)?.process));
        // A monitor that is read from, or whose exit is awaited, is work like any other.
        let is_named = wait.on.len() == 1 && !is_for_ranks;
        let holders = holders.filter(move |holder| is_named || !holder.is(Role::Monitor));
        let is_kin =
            move |other: &&Process| other.program == process.program && !other.is(Role::Monitor);
        let kin = wait.on_kin.then(|| self.processes().filter(is_kin)).into_iter().flatten();
        holders.chain(kin).chain(if wait.on_children {
            self.awaited_children(process)
        } else {
            Vec::new()
        })
    }

    fn awaited_children(&self, process: &'a Process) -> Vec<&'a Process> {
        let children = self.children(process);
        if process.is(Role::Shell) && awaits_foreground(process) {
            let youngest =
                children.min_by(|a, b| a.age_s.total_cmp(&b.age_s).then(b.pid.cmp(&a.pid)));
            return youngest.map_or(Vec::new(), |last| self.pipeline_to(last));
        }
        // A shell that ran its last command with `exec` has left it the commands in the background.
        let is_inherited =
            |child: &Process| !process.is(Role::Shell) && is_in_background(child, process);
        let has_ranks = |child: &&Process| self.leading_to_ranks.contains(&child.pid);
        let awaits_one = is_in(process, Role::AwaitsOne) && !is_in(process, Role::AwaitsAll);
        let is_left_running = |child: &Process| {
            self.only_watches(child) || is_inherited(child) || awaits_one && self.is_loop(child)
        };
        let prefers_ranks = process.is(Role::Shell) || process.is(Role::Launcher);
        let choices: [Vec<_>; 3] = [
            children
                .clone()
                .filter(|child| prefers_ranks && (has_ranks(child) || child.is(Role::RemoteShell)))
                .collect(),
            children.clone().filter(|child| !is_left_running(child)).collect(),
            children.filter(|_| !process.is(Role::Launcher)).collect(),
        ];
        let wanted = if process.is(Role::ReachesOtherNodes) { 1 } else { 3 };
        choices.into_iter().take(wanted).find(|chosen| !chosen.is_empty()).unwrap_or_default()
    }

    /// A command, and its siblings that feed it through pipes.
    fn pipeline_to(&self, last: &'a Process) -> Vec<&'a Process> {
        let feeder = |fed: &&'a Process| {
            let writers = fed.inside()?.fed_by.iter().filter_map(|pid| self.by_pid.get(pid));
            writers.map(|judged| judged.process).find(|writer| writer.parent == last.parent)
        };
        std::iter::successors(Some(last), feeder).take(64).collect()
    }

    /// Whether a program has started a server, and may be asleep only to keep it alive.
    fn is_server_of(&self, parent: &Process, child: &Process) -> bool {
        child.inside().is_some_and(|inside| !inside.listeners.is_empty())
            && !parent.is(Role::Shell)
            && !child.is(Role::Monitor)
            && !is_in_background(child, parent)
            && self.rank(parent).is_none()
    }
}

/// Whether a process's main thread is under a function that has this role.
fn is_in(process: &Process, role: Role) -> bool {
    let main = process.inside().and_then(|inside| inside.threads.first());
    main.is_some_and(|main| main.stack.iter().any(|frame| role.has_frame(frame)))
}

/// Whether a shell waits for the command that it started last, and not in its `wait`.
fn awaits_foreground(shell: &Process) -> bool {
    // dash shows no functions, but its `wait` sleeps on a signal.
    let rest = shell.inside().and_then(|inside| inside.threads.first()?.rest.as_ref());
    is_in(shell, Role::AwaitsCommand) && !is_in(shell, Role::AwaitsBackground)
        || shell.program == "dash" && rest.is_some_and(|rest| matches!(rest.on, Blocker::Child(_)))
}

/// Whether a script has started it with `&`.
fn is_in_background(child: &Process, parent: &Process) -> bool {
    child.ignores_keyboard && !parent.ignores_keyboard
}
