//! The probe's side of a closer look at some processes. It reads what the kernel shows of their
//! threads, samples the busy ones, and has a reader do the rest.

use std::{
    fs::{self, File},
    os::{fd::AsRawFd, unix::fs::OpenOptionsExt},
    thread,
    time::{Duration, Instant},
};

use itertools::Itertools;
use nix::{libc::O_PATH, sys::signal::Signal};
use procfs::{
    FromRead,
    process::{LimitValue, Limits, Stat},
};
use scull_progress::{Blocker, Closer, Inside, Sampling, Thread, Timeout, sampling};

use crate::{
    job_watch::Machine,
    process_table::{Entry, read_lossy},
    reader::{Awaited, Examine, Examined, Glimpse, Owner, Readers, Request, lists_files},
    sampler::{self, AT_ONCE, Order},
    threads::{self, Threads, field},
    traffic::Traffic,
};

/// The samples wanted of a thread, and of each one in a process that has many busy threads.
const SAMPLES: (usize, usize) = (64, 32);
/// Most work shows in the first few of a process's busy threads.
const THREADS_OF_A_TRIAL: usize = 4;
const MOST_SAMPLED_THREADS: usize = 512;
/// For how long a thread is sampled at most: one that mostly sleeps, and a busy one.
const PATIENCE: (Duration, Duration) = (Duration::from_millis(150), Duration::from_secs(2));
/// The pauses between the tries to catch a thread asleep. On a crowded core it may wait that long
/// for its turn.
const PAUSES_MS: [u64; 9] = [1, 1, 2, 4, 8, 16, 32, 64, 128];

/// What is kept of a process for as long as it is looked at closely.
#[derive(Default)]
pub struct Examination {
    at: Option<Instant>,
    threads: Threads,
    traffic: Traffic,
    /// The latest reader's findings.
    pub examined: Examined,
}

/// One process, in the course of a look.
pub struct Case<'a> {
    pub entry: &'a Entry,
    pub examination: Examination,
    pub has_worked: bool,
    pub outcome: Closer,
    request: Examine,
}

/// Opens a process's files in /proc for a reader. They are handed only to a reader whose user and
/// group the process has, in every respect, since a set-user-ID program's memory is not its caller's.
pub fn open_as_owner(process: &Entry, names: &[&str]) -> Result<(Owner, Vec<File>), Closer> {
    let open = |path: String, flags| File::options().read(true).custom_flags(flags).open(path);
    let folder = open(format!("/proc/{}", process.id.pid), O_PATH).or(Err(Closer::Ended))?;
    // Through this, no later process with the same pid can be reached.
    let path = |name: &str| format!("/proc/self/fd/{}/{name}", folder.as_raw_fd());
    let files = names.iter().map(|&name| {
        let is_link = ["root", "cwd", "exe"].contains(&name) || name.starts_with("fd/");
        open(path(name), if is_link { O_PATH } else { 0 })
    });
    let files: Result<Vec<_>, _> = files.collect();
    let stat = Stat::from_file(path("stat")).ok();
    stat.filter(|stat| {
        stat.starttime == process.id.start && (stat.state != 'Z' || stat.num_threads > 1)
    })
    .ok_or(Closer::Ended)?;
    let status = read_lossy(path("status"));
    let ids = |name| {
        field(&status, name).unwrap_or_default().split_whitespace().flat_map(str::parse::<u32>)
    };
    let owner = ids("Uid").all_equal_value().ok().zip(ids("Gid").all_equal_value().ok());
    let (uid, gid) = owner.ok_or(Closer::Refused)?;
    // The kernel gives root the files of a process that has changed its user, or asked to be private.
    if !nix::sys::stat::stat(&*path("mem")).is_ok_and(|file| file.st_uid == uid) {
        return Err(Closer::Refused);
    }
    Ok((Owner { uid, gid, groups: ids("Groups").collect() }, files.or(Err(Closer::Refused))?))
}

fn cpu_limit_s(pid: i32) -> Option<f32> {
    match Limits::from_file(format!("/proc/{pid}/limits")).ok()?.max_cpu_time.soft_limit {
        LimitValue::Value(seconds) => Some(seconds as f32),
        LimitValue::Unlimited => None,
    }
}

