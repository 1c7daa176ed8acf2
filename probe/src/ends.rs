//! Who holds the other end of what a thread waits on. It goes by the links in /proc alone, since a
//! `stat` of a file would wait on that file's server too.

use std::{
    cell::LazyCell,
    collections::{BTreeSet, HashMap},
    path::Path,
};

use itertools::Itertools;
use procfs::process::{FDInfo, FDPermissions, FDTarget};
use scull_progress::{Blocker, Code, Connection, End, EndKind, Holders, Inside, Thread};

use crate::{
    job_watch::{Machine, Scene},
    process_table::{Entry, read_lossy},
    reader::{Awaited, Examined},
    sockets::{self, Peer},
    threads::{field, number},
};

/// A wait on more files than this is taken to be open.
const MOST_ENDS: usize = 1024;
/// No more of a process's files than this are listed.
const MOST_DESCRIPTORS: usize = 65_536;

/// What two processes can have in common.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
enum Shared {
    PipeReader(u64),
    PipeWriter(u64),
    Socket(u64),
}

/// The processes that hold each thing.
#[derive(Default)]
struct Holdings {
    holders: HashMap<Shared, BTreeSet<u32>>,
    descriptors: HashMap<u32, Vec<FDInfo>>,
}

impl Holdings {
    fn of(pids: impl Iterator<Item = i32>) -> Holdings {
        let mut all = Holdings::default();
        for pid in pids {
            let descriptors = sockets::descriptors(pid).take(MOST_DESCRIPTORS).collect_vec();
            for thing in descriptors.iter().flat_map(shared_by) {
                all.holders.entry(thing).or_default().insert(pid as u32);
            }
            all.descriptors.insert(pid as u32, descriptors);
        }
        all
    }

    fn holders(&self, thing: Shared) -> impl Iterator<Item = u32> {
        self.holders.get(&thing).into_iter().flatten().copied()
    }
}

fn shared_by(descriptor: &FDInfo) -> Vec<Shared> {
    let may = |right| descriptor.mode().contains(right);
    match descriptor.target {
        FDTarget::Socket(inode) => vec![Shared::Socket(inode)],
        FDTarget::Pipe(inode) => {
            let reader = may(FDPermissions::READ).then_some(Shared::PipeReader(inode));
            reader
                .into_iter()
                .chain(may(FDPermissions::WRITE).then_some(Shared::PipeWriter(inode)))
                .collect()
        }
        _ => Vec::new(),
    }
}

/// Traces the waits of one job's processes.
pub struct Tracer<'a> {
    machine: &'a Machine,
    members: BTreeSet<u32>,
    /// The job's processes, and those outside it that could have inherited its files.
    near: BTreeSet<i32>,
    holdings: Holdings,
}

