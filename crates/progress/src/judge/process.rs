//! What one process is doing, from its threads and from what is known of its program.

use std::time::Duration;

use super::{
    network, output, running,
    thread::{Doing, TOO_EARLY, View},
    thresholds::*,
    wait::Wait,
};
use crate::{
    Blocker, Closer, End, EndKind, Inside, Kind, Observation, Process, Thread, code::Call,
    in_words, known::Role,
};

/// What a process shows by itself, before it is known whether the job waits for it.
pub(super) struct Judged<'a> {
    pub process: &'a Process,
    /// The sign of its work, to follow its name.
    pub work: Option<&'static str>,
    /// Why it could be working unseen, to follow its name.
    pub doubt: Option<String>,
    /// Whether it uses too much CPU or I/O to be a bystander.
    pub is_heavy: bool,
    /// What each of its threads that matter waits for.
    pub waits: Vec<(Option<&'a Thread>, Wait)>,
}

/// Whether a process's samples alone show work, so that nothing more need be read of it.
pub fn computes(inside: &Inside) -> bool {
    let works = |view: View<'_>| {
        view.cores() > HOUSEKEEPING_CORES || view.is_main() && view.used().sleeps == 0
    };
    View::all(inside).any(|view| view.is_busy() && works(view) && running::advances(view))
}

/// Whether a process's main thread is busy and shows work, so that its lines are not needed.
pub fn works(inside: &Inside) -> bool {
    View::all(inside)
        .any(|view| view.is_main() && view.is_busy() && matches!(view.doing(), Doing::Work(_)))
}

impl Process {
    /// Whether its name, its file or its main thread's Python frames give it this role.
    pub(crate) fn is(&self, role: Role) -> bool {
        let by_frames = || {
            let main = self.inside().and_then(|inside| View::all(inside).next());
            main.is_some_and(|main| main.is_under(role))
        };
        match role {
            // A script has its own name, and a subshell keeps it.
            Role::Shell | Role::Wrapper => role.has_program(&self.program),
            _ => role.has_program(&self.command) || by_frames(),
        }
    }
}

impl<'a> Judged<'a> {
    pub fn of(process: &'a Process, observation: &Observation) -> Judged<'a> {
        let mut judged =
            Judged { process, work: None, doubt: None, is_heavy: false, waits: Vec::new() };
        let doubt = judged.judge(observation).err();
        judged.doubt = judged.doubt.or(doubt.map(Into::into));
        let is_active = judged.work.is_some() || judged.doubt.as_deref() == Some(TOO_EARLY);
        if is_active
            && observation.output.repeated_lines > 0
            && output::may_only_retry(process, observation)
            && output::repeats(observation)
        {
            let main = process.inside().and_then(|inside| inside.threads.first());
            judged.waits.insert(0, (main, Wait::timer(output::REPEATING)));
            judged.work = None;
            judged.doubt.take_if(|why| why == TOO_EARLY);
        }
        judged
    }

    fn wait(&mut self, wait: Wait) {
        self.waits.push((self.process.inside().and_then(|inside| inside.threads.first()), wait));
    }

    fn judge(&mut self, observation: &Observation) -> Result<(), &'static str> {
        let process = self.process;
        if process.closer == Closer::Ended {
            self.wait(Wait::timer("ending"));
            return Ok(());
        }
        if process.is(Role::Launcher) {
            return self.as_launcher(observation);
        }
        let seconds = observation.seconds.ok_or(TOO_EARLY)?;
        self.weigh(seconds)?;
        if process.is(Role::RemoteShell) {
            return Err("runs something elsewhere");
        }
        if process.is(Role::StartingTask) {
            return Err("is a task that Slurm is still starting");
        }
        let is_new = process.age_s < seconds;
        // Nothing more need be read of it, and nothing can be where it is set-user-ID.
        if process.is(Role::Wrapper) && process.state != 'D' {
            self.work = self.work.or(self.is_heavy.then_some("passes on much data"));
            self.wait(Wait::for_children("waiting for its command to exit"));
            return Ok(());
        }
        let inside = match &process.closer {
            Closer::Seen(inside) => inside,
            _ if process.state == 'D' && !is_new && process.closer != Closer::NotTaken => {
                self.is_heavy = true;
                self.wait(Wait::new(Kind::Blocked, "waiting on storage or a device"));
                return Ok(());
            }
            Closer::Refused => return Err("has memory that the kernel doesn't let scull read"),
            _ => return Err("could not be read in time"),
        };
        self.is_heavy |= View::all(inside).any(|view| !is_new && view.is_busy());
        if inside.is_traced {
            return Err("is in a debugger");
        }
        if process.is(Role::Sleeper) || process.is(Role::Deadline) {
            self.as_timer();
        } else if process.is(Role::Shell) {
            self.as_shell(inside, is_new);
        } else if is_new {
            self.work = self.work.or(Some("has just started"));
        } else {
            self.by_threads(inside)?;
            self.add_outside_causes(inside, observation);
            self.add_fabric(inside, observation);
        }
        Ok(())
    }