/// Gives each case its outcome.
pub fn look(cases: &mut [Case<'_>], machine: &Machine, readers: &mut Readers, deadline: Instant) {
    let mut rest = cases;
    while !rest.is_empty() && Instant::now() < deadline {
        let (some, later) = rest.split_at_mut(rest.len().min(AT_ONCE));
        let mut open =
            some.iter_mut().filter_map(|case| case.begin(machine).then_some(case)).collect_vec();
        for pause_ms in PAUSES_MS {
            if open.iter_mut().map(|case| case.glimpse(false)).sum::<usize>() == 0 {
                break;
            }
            thread::sleep(Duration::from_millis(pause_ms));
        }
        open.retain_mut(|case| !case.stands_still() && !case.computes_on_trial(readers));
        // Each group's samples are held at once, so a process with many threads has its own.
        let mut sampled = 0;
        let groups = open.into_iter().chunk_by(|case| {
            sampled += case.orders().len();
            sampled.div_ceil(AT_ONCE)
        });
        for group in groups
            .into_iter()
            .map(|(_, group)| group.collect_vec())
            .take_while(|_| Instant::now() < deadline)
        {
            let orders = group.iter().map(|case| case.orders()).collect_vec();
            let mut samples =
                sampler::sample(&orders.iter().flatten().map(|order| order.1).collect_vec())
                    .into_iter();
            for (case, orders) in group.into_iter().zip(orders) {
                orders.iter().for_each(|order| {
                    case.request.glimpses[order.0].samples = samples.next().flatten()
                });
                case.glimpse(true);
                case.ask(readers, false);
            }
        }
        rest = later;
    }
}

impl<'a> Case<'a> {
    pub fn new(entry: &'a Entry, examination: Examination, has_worked: bool) -> Case<'a> {
        Case {
            entry,
            examination,
            has_worked,
            outcome: Closer::NotTaken,
            request: Examine::default(),
        }
    }

    /// Reads its counters. False if it can't be looked at.
    fn begin(&mut self, machine: &Machine) -> bool {
        let (pid, known) = (self.entry.id.pid, &mut self.examination);
        let seconds = known.at.replace(Instant::now()).map(|at| at.elapsed().as_secs_f32());
        let Some((threads, is_traced)) =
            known.threads.read(pid).filter(|(threads, _)| !threads.is_empty())
        else {
            self.outcome = open_as_owner(self.entry, &[]).err().unwrap_or(Closer::Failed);
            return false;
        };
        let has_timer = !read_lossy(format!("/proc/{pid}/timers")).is_empty();
        self.request.glimpses = threads.iter().map(|_| Glimpse::default()).collect();
        self.request.inside = Inside {
            seconds,
            is_traced,
            has_timer,
            cpu_limit_s: cpu_limit_s(pid),
            threads,
            ..Inside::default()
        };
        known.traffic.note(pid, machine.sockets(), &mut self.request.inside);
        self.request.files_with_queues = machine.files_with_queues.clone();
        true
    }

    /// Tries to catch its threads asleep, and gives how many are worth another try.
    fn glimpse(&mut self, is_after_samples: bool) -> usize {
        let Examine { inside, glimpses, .. } = &mut self.request;
        let mut left = 0;
        for (thread, glimpse) in
            inside.threads.iter_mut().zip(glimpses).filter(|(_, glimpse)| glimpse.call.is_none())
        {
            let is_sampled =
                glimpse.samples.as_ref().is_some_and(|samples| samples.len() >= SAMPLES.1);
            if !(is_after_samples && is_sampled) {
                glimpse.call = threads::glimpse(self.entry.id.pid, thread);
            }
            let sleeps = thread.used.map_or(thread.state != 'R', |used| used.sleeps > 0);
            left += usize::from(
                glimpse.call.is_none()
                    && sleeps
                    && sampling(thread, inside.seconds) != Sampling::Busy,
            );
        }
        left
    }

    /// If no thread has run, what the last reader found still holds, and none is needed.
    fn stands_still(&mut self) -> bool {
        let (now, known) = (&self.request.inside, &mut self.examination.examined);
        let is_same = known.is_whole
            && now.threads.len() == known.inside.threads.len()
            && now.threads.iter().zip(&known.inside.threads).all(|(thread, before)| {
                thread.id == before.id
                    && thread.used.is_some_and(|used| used.ran_s == 0.0)
                    && thread.rest.is_some()
                    && before.rest.is_some()
            });
        if !is_same {
            return false;
        }
        let (inside, seconds) = (&mut known.inside, now.seconds.unwrap_or(0.0));
        for (before, thread) in inside.threads.iter_mut().zip(&now.threads) {
            (before.state, before.used, before.has_moved, before.samples) =
                (thread.state, thread.used, false, None);
            before.asleep_s = thread.asleep_s;
            let timeout = before.rest.as_mut().and_then(|rest| rest.timeout.as_mut());
            if let Some(Timeout::Left(left_s)) = timeout {
                *left_s -= seconds;
            }
        }
        inside.shared.iter_mut().for_each(|memory| memory.changed = 0);
        (inside.seconds, inside.segments, inside.memory) = (now.seconds, now.segments, None);
        inside.queues.iter_mut().for_each(|queues| queues.have_changed = false);
        (inside.flows, inside.is_sending) = (now.flows.clone(), now.is_sending);
        (inside.undelivered, inside.unread) = (now.undelivered.clone(), now.unread.clone());
        inside.is_traced = now.is_traced;
        self.outcome = Closer::Seen(inside.clone().into());
        true
    }

    /// The threads that the judge wants sampled, each with its place; the busy ones first.
    fn orders(&self) -> Vec<(usize, Order)> {
        let Inside { threads, seconds, .. } = &self.request.inside;
        let wanted = threads
            .iter()
            .enumerate()
            .map(|(place, thread)| (sampling(thread, *seconds), place, thread));
        let wanted = wanted
            .filter(|wanted| wanted.0 != Sampling::None)
            .sorted_by_key(|wanted| std::cmp::Reverse(wanted.0));
        let count = if wanted.len() > AT_ONCE { SAMPLES.1 } else { SAMPLES.0 };
        let orders = wanted.take(MOST_SAMPLED_THREADS).map(|(sampling, place, thread)| {
            let cores =
                thread.used.zip(*seconds).map_or(0.1, |(used, seconds)| used.ran_s / seconds);
            let patience = if sampling == Sampling::Briefly { PATIENCE.0 } else { PATIENCE.1 };
            (place, Order { thread: thread.id as i32, count, cores, patience })
        });
        orders.collect()
    }

    fn computes_on_trial(&mut self, readers: &mut Readers) -> bool {
        let orders = self.orders();
        if orders.len() <= THREADS_OF_A_TRIAL {
            return false;
        }
        let (places, orders): (Vec<_>, Vec<_>) =
            orders.into_iter().take(THREADS_OF_A_TRIAL).unzip();
        for (place, samples) in places.into_iter().zip(sampler::sample(&orders)) {
            self.request.glimpses[place].samples = samples;
        }
        self.ask(readers, true);
        self.outcome != Closer::NotTaken
    }

    /// Gives the place of each thread that polls a list of files, and its time on a CPU.
    fn glimpse_polls_again(&mut self) -> Vec<(usize, String)> {
        let (pid, Examine { inside, glimpses, .. }) = (self.entry.id.pid, &mut self.request);
        let mut polling = Vec::new();
        for (place, (thread, glimpse)) in inside.threads.iter_mut().zip(glimpses).enumerate() {
            if glimpse.call.as_ref().is_some_and(lists_files) {
                let ran = threads::schedstat(pid, thread.id);
                let fresh = threads::glimpse(pid, thread);
                polling.push((place, if fresh.is_some() { ran } else { String::new() }));
                glimpse.call = fresh.or(glimpse.call.take());
            }
        }
        polling
    }

    /// A thread that woke while its list was read may have freed it, and then it names the wrong files.
    /// The list of the last look stands for it, if the thread was in the same place then.
    fn distrust_woken(&self, polling: &[(usize, String)], examined: &mut Examined) {
        for (place, ran) in polling {
            let Some(thread) = examined.inside.threads.get_mut(*place) else { continue };
            if threads::schedstat(self.entry.id.pid, thread.id) != *ran
                && let Some((rest, awaited)) =
                    thread.rest.as_mut().zip(examined.awaited.get_mut(*place))
            {
                let known = &self.examination.examined;
                let mut earlier = known.inside.threads.iter().zip(&known.awaited);
                let earlier = earlier.find(|(before, _)| {
                    before.id == thread.id
                        && before.stack == thread.stack
                        && before.python == thread.python
                });
                let files =
                    earlier.and_then(|(_, files)| files.clone()).unwrap_or(Awaited::Any(vec![-1]));
                (rest.on, *awaited) = (Blocker::Files(Vec::new()), Some(files));
                examined.is_whole = false;
            }
        }
    }

    fn ask(&mut self, readers: &mut Readers, is_trial: bool) {
        let running = self.request.inside.threads.iter().filter(|thread| thread.rest.is_none());
        let ran_s = |thread: &&Thread| thread.used.unwrap_or_default().ran_s;
        let busiest = running.max_by(|a, b| ran_s(a).total_cmp(&ran_s(b)));
        let schedstat =
            busiest.map_or("schedstat".into(), |thread| format!("task/{}/schedstat", thread.id));
        let (owner, files) =
            match open_as_owner(self.entry, &["mem", "pagemap", "root", "exe", &schedstat]) {
                Ok(opened) => opened,
                Err(outcome) => return self.outcome = outcome,
            };
        let maps = fs::read(format!("/proc/{}/maps", self.entry.id.pid)).unwrap_or_default();
        let polling = self.glimpse_polls_again();
        let request = Request::Examine(Box::new(Examine {
            maps: maps.into(),
            inside: self.request.inside.clone(),
            glimpses: self
                .request
                .glimpses
                .iter_mut()
                .map(|glimpse| Glimpse {
                    call: glimpse.call.clone(),
                    samples: glimpse.samples.take(),
                })
                .collect(),
            history: self.examination.examined.history.clone(),
            files_with_queues: self.request.files_with_queues.clone(),
            has_worked: self.has_worked,
            catches_alarm: self.entry.catches(Signal::SIGALRM),
            catches_cpu_timer: self.entry.catches(Signal::SIGVTALRM)
                || self.entry.catches(Signal::SIGPROF),
            is_trial,
        }));
        match readers.ask::<Option<Examined>>(&owner, &request, &files) {
            Ok(Some(mut examined)) => {
                self.distrust_woken(&polling, &mut examined);
                self.outcome = Closer::Seen(examined.inside.clone().into());
                self.examination.examined = examined;
            }
            Ok(None) => {}
            Err(_) => (self.outcome, self.examination.examined.is_whole) = (Closer::Failed, false),
        }
    }
}
