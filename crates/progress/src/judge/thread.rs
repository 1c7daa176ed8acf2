//! What one thread is doing: it works, it waits, or it is a library's own and counts for nothing.

use super::{running, thresholds::*, wait::Wait};
use crate::{
    Blocker, Code, EndKind, Frame, Inside, Kind, Rest, Thread, ThreadUsage, Timeout,
    code::Call,
    known::{Role, words_for},
};

pub(super) const TOO_EARLY: &str = "has not been watched for long enough";
pub(super) const IDLE_WORDS: &str = "waiting for work";

/// What a thread is doing. Each text follows the name of its process.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Doing {
    /// It advances.
    Work(&'static str),
    /// It could be working unseen.
    Doubt(&'static str),
    /// It is a library's own.
    Housekeeping,
    /// It waits.
    Waits(Wait),
}

/// One thread, in its process.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    pub thread: &'a Thread,
    pub inside: &'a Inside,
}

/// For how long a thread should be sampled.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sampling {
    /// It hardly runs, so samples would show nothing.
    None,
    /// It mostly sleeps. A few samples may show that it computes when it wakes.
    Briefly,
    /// It has not been seen asleep, so only samples can show where it is.
    Awake,
    /// It uses much of a core.
    Busy,
}

/// What the judge needs of a thread, going by what it has used in so many seconds.
pub fn sampling(thread: &Thread, seconds: Option<f32>) -> Sampling {
    let Some((used, seconds)) = thread.used.zip(seconds) else {
        return if thread.rest.is_none() { Sampling::Awake } else { Sampling::None };
    };
    if used.ran_s > BUSY_SHARE * seconds {
        Sampling::Busy
    } else if thread.rest.is_none() {
        Sampling::Awake
    } else if used.ran_s > SAMPLED_CORES * seconds {
        Sampling::Briefly
    } else {
        Sampling::None
    }
}

/// Whether a process can't be judged without knowing what changes in its memory.
pub fn needs_memory(inside: &Inside) -> bool {
    View::all(inside).any(|view| match view.thread.used {
        None => view.is_busy(),
        Some(_) => view.is_busy() || view.doing() == Doing::Doubt(TOO_EARLY),
    })
}

impl Thread {
    /// The innermost frame in Python that is no plumbing.
    pub(super) fn asker(&self) -> Option<&Frame> {
        self.python.iter().find(|frame| !Role::Plumbing.has_frame(frame))
    }
}

