//! A wait, and whether only the job itself could end it.

use std::time::Duration;

use super::thresholds::{ENDLESS_S, FIRST_USER_PORT, SHORT_SLEEP_S};
use crate::{
    Blocker, End, EndKind, Holders, Inside, Kind, Rest, SharedMemory, Timeout, in_words,
    known::Role,
};

/// What one thread waits for.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Wait {
    pub kind: Kind,
    /// It follows "is" or "are".
    pub words: String,
    /// The job's processes on this node that could end it.
    pub on: Vec<u32>,
    /// The jobs on this machine whose processes could end it.
    pub on_jobs: Vec<u32>,
    /// Whether the exit of any child would end it.
    pub on_children: bool,
    /// Whether any process of the job that runs the same program could connect, and end it.
    pub on_kin: bool,
    /// Whether it is on pipes or sockets. That is a hang only where it leads round in a circle.
    pub on_streams: bool,
    /// Whether a peer on another host could end it, which may or may not be the job's.
    pub on_other_host: bool,
    /// Whether nothing but a timer opens it.
    pub is_timer: bool,
}

impl Wait {
    pub fn new(kind: Kind, words: impl Into<String>) -> Wait {
        let (on, on_children, on_kin, on_streams, on_other_host, is_timer) = Default::default();
        Wait {
            kind,
            words: words.into(),
            on,
            on_jobs: Vec::new(),
            on_children,
            on_kin,
            on_streams,
            on_other_host,
            is_timer,
        }
    }

    pub fn open(words: impl Into<String>) -> Wait {
        Wait::new(Kind::Open, words)
    }

    pub fn for_children(words: &str) -> Wait {
        Wait { on_children: true, ..Wait::new(Kind::Follows, words) }
    }

    pub fn timer(words: impl Into<String>) -> Wait {
        Wait { is_timer: true, ..Wait::open(words) }
    }

    /// Opens it. The reason follows its words after a comma, unless it was open already.
    pub fn open_because(&mut self, reason: &str) {
        if self.kind != Kind::Open {
            (self.kind, self.words) = (Kind::Open, format!("{}, {reason}", self.words));
        }
    }

    /// Notes who could end it. `reason` is for the case that an outsider could.
    pub fn depend_on(&mut self, holders: &Holders, reason: &str) {
        self.on.extend(&holders.pids);
        self.on_jobs.extend(&holders.jobs);
        self.on_other_host |= holders.link.is_some();
        if holders.has_outsider {
            self.open_because(reason);
        }
    }

    /// Notes that a write to this memory could end it.
    pub fn depend_on_memory(&mut self, memory: &SharedMemory, may_be_flag: bool) {
        if Role::Clock.has_memory(&memory.name) {
            return;
        }
        let reason = format!("and a program outside the job can reach its memory {}", memory.name);
        self.depend_on(&memory.holders, &reason);
        if may_be_flag && memory.has_name && !Role::Private.has_memory(&memory.name) {
            self.open_because(&reason);
        }
    }

    /// Notes that a message from any process that this one is connected to could end it.
    pub fn depend_on_peers(&mut self, inside: &Inside) {
        let peers = inside.connections.iter();
        for connection in peers.filter(|one| !one.is_system && one.port >= FIRST_USER_PORT) {
            self.depend_on(&connection.peer, "and is connected to a program outside the job");
        }
        inside.shared.iter().for_each(|memory| self.depend_on_memory(memory, false));
        if inside.has_joined_others {
            self.open_because("and has connected to ranks that may be another job's");
        }
    }

    /// What the kernel alone shows of a sleeping thread, its timeout apart. It is `None` for a wait
    /// on storage.
    pub fn at_rest(rest: &Rest, inside: &Inside) -> Option<Wait> {
        Some(match &rest.on {
            Blocker::Storage => return None,
            Blocker::Time => Wait::new(Kind::Asleep, "sleeping"),
            Blocker::Lock => Wait::new(Kind::Asleep, "waiting for a lock or for another thread"),
            Blocker::InterpreterLock => {
                Wait::new(Kind::Asleep, "waiting for Python's interpreter lock")
            }
            Blocker::SharedLock(place) => {
                let mut wait = Wait::new(Kind::Asleep, "waiting for a lock that processes share");
                match inside.shared.get(*place) {
                    Some(memory) => wait.depend_on_memory(memory, true),
                    None => wait.open_because("in memory that scull can't trace"),
                }
                wait
            }
            Blocker::Child(Some(pid)) => Wait {
                on: vec![*pid],
                ..Wait::new(Kind::Follows, format!("waiting for process {pid} to exit"))
            },
            Blocker::Child(None) => Wait::for_children("waiting for a child to exit"),
            Blocker::Signal => Wait::open("waiting for a signal"),
            Blocker::Files(ends) => Wait { on_streams: true, ..Wait::on_files(ends) },
            Blocker::Other(call) => Wait::open(format!("waiting in the system call {call}")),
        })
    }