    /// Real CPU, I/O and traffic keep it from being a bystander. Real I/O is work in itself.
    fn weigh(&mut self, seconds: f32) -> Result<(), &'static str> {
        let used = self.process.used.ok_or("can't be read")?;
        // Counters are too coarse for less than a second.
        let per_s = |amount: f32| amount / seconds.max(1.0);
        let segments = self.process.inside().map_or(0, network::segments_beyond_heartbeats);
        let does_more_than_start =
            used.children_s > STARTUP_S_PER_FAULT * used.children_faults as f32 + CPU_ROUNDING_S;
        let signs = [
            (per_s(used.written_bytes as f32) > REAL_WRITES_PER_S, "writes"),
            (per_s(used.read_bytes as f32) > REAL_READS_PER_S, "reads"),
            (per_s(used.children_s) > REAL_CORES, "runs commands"),
            (self.process.is(Role::Shell) && per_s(used.cpu_s) > REAL_CORES, "computes"),
        ];
        let real = signs.iter().find(|sign| sign.0).map(|sign| sign.1);
        self.is_heavy = real.is_some()
            || per_s(used.cpu_s) > REAL_CORES
            || per_s(segments as f32) > REAL_SEGMENTS_PER_S;
        let has_output = used.children_faults > 0 || self.process.is(Role::Shell);
        self.work = real
            .or((has_output && used.written_bytes > 0).then_some("writes"))
            .or(does_more_than_start.then_some("runs commands"));
        Ok(())
    }

    fn as_launcher(&mut self, observation: &Observation) -> Result<(), &'static str> {
        let launch = self.process.launch.unwrap_or_default();
        match self.process.state {
            'T' | 't' => return Err("is stopped, as by Ctrl-Z"),
            _ if self.process.is(Role::ReachesOtherNodes) && !observation.sees_other_nodes => {
                return Err("has tasks elsewhere");
            }
            'D' => self.wait(Wait::new(Kind::Blocked, "waiting on storage or a device")),
            _ if launch.has_deadline || launch.duration_s > Some(WATCHDOG_S) => {
                self.wait(Wait {
                    on_children: true,
                    ..Wait::timer("going to end the ranks when their time is up")
                });
            }
            _ => self.wait(Wait::for_children("waiting for its ranks")),
        }
        Ok(())
    }

    fn as_timer(&mut self) {
        let process = self.process;
        let length_s = process.launch.and_then(|launch| launch.duration_s);
        let left_s = length_s.map(|length_s| length_s - process.age_s);
        let time = |seconds: f32| in_words(Duration::from_secs(seconds as u64));
        let long = left_s.filter(|&left_s| (SHORT_SLEEP_S..FOR_EVER_S).contains(&left_s)).map(time);
        let wait = match (process.is(Role::Sleeper), long) {
            (true, _) if process.state == 'T' => Wait::new(Kind::Stopped, "stopped"),
            (true, Some(left)) => Wait::timer(format!("sleeping for another {left}")),
            (true, None) if process.never_wakes() => Wait::timer("sleeping for ever"),
            (true, None) => Wait::timer("sleeping for a short time"),
            (false, _)
                if left_s.is_some_and(|left_s| left_s < -WORK_LASTS_S) || length_s == Some(0.0) =>
            {
                Wait::new(Kind::Follows, "waiting for its command to exit")
            }
            (false, Some(left)) => Wait::timer(format!("going to end its command in {left}")),
            (false, None) => Wait::timer("going to end its command when its time is up"),
        };
        self.wait(Wait { on_children: true, ..wait });
    }

    fn as_shell(&mut self, inside: &'a Inside, is_new: bool) {
        let Some(main) = inside.threads.first() else { return };
        let for_children = Wait::for_children("waiting for its commands");
        let mut wait = match &main.rest {
            // scull itself may have paused the batch shell.
            _ if main.state == 'T' && self.process.rank().is_none() => for_children,
            _ if main.state == 'T' => Wait::new(Kind::Stopped, "stopped"),
            Some(rest) if matches!(rest.on, Blocker::Child(_) | Blocker::Signal) => for_children,
            Some(rest) => {
                let blocked = || Wait::new(Kind::Blocked, "waiting on storage or a device");
                let mut wait = Wait::at_rest(rest, inside).unwrap_or_else(blocked);
                if let Some(timeout) = rest.timeout {
                    wait.time_out(timeout, main.asleep_s, false);
                }
                wait
            }
            None => Wait { on_children: true, ..Wait::timer("running its script") },
        };
        // It may have started its next command since the processes were listed.
        let has_run = main.state != 'T' && View { thread: main, inside }.has_run();
        let has_reaped = self.process.used.is_some_and(|used| used.children_faults > 0);
        let has_gone_on = is_new || has_run || has_reaped;
        if has_gone_on && wait.kind != Kind::Open {
            (wait.kind, wait.words) = (Kind::Open, "running one command after another".into());
        }
        self.wait(wait);
    }

    fn by_threads(&mut self, inside: &'a Inside) -> Result<(), &'static str> {
        if inside.threads.iter().all(|thread| thread.state == 'T') {
            // A tool that limits CPU use stops and continues a process all the time.
            if View::all(inside).any(|view| view.thread.used.is_none() || view.has_run()) {
                return Err(TOO_EARLY);
            }
            self.wait(Wait::new(Kind::Stopped, "stopped"));
            return Ok(());
        }
        let doings: Vec<_> = View::all(inside).map(|view| (view, view.doing())).collect();
        let is_funneled = inside.thread_level.is_some_and(|level| level <= 1)
            && doings.first().is_some_and(|(main, doing)| {
                matches!(doing, Doing::Waits(Wait { kind: Kind::Waiting(_), .. }))
                    && Call::of(&main.thread.stack, true).is_some_and(|call| call.blocks())
            });
        let mut doubt = None;
        for (view, doing) in doings {
            // Where only the main thread may send, a light side thread can't end its wait.
            let is_aside = is_funneled && !view.is_main() && !self.has_real_use(view);
            match doing {
                Doing::Housekeeping => {}
                Doing::Waits(wait) if !(is_aside && wait.is_timer) => {
                    self.waits.push((Some(view.thread), wait));
                }
                _ if is_aside && !awaits_service(view) => {}
                Doing::Work(sign) => self.work = self.work.or(Some(sign)),
                Doing::Doubt(why) => doubt = doubt.or(Some(why)),
                Doing::Waits(wait) => self.waits.push((Some(view.thread), wait)),
            }
        }
        if inside.queues.iter().any(|queues| queues.have_changed) {
            self.work = self.work.or(Some("exchanges messages over RDMA"));
        }
        let sleeps = self.waits.iter().any(|(_, wait)| wait.is_timer);
        if sleeps && self.process.worked_s_ago.is_some_and(|ago_s| ago_s < WORK_LASTS_S) {
            self.work = self.work.or(Some("works between sleeps"));
        }
        doubt.map_or(Ok(()), Err)
    }

    fn has_real_use(&self, view: View<'_>) -> bool {
        view.is_busy() || self.work.is_some()
    }

    /// RDMA changes a process's memory with no word to the kernel. MPI knows its peers, but a
    /// spin in other code may be waiting for anybody's message.
    fn add_fabric(&mut self, inside: &Inside, observation: &Observation) {
        let is_raw = |thread: &Thread| {
            let call = Call::of(&thread.stack, false);
            call.is_some_and(|call| Role::Transport.has_frame(&thread.stack[call.depth]))
        };
        for (thread, wait) in self.waits.iter_mut().filter(|_| network::has_fabric(inside)) {
            if wait.kind != Kind::Spinning && !thread.is_some_and(is_raw) {
                continue;
            }
            if self.process.rank().is_none() {
                wait.open_because("and a program outside the job may reach it over RDMA");
            } else if let Some(why) = network::fabric_doubt(inside, &observation.network) {
                self.doubt = Some(why.into());
            }
        }
    }

    /// What can end a wait, though no thread waits for it.
    fn add_outside_causes(&mut self, inside: &Inside, observation: &Observation) {
        let process = self.process;
        let is_known =
            |device: &&String| Role::Private.has_device(device) || Role::Gpu.has_device(device);
        if let Some(device) = inside.devices.iter().find(|device| !is_known(device)) {
            self.doubt = Some(format!("uses /dev/{device}, whose work scull can't see"));
        }
        let launch = process.launch.unwrap_or_default();
        let parent = observation.processes.binary_search_by_key(&process.parent, |other| other.pid);
        let parents =
            parent.ok().and_then(|place| observation.processes[place].launch).unwrap_or_default();
        let sets_alarms = inside.sets_alarms || launch.script.alarm || parents.script.alarm;
        let may_have_alarm = sets_alarms && observation.has_alarms != Some(false);
        for (place, (thread, wait)) in self.waits.iter_mut().enumerate() {
            if place == 0 && (may_have_alarm || inside.has_timer) {
                wait.open_because("perhaps under an alarm");
            }
            let is_busy = thread.is_some_and(|thread| View { thread, inside }.is_busy());
            if is_busy && inside.cpu_limit_s.is_some_and(|limit_s| limit_s < ENDLESS_S) {
                wait.open_because("until its limit of CPU time ends it");
            }
            if matches!(wait.kind, Kind::Waiting(_) | Kind::Joining) && launch.may_restart {
                wait.open_because("and its launcher will restart the ranks when that times out");
            }
            if wait.kind == Kind::Joining && launch.rank.is_none() {
                wait.open_because("for ranks that may be outside the job");
            }
            let Some((thread, rest)) =
                thread.and_then(|thread| Some((thread, thread.rest.as_ref()?)))
            else {
                continue;
            };
            let is_socket = |end: &End| end.kind == EndKind::Socket;
            if launch.script.wakes_socket
                && matches!(&rest.on, Blocker::Files(ends) if ends.iter().any(is_socket))
            {
                wait.open_because("which a timeout or a signal may end");
            }
            // A handler for a child's exit may wake a poll of files, or release the main thread.
            let view = View { thread, inside };
            let is_released =
                view.is_main() && rest.on == Blocker::Lock && wait.kind == Kind::Asleep;
            let may_wake =
                rest.timeout.is_none() && (is_released || matches!(rest.on, Blocker::Files(_)));
            let is_parked = is_released && launch.rank.is_none() && view.has_called(Role::Parks);
            wait.on_children |= may_wake && process.catches_child_exit || is_parked;
        }
    }
}

/// Whether a thread waits on a socket. A program may send from it even where MPI forbids that.
fn awaits_service(view: View<'_>) -> bool {
    let rest = view.thread.rest.as_ref();
    view.inside.segments > 0 || rest.is_some_and(|rest| matches!(rest.on, Blocker::Files(_)))
}

impl Process {
    pub(crate) fn rank(&self) -> Option<crate::Rank> {
        self.launch?.rank
    }

    /// Whether it is `sleep infinity`, which keeps a step or a script alive.
    pub(crate) fn never_wakes(&self) -> bool {
        let length_s = self.launch.and_then(|launch| launch.duration_s);
        self.is(Role::Sleeper) && length_s.is_some_and(|length_s| length_s >= FOR_EVER_S)
    }
}