impl<'a> View<'a> {
    pub fn all(inside: &'a Inside) -> impl Iterator<Item = View<'a>> + Clone {
        inside.threads.iter().map(move |thread| View { thread, inside })
    }

    pub fn is_main(self) -> bool {
        self.inside.threads.first().is_some_and(|main| main.id == self.thread.id)
    }

    pub fn used(self) -> ThreadUsage {
        self.thread.used.unwrap_or_default()
    }

    pub fn has_run(self) -> bool {
        self.used().ran_s > 0.0
    }

    /// The share of a core that it has had.
    pub fn cores(self) -> f32 {
        self.inside.seconds.map_or(0.0, |seconds| self.used().ran_s / seconds)
    }

    /// Whether it wants a CPU for much of the time, however little it gets.
    pub fn is_busy(self) -> bool {
        let used = self.used();
        let wanted = self.inside.seconds.map(|seconds| (used.ran_s + used.queued_s) / seconds);
        // The kernel counts time in the queue only once it ends.
        let is_starved = wanted.is_none_or(|wanted| wanted > BUSY_SHARE) || used.sleeps == 0;
        self.cores() > BUSY_SHARE || self.thread.rest.is_none() && is_starved
    }

    /// Whether one of its installed Python frames has this role, with none of the user's code
    /// inside that frame.
    pub fn is_under(self, role: Role) -> bool {
        let mut installed = self.thread.python.iter().take_while(|frame| frame.is_installed);
        installed.any(|frame| role.has_frame(frame))
    }

    pub fn is_housekeeping(self) -> bool {
        let is_librarys = || {
            let call = Call::of(&self.thread.stack, true);
            let mut code =
                self.thread.stack.iter().filter(|frame| frame.code() != Code::System).peekable();
            let is_on_files =
                self.thread.rest.as_ref().is_some_and(|rest| matches!(rest.on, Blocker::Files(_)));
            call.is_some_and(|call| !call.has_caller && call.role != Role::OwnThreads)
                || is_on_files
                    && code.peek().is_some()
                    && code.all(|frame| Role::ServesRanks.has_frame(frame))
        };
        // NCCL's proxy is busy for as long as a collective waits, whatever it is named.
        let is_pending = self.is_busy()
            && self.thread.stack.iter().any(|frame| Role::Collectives.has_frame(frame));
        !self.is_main()
            && !is_pending
            && (Role::Housekeeping.has_thread(&self.thread.name)
                || self.is_under(Role::Housekeeping)
                || self.thread.stack.iter().any(|frame| Role::Housekeeping.has_frame(frame))
                || self.thread.python.is_empty() && !self.is_busy() && is_librarys())
    }

    /// Whether the code that asked for its wait has this role.
    fn waits_as(self, role: Role) -> bool {
        self.thread.asker().into_iter().chain(&self.thread.stack).any(|frame| role.has_frame(frame))
    }

    /// The least that the whole of its timeout can be.
    pub fn timeout_s(self) -> Option<f32> {
        match self.thread.rest.as_ref()?.timeout? {
            Timeout::Left(left_s) => Some(left_s + self.thread.asleep_s),
            Timeout::Length { length_s } => Some(length_s),
            Timeout::Unknown => None,
        }
    }

    /// Whether the program itself has called a wait that has this role.
    pub fn has_called(self, role: Role) -> bool {
        let installed = self.thread.python.iter().take_while(|frame| frame.is_installed);
        installed.last().is_some_and(|frame| role.has_frame(frame))
    }

    /// Whether it runs the user's code, and is no idle worker of a pool.
    pub fn is_users(self) -> bool {
        let is_own = |frame: &Frame| !frame.is_installed;
        let is_python = self.inside.threads.iter().any(|thread| !thread.python.is_empty());
        let in_library = || Call::of(&self.thread.stack, true).is_some_and(|call| !call.has_caller);
        self.is_main()
            || self.thread.python.iter().any(is_own)
            || !is_python && !in_library() && !self.is_housekeeping()
    }

    pub fn doing(self) -> Doing {
        let relay = [Role::Relay, Role::LocalCluster].into_iter().find(|&role| self.is_under(role));
        if relay.is_some() || self.is_housekeeping() {
            return match relay {
                _ if self.cores() > HOUSEKEEPING_CORES => Doing::Work("computes"),
                Some(role) => Doing::Waits(self.relay(role)),
                None => Doing::Housekeeping,
            };
        }
        let used = self.used();
        match &self.thread.rest {
            _ if used.written_bytes > 0 => Doing::Work("writes"),
            _ if used.read_bytes > 0 => Doing::Work("reads"),
            _ if self.is_under(Role::PollsMessages) => running::polling_messages(self),
            _ if self.is_busy() && running::advances(self) => Doing::Work("computes"),
            _ if self.thread.used.is_none() => Doing::Doubt(TOO_EARLY),
            _ if self.thread.state == 'D' => self.on_storage(),
            Some(rest) if !self.is_busy() || Call::of(&self.thread.stack, true).is_some() => {
                self.at_rest(rest)
            }
            Some(_) => Doing::Work("computes"),
            None if self.is_busy() || running::enough_samples(self).is_some() => {
                running::doing(self)
            }
            None => Doing::Waits(Wait::timer("waking now and then")),
        }
    }

    fn on_storage(self) -> Doing {
        match self.has_run() {
            true => Doing::Work("uses storage or a device"),
            false => Doing::Waits(Wait::new(Kind::Blocked, "waiting on storage or a device")),
        }
    }

    /// A server passes on what its peers send, and what any process that can connect to it would.
    fn relay(self, role: Role) -> Wait {
        let Inside { listeners, connections, .. } = self.inside;
        let mut wait = Wait { on_kin: true, ..Wait::new(Kind::Follows, "serving requests") };
        for connection in connections {
            wait.depend_on(&connection.peer, "from a program outside the job");
        }
        // Such a cluster may still offer a dashboard to the network.
        let is_local = role == Role::LocalCluster && listeners.contains(&EndKind::LocalListener);
        if !is_local && listeners.iter().any(|&kind| kind != EndKind::UnixListener) {
            wait.open_because("and programs outside the job can connect to it");
        }
        wait
    }

    /// The library call that it sleeps in, by the name that the user knows.
    pub fn call_at_rest(self) -> Option<Call> {
        let call = Call::of(&self.thread.stack, true)?;
        let installed = self.thread.python.iter().take_while(|frame| frame.is_installed);
        let named = installed.filter(|frame| Role::NamesCall.has_frame(frame)).last();
        Some(Call { name: named.map_or(call.name, Frame::name), ..call })
    }

    /// The words of the outermost function of a library that the program called in order to wait.
    fn words(self) -> Option<&'static str> {
        let Thread { python, stack, .. } = self.thread;
        let is_librarys = |frame: &&Frame| frame.is_installed || !frame.library.is_empty();
        let frames = if python.is_empty() { stack } else { python };
        let in_python = (!python.is_empty()).then_some("waiting for a lock");
        let is_bare_lock = self.thread.rest.as_ref().is_some_and(|rest| rest.on == Blocker::Lock);
        frames
            .iter()
            .take_while(is_librarys)
            .filter_map(words_for)
            .last()
            .or(in_python.filter(|_| is_bare_lock))
    }