    /// Any one of the files can end the wait, so an open one speaks for them all.
    fn on_files(ends: &[End]) -> Wait {
        let mut each: Vec<_> = ends.iter().map(|end| (Wait::on_file(end), end.kind)).collect();
        each.sort_by_key(|(wait, kind)| (wait.kind != Kind::Open, *kind));
        let waits = each.into_iter().map(|(wait, _)| wait);
        let merged = waits.reduce(|mut first, next| {
            first.on.extend(next.on);
            first.on_jobs.extend(next.on_jobs);
            first.on_other_host |= next.on_other_host;
            first
        });
        merged.unwrap_or_else(|| Wait::open("waiting for a signal"))
    }

    fn on_file(end: &End) -> Wait {
        let name = end.name.as_deref();
        let closed = |words: &str| Wait::new(Kind::Asleep, words);
        let (mut wait, outsider) = match (end.kind, name) {
            (EndKind::Lock, _) => (
                closed(&format!("waiting for the lock on {}", name.unwrap_or("a deleted file"))),
                "which is held outside the job",
            ),
            (EndKind::FullPipe | EndKind::EmptyPipe, Some(name)) => {
                (Wait::open(format!("waiting on the named pipe {name}")), "")
            }
            (EndKind::FullPipe, None) => {
                (closed("writing to a full pipe"), "whose reader is Slurm or outside the job")
            }
            (EndKind::EmptyPipe, None) => {
                (closed("reading from an empty pipe"), "whose writer is Slurm or outside the job")
            }
            (EndKind::Socket, _) => {
                (closed("waiting on a socket"), "whose other end is outside the job")
            }
            (EndKind::Event, _) => {
                (closed("waiting for an event"), "which is shared outside the job")
            }
            (EndKind::Process, _) => (
                Wait::new(Kind::Follows, "waiting for a process to exit"),
                "which is outside the job",
            ),
            (EndKind::Listener | EndKind::LocalListener | EndKind::UnixListener, _) => {
                (Wait::open("waiting for a connection"), "")
            }
            (EndKind::Terminal, _) => (Wait::open("waiting on a terminal"), ""),
            (EndKind::Other, _) => {
                (Wait::open(format!("waiting on {}", name.unwrap_or("a file"))), "")
            }
        };
        wait.depend_on(&end.holders, outsider);
        if !wait.on_jobs.is_empty() && !wait.on_other_host {
            wait.open_because(outsider);
        }
        wait
    }

    /// Opens it by a timeout that the program itself has asked for, at least `asleep_s` ago.
    pub fn time_out(&mut self, timeout: Timeout, asleep_s: f32, only_sleeps: bool) {
        let time = |seconds: f32| in_words(Duration::from_secs(seconds.max(0.0).ceil() as u64));
        let (length_s, left) = match timeout {
            Timeout::Left(left_s) => (left_s, time(left_s)),
            Timeout::Length { length_s } => {
                (length_s, format!("at most {}", time(length_s - asleep_s)))
            }
            Timeout::Unknown => (0.0, String::new()),
        };
        if self.kind == Kind::Open || length_s > ENDLESS_S && !only_sleeps {
            return;
        }
        self.words += &match (only_sleeps, length_s) {
            (true, ..SHORT_SLEEP_S) => " for a short time".to_owned(),
            (true, ENDLESS_S..) => " for ever".to_owned(),
            (true, _) => format!(", with {left} left"),
            (false, ..SHORT_SLEEP_S) => ", with a timeout".to_owned(),
            (false, _) => format!(", with a timeout in {left}"),
        };
        (self.kind, self.is_timer) = (Kind::Open, !self.on_other_host);
    }
}