impl<'a> Tracer<'a> {
    pub fn new(scene: &'a Scene) -> Tracer<'a> {
        let machine = &*scene.machine;
        let owners: BTreeSet<_> = scene.members.iter().map(|member| member.uid).collect();
        let sessions: BTreeSet<_> = scene.members.iter().map(|member| member.session).collect();
        // The peer of a connection may be another component of the job.
        let is_connected = LazyCell::new(|| {
            let mut inodes =
                scene.members.iter().flat_map(|member| sockets::socket_inodes(member.id.pid));
            inodes.any(|inode| {
                machine.sockets().0.get(&inode).is_some_and(|socket| socket.port.is_some())
            })
        });
        let is_near = |other: &&Entry| {
            let is_in_a_job = machine.jobs.contains_key(&(other.id.pid as u32)) && *is_connected;
            owners.contains(&other.uid) && (is_in_a_job || sessions.contains(&other.session))
        };
        let above = scene.members.iter().flat_map(|member| machine.table.lineage(member.id.pid));
        let near = machine.table.by_pid.values().filter(is_near).chain(above);
        let near: BTreeSet<_> = near.map(|process| process.id.pid).filter(|&pid| pid > 1).collect();
        Tracer {
            machine,
            members: scene.members.iter().map(|member| member.id.pid as u32).collect(),
            holdings: Holdings::of(near.iter().copied()),
            near,
        }
    }

    fn descriptors(&self, pid: u32) -> &[FDInfo] {
        self.holdings.descriptors.get(&pid).map_or(&[], Vec::as_slice)
    }

    fn all_holders(&self, thing: Shared) -> impl Iterator<Item = u32> {
        self.holdings.holders(thing)
    }

    /// Notes who else maps a process's shared memory. A list of mappings is slow to read, so of the
    /// owner's distant processes only those that have touched shared memory are searched, unless
    /// the process spins in its own code, as on a flag.
    fn trace_memory(&self, pid: u32, uid: u32, examined: &Examined, inside: &mut Inside) {
        let is_own_code =
            |thread: &Thread| thread.stack.iter().all(|frame| frame.code() != Code::Wait);
        let spins =
            inside.threads.iter().any(|thread| thread.rest.is_none() && is_own_code(thread));
        let others = self
            .machine
            .table
            .by_pid
            .values()
            .filter(|other| other.uid == uid && !inside.shared.is_empty());
        let mapped = others.map(|other| {
            let is_wanted = spins || self.near.contains(&other.id.pid);
            (other.id.pid as u32, self.machine.table.mappings.of(other, is_wanted))
        });
        let mapped =
            mapped.filter(|(other, ids)| !ids.is_empty() && !self.is_slurms(other)).collect_vec();
        for (memory, (id, is_writable)) in inside.shared.iter_mut().zip(&examined.memory_ids) {
            let may_matter = *is_writable || !memory.has_name;
            let mappers = mapped.iter().filter(|(_, ids)| may_matter && ids.contains(id));
            memory.holders = self.holders(mappers.map(|(other, _)| *other).chain([pid]).unique());
        }
    }

    /// If nobody is seen to hold it, somebody unseen does.
    fn holders(&self, all: impl Iterator<Item = u32>) -> Holders {
        let (pids, others): (Vec<_>, Vec<_>) = all.partition(|pid| self.members.contains(pid));
        let jobs = others.iter().map(|pid| self.machine.jobs.get(pid).copied()).collect_vec();
        let has_outsider = jobs.contains(&None) || pids.is_empty() && jobs.is_empty();
        Holders {
            pids,
            jobs: jobs.into_iter().flatten().unique().collect(),
            has_outsider,
            link: None,
        }
    }

    fn is_slurms(&self, pid: &u32) -> bool {
        self.machine.table.by_pid.get(&(*pid as i32)).is_some_and(|one| one.command == "slurmstepd")
    }

    /// Fills in what the reader could not: the files, the peers and the holders.
    pub fn trace(&self, pid: u32, uid: u32, examined: &Examined, inside: &mut Inside) {
        for (thread, awaited) in inside.threads.iter_mut().zip(&examined.awaited) {
            if let Some((rest, on)) = thread.rest.as_mut().zip(awaited.as_ref()) {
                rest.on = self.blocker(pid, on);
            }
        }
        for rest in inside.threads.iter_mut().filter_map(|thread| thread.rest.as_mut()) {
            if let Blocker::Child(Some(child)) = &mut rest.on {
                *child = self.child_known_as(pid, *child).unwrap_or(*child);
            }
        }
        self.trace_memory(pid, uid, examined, inside);
        for descriptor in self.descriptors(pid) {
            match &descriptor.target {
                FDTarget::Socket(inode) => {
                    match self.machine.sockets().0.get(inode).map(|one| one.peer) {
                        Some(Peer::Listener(kind)) => inside.listeners.push(kind),
                        _ => inside.connections.extend(self.connection(*inode, uid)),
                    }
                }
                FDTarget::Path(path) => inside.devices.extend(device_name(path)),
                FDTarget::Pipe(inode) if descriptor.fd == 0 => {
                    inside.fed_by = self.holders(self.all_holders(Shared::PipeWriter(*inode))).pids;
                }
                _ => {}
            }
        }
        inside.devices.sort();
        inside.devices.dedup();
    }

    /// A process in a container may know its child by another id than this machine does.
    fn child_known_as(&self, parent: u32, id: u32) -> Option<u32> {
        let ids_of = |pid: u32| {
            let status = read_lossy(format!("/proc/{pid}/status"));
            field(&status, "NSpid")
                .unwrap_or_default()
                .split_whitespace()
                .flat_map(str::parse)
                .collect::<Vec<u32>>()
        };
        let depth = ids_of(parent).len().checked_sub(1).filter(|&depth| depth > 0)?;
        let children =
            self.machine.table.by_pid.values().filter(|other| other.parent as u32 == parent);
        children
            .map(|child| child.id.pid as u32)
            .find(|&child| ids_of(child).get(depth) == Some(&id))
    }

    fn connection(&self, inode: u64, uid: u32) -> Option<Connection> {
        let sockets = &self.machine.sockets().0;
        let socket = sockets.get(&inode)?;
        let (port, peer) = (socket.port?, self.peer(socket.peer));
        let is_system = match socket.peer {
            Peer::Local(other) if peer.pids.is_empty() => {
                sockets.get(&other).is_some_and(|other| other.uid != Some(uid))
                    || self.all_holders(Shared::Socket(other)).any(|holder| self.is_slurms(&holder))
            }
            _ => false,
        };
        Some(Connection { peer, port, is_system, resending: socket.resending })
    }

    fn peer(&self, peer: Peer) -> Holders {
        match peer {
            Peer::Local(inode) => self.holders(self.all_holders(Shared::Socket(inode))),
            Peer::Link(link) => Holders { link: Some(link), ..Holders::default() },
            Peer::Listener(_) | Peer::Unknown => outside(),
        }
    }

    fn blocker(&self, pid: u32, awaited: &Awaited) -> Blocker {
        let find = |fd: i32| self.descriptors(pid).iter().find(|descriptor| descriptor.fd == fd);
        match awaited {
            Awaited::Lock(fd) => Blocker::Files(vec![self.lock(pid, find(*fd))]),
            // Network file systems sleep as lightly as a named pipe does.
            Awaited::Transfer { fd, is_pipe, is_write } => {
                match find(*fd).map(|descriptor| &descriptor.target) {
                    Some(FDTarget::Path(path)) if *is_pipe => {
                        Blocker::Files(vec![self.named_pipe(path, *is_write)])
                    }
                    Some(FDTarget::Path(path)) if device_name(path).is_none() => Blocker::Storage,
                    _ => Blocker::Files(self.ends(pid, find(*fd), 0)),
                }
            }
            Awaited::Any(fds) if fds.len() > MOST_ENDS => Blocker::Files(vec![other("many files")]),
            Awaited::Any(fds) => {
                Blocker::Files(fds.iter().flat_map(|&fd| self.ends(pid, find(fd), 0)).collect())
            }
        }
    }

    /// Once its name is removed, nobody else can open it.
    fn named_pipe(&self, path: &Path, is_write: bool) -> End {
        let (kind, right) = match is_write {
            true => (EndKind::FullPipe, FDPermissions::READ),
            false => (EndKind::EmptyPipe, FDPermissions::WRITE),
        };
        let is_other_end = |other: &FDInfo| {
            matches!(&other.target, FDTarget::Path(own) if own == path)
                && other.mode().contains(right)
        };
        let near = self.near.iter().map(|&pid| pid as u32);
        let holders =
            self.holders(near.filter(|&pid| self.descriptors(pid).iter().any(is_other_end)));
        End { kind, name: file_name(path), holders }
    }

    /// One end, or those of the files in an epoll set.
    fn ends(&self, pid: u32, descriptor: Option<&FDInfo>, depth: u32) -> Vec<End> {
        let Some(descriptor) = descriptor else { return vec![other("a file that was closed")] };
        let end = |kind, holders| End { kind, name: None, holders };
        let held = |thing| self.holders(self.all_holders(thing));
        let info = || details(pid, descriptor);
        vec![match &descriptor.target {
            FDTarget::Pipe(inode) if descriptor.mode().contains(FDPermissions::READ) => {
                end(EndKind::EmptyPipe, held(Shared::PipeWriter(*inode)))
            }
            FDTarget::Pipe(inode) => end(EndKind::FullPipe, held(Shared::PipeReader(*inode))),
            FDTarget::Socket(inode) => {
                match self.machine.sockets().0.get(inode).map(|one| one.peer) {
                    Some(Peer::Listener(kind)) => end(kind, outside()),
                    Some(Peer::Local(other)) => {
                        let mut holders = self.peer(Peer::Local(other));
                        // Another slurmd's node on this machine is matched as another host is.
                        if holders.pids.is_empty() && !holders.jobs.is_empty() {
                            holders.link = Some(*inode.min(&other) << 32 | inode.max(&other));
                        }
                        end(EndKind::Socket, holders)
                    }
                    peer => end(EndKind::Socket, self.peer(peer.unwrap_or(Peer::Unknown))),
                }
            }
            FDTarget::AnonInode(kind) if kind == "[eventpoll]" && depth < 2 => {
                let info = info();
                let watched = info.lines().filter_map(|line| number(line, "tfd"));
                let find = |fd| self.descriptors(pid).iter().find(|other| other.fd as u64 == fd);
                let ends =
                    watched.take(MOST_ENDS + 1).flat_map(|fd| self.ends(pid, find(fd), depth + 1));
                let ends = ends.take(MOST_ENDS + 1).collect_vec();
                return if ends.len() > MOST_ENDS { vec![other("many files")] } else { ends };
            }
            FDTarget::AnonInode(kind) if kind == "[eventfd]" => {
                end(EndKind::Event, self.event(pid, &info()))
            }
            FDTarget::AnonInode(kind) if kind == "[pidfd]" => end(
                EndKind::Process,
                self.holders(number(&info(), "Pid").map(|pid| pid as u32).into_iter()),
            ),
            FDTarget::AnonInode(kind) => other(kind.trim_matches(['[', ']'])),
            FDTarget::Path(path) => match device_name(path) {
                Some(name) if name.starts_with("pts/") || name.starts_with("tty") => {
                    end(EndKind::Terminal, outside())
                }
                Some(name) => other(&format!("/dev/{name}")),
                None => End { name: file_name(path), ..other("") },
            },
            _ => other("a file"),
        }]
    }

    /// The job's processes that have the same eventfd. The kernel may write to one too, for I/O
    /// that it does in the background.
    fn event(&self, pid: u32, info: &str) -> Holders {
        let is_a = |descriptor: &FDInfo, name| matches!(&descriptor.target, FDTarget::AnonInode(kind) if kind == name);
        let id = number(info, "eventfd-id");
        let has_it = |other: &u32| {
            let mut events = self.descriptors(*other).iter().filter(|one| is_a(one, "[eventfd]"));
            events.any(|event| number(&details(*other, event), "eventfd-id") == id)
        };
        let table = &self.machine.table.by_pid;
        let parent_of = |pid: u32| table.get(&(pid as i32)).map(|entry| entry.parent as u32);
        // An eventfd is shared by a fork, so only close kin are searched.
        let is_kin = |other: &u32| {
            *other == pid || parent_of(*other) == Some(pid) || parent_of(pid) == Some(*other)
        };
        let mut holders = self.holders(self.members.iter().copied().filter(is_kin).filter(has_it));
        holders.has_outsider |= self.descriptors(pid).iter().any(|one| is_a(one, "[io_uring]"));
        holders
    }

    /// A lock is the job's own if one of its processes holds the whole file.
    fn lock(&self, pid: u32, wanted: Option<&FDInfo>) -> End {
        let Some(FDInfo { fd, target: FDTarget::Path(path), .. }) = wanted else {
            return other("a lock");
        };
        let holds = |holder: &u32| {
            let is_same = |other: &&FDInfo| {
                matches!(&other.target, FDTarget::Path(own) if own == path)
                    && (*holder, other.fd) != (pid, *fd)
            };
            self.descriptors(*holder).iter().filter(is_same).any(|other| {
                let is_in_the_way = |lock: &str| {
                    lock.ends_with(" 0 EOF") && !(*holder == pid && lock.contains("POSIX"))
                };
                field(&details(*holder, other), "lock").is_some_and(is_in_the_way)
            })
        };
        let known = self.near.iter().map(|&pid| pid as u32);
        End {
            kind: EndKind::Lock,
            name: file_name(path),
            holders: self.holders(known.filter(holds)),
        }
    }
}

fn details(pid: u32, descriptor: &FDInfo) -> String {
    read_lossy(format!("/proc/{pid}/fdinfo/{}", descriptor.fd))
}

fn outside() -> Holders {
    Holders { has_outsider: true, ..Holders::default() }
}

fn other(name: &str) -> End {
    End { kind: EndKind::Other, name: Some(name.into()), holders: outside() }
}

/// It is `None` once the file has been deleted.
fn file_name(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_string_lossy();
    (!name.ends_with(" (deleted)")).then(|| name.into_owned())
}

/// Its path under /dev, unless it is only memory.
pub fn device_name(path: &Path) -> Option<String> {
    let name = path.strip_prefix("/dev").ok()?.to_string_lossy();
    let is_memory =
        ["shm", "mqueue", "hugepages", "zero"].iter().any(|memory| name.starts_with(memory));
    (!is_memory).then(|| name.into_owned())
}