    fn at_rest(self, rest: &Rest) -> Doing {
        let Some(mut wait) = Wait::at_rest(rest, self.inside) else { return self.on_storage() };
        let is_plain = matches!(rest.on, Blocker::InterpreterLock | Blocker::Child(_));
        let call = self.call_at_rest().filter(|_| !is_plain);
        let awaits_tasks = self.waits_as(Role::AwaitsTasks);
        // A task that is a built-in function leaves no frame above the worker's.
        let idles = self.waits_as(Role::Idles) && rest.on != Blocker::Time;
        let is_short = idles || self.timeout_s().is_none_or(|length_s| length_s <= LONGEST_RETRY_S);
        let is_untimed = self.thread.asker().is_some_and(|frame| frame.has_no_timeout);
        let retries = (awaits_tasks || self.waits_as(Role::Retries)) && is_short
            || is_untimed && self.waits_as(Role::RetriesUntimed)
            || rest.on == Blocker::InterpreterLock && self.is_interpreter_still();
        let words = if idles { Some(IDLE_WORDS) } else { self.words() };
        if let Some(words) =
            words.filter(|_| wait.kind == Kind::Asleep && !is_plain && !is_writing(rest))
        {
            wait.words = words.into();
        }
        if let Some(timeout) = rest.timeout.filter(|_| call.is_none() && !retries) {
            wait.time_out(
                timeout,
                self.thread.asleep_s,
                rest.on == Blocker::Time && words.is_none(),
            );
            if wait.kind == Kind::Open {
                running::name_poll(self, &mut wait);
                let only_polls = self.waits_as(Role::OnlyPolls);
                return running::work_between_sleeps(self, only_polls)
                    .unwrap_or(Doing::Waits(wait));
            }
        }
        // Only another thread or process can have woken one that has no timeout of a library's.
        let was_woken = self.has_run() && (rest.timeout.is_none() || call.is_none() && !retries);
        if was_woken || self.thread.has_moved || call.is_none() && self.cores() > RETRY_CORES {
            return Doing::Work("wakes and works");
        }
        if let Some(call) = call {
            // Python that waits on a request itself may have given it a timeout of its own.
            let is_direct = self.thread.python.first().is_some_and(|frame| !frame.is_installed);
            let is_timed = is_direct && rest.timeout.is_some() && call.is(Role::MessagesAsleep);
            return match running::in_call(self, &call) {
                Doing::Waits(mut wait) if is_timed => {
                    wait.open_because("with a timeout");
                    Doing::Waits(wait)
                }
                doing => doing,
            };
        }
        // A library that sleeps and tries again looks for something that the kernel doesn't show.
        wait.on_children |= retries && rest.on == Blocker::Time;
        let explains_nothing =
            if awaits_tasks { self.is_main() } else { idles || !self.is_users() };
        if wait.kind == Kind::Asleep && explains_nothing {
            wait.kind = Kind::Follows;
        }
        Doing::Waits(wait)
    }

    /// Whether no thread can have let go of the interpreter lock. Any thread of a working
    /// interpreter waits for that lock now and then, whatever it waits for otherwise.
    fn is_interpreter_still(self) -> bool {
        View::all(self.inside).filter(|other| other.has_run()).all(|other| {
            let rest = other.thread.rest.as_ref();
            other.thread.python.is_empty()
                || rest.is_some_and(|rest| rest.on == Blocker::InterpreterLock)
        })
    }
}

fn is_writing(rest: &Rest) -> bool {
    matches!(&rest.on, Blocker::Files(ends) if ends.iter().any(|end| end.kind == EndKind::FullPipe))
}
