//! Measures how each rank's main thread spends its time, all through the tick. A few samples a second
//! show whose code it runs, and a few glances what it sleeps on. No stack is unwound, so this is cheap.

use std::{
    fs,
    ops::Range,
    sync::{Arc, Mutex, Weak},
    thread,
    time::{Duration, Instant},
};

use itertools::Itertools;
use nix::libc;
use perf_event::Sampler;
use scull_progress::{Rank, RankCode, RankTime};

use crate::{
    process_table::read_lossy,
    sampler,
    sockets::{Sockets, socket_inodes},
    threads::schedstat,
    timeout::lock,
};

/// All of a node's CPUs together give so many samples a second, and none more than `MOST_PER_CPU`.
const SAMPLES_PER_S: f32 = 400.0;
const MOST_PER_CPU: f32 = 97.0;
/// The caller of a function of the C library is nearly always within so much of the stack.
const STACK_BYTES: u32 = 256;
const SAMPLE_BYTES: f32 = 600.0;
/// Each rank takes a file descriptor and some locked memory.
const MOST_RANKS: usize = 400;
/// So many sleeping ranks are glanced at in one round.
const GLANCES_A_ROUND: usize = 8;
/// A rank that sleeps for less of its time than this is not glanced at.
const SELDOM: f32 = 0.02;
/// What is measured counts half as much after so long.
const HALF_LIFE_S: f32 = 300.0;

/// Follows all of a machine's ranks, in one thread.
#[derive(Clone, Default)]
pub struct RankMeter(Arc<Mutex<Vec<Weak<Mutex<Followed>>>>>);

/// One rank. It is followed for as long as this is kept.
pub struct RankClock(Arc<Mutex<Followed>>);

/// A process's executable mappings, in order.
type Code = Vec<(Range<u64>, RankCode)>;

struct Followed {
    pid: i32,
    ring: Sampler,
    code: Code,
    /// When it was last read, and its seconds on a CPU and in the queue by then.
    read: (Instant, [f64; 2]),
    sleeps_much: bool,
    /// The seconds that have passed, that it ran, and that it was in the queue.
    seconds: [f32; 3],
    /// Its samples in its own work, in a wait for ranks, and in a wait for a GPU.
    running: [f32; 3],
    /// The glances at which it slept by its own wish, on other ranks, and on storage.
    asleep: [f32; 3],
}

impl RankMeter {
    /// One that makes a round at about this interval, for as long as it is kept.
    pub fn start(interval: Duration) -> RankMeter {
        let meter = RankMeter::default();
        let weak = Arc::downgrade(&meter.0);
        let make_rounds = move || {
            for round in 0usize.. {
                let Some(all) = weak.upgrade() else { return };
                let ranks = lock(&all).iter().filter_map(Weak::upgrade).collect_vec();
                make_round(&ranks, round);
                // An uneven pause keeps the glances from falling into step with the program.
                let share =
                    if ranks.is_empty() { 4.0 } else { 0.5 + (round as f64 * 0.618_034).fract() };
                drop((all, ranks));
                thread::sleep(interval.mul_f64(share));
            }
        };
        thread::Builder::new().spawn(make_rounds).ok();
        meter
    }

    /// It is `None` unless the process has a library by which ranks wait for each other.
    pub fn follow<'a>(&self, pid: i32, sockets: impl Fn() -> &'a Sockets) -> Option<RankClock> {
        let (code, waits_asleep) = code_of(pid)?;
        let is_tcp =
            |inode: &u64| sockets().0.get(inode).is_some_and(|socket| socket.port.is_some());
        // PyTorch has all of its libraries loaded in a program that has no peers too.
        let has_peers = match waits_asleep {
            true => socket_inodes(pid).iter().any(is_tcp),
            false => code.iter().any(|(_, code)| *code == RankCode::Ranks),
        };
        has_peers.then_some(())?;
        let cpus = thread::available_parallelism().map_or(1, usize::from);
        let per_s = (SAMPLES_PER_S / cpus as f32).min(MOST_PER_CPU);
        let ring = sampler::open_with(
            pid,
            1e9 / per_s,
            STACK_BYTES,
            (per_s * SAMPLE_BYTES / 2.0) as usize,
        )
        .ok()?;
        let (read, (seconds, running, asleep)) =
            ((Instant::now(), cpu_times(pid)?), Default::default());
        let followed =
            Followed { pid, ring, code, read, sleeps_much: true, seconds, running, asleep };
        let (followed, mut all) = (Arc::new(Mutex::new(followed)), lock(&self.0));
        all.retain(|rank| rank.strong_count() > 0);
        (all.len() < MOST_RANKS).then(|| {
            all.push(Arc::downgrade(&followed));
            RankClock(followed)
        })
    }
}

fn make_round(ranks: &[Arc<Mutex<Followed>>], round: usize) {
    let sleepers = ranks.iter().filter(|rank| {
        let mut rank = lock(rank);
        rank.take_samples();
        rank.sleeps_much
    });
    let sleepers = sleepers.collect_vec();
    let first = round * GLANCES_A_ROUND % sleepers.len().max(1);
    for rank in sleepers.iter().cycle().skip(first).take(sleepers.len().min(GLANCES_A_ROUND)) {
        // The read may block, so the rank is not locked meanwhile.
        let pid = lock(rank).pid;
        if let Some(kind) = kind_of_sleep(&read_lossy(format!("/proc/{pid}/syscall"))) {
            lock(rank).asleep[kind] += 1.0;
        }
    }
}

/// Its place in [`Followed::asleep`], or `None` if the thread is running.
fn kind_of_sleep(call: &str) -> Option<usize> {
    #[cfg(target_arch = "x86_64")]
    const OLD_WAITS: [i64; 2] = [libc::SYS_poll, libc::SYS_epoll_wait];
    #[cfg(not(target_arch = "x86_64"))]
    const OLD_WAITS: [i64; 0] = [];
    let waits = [
        libc::SYS_futex,
        libc::SYS_ppoll,
        libc::SYS_epoll_pwait,
        libc::SYS_recvfrom,
        libc::SYS_recvmsg,
    ];
    Some(match call.split(' ').next()?.parse().ok()? {
        libc::SYS_nanosleep | libc::SYS_clock_nanosleep | libc::SYS_pselect6 => 0,
        number if waits.contains(&number) || OLD_WAITS.contains(&number) => 1,
        _ => 2,
    })
}

/// With whether it has a library in which ranks wait asleep.
fn code_of(pid: i32) -> Option<(Code, bool)> {
    let (maps, mut waits_asleep) = (fs::read(format!("/proc/{pid}/maps")).ok()?, false);
    let of_line = |line: &str| {
        let (range, rest) = line.split_once(' ').filter(|(_, rest)| rest.get(2..3) == Some("x"))?;
        let (start, end) = range.split_once('-')?;
        let file = rest.trim_end_matches(" (deleted)").rsplit(['/', ' ']).next()?;
        waits_asleep |= RankCode::waits_asleep(file);
        Some((
            u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?,
            RankCode::of(file),
        ))
    };
    let code = String::from_utf8_lossy(&maps).lines().filter_map(of_line).collect_vec();
    Some((code, waits_asleep))
}

fn cpu_times(pid: i32) -> Option<[f64; 2]> {
    let text = schedstat(pid, pid as u32);
    text.split_whitespace().flat_map(str::parse::<f64>).map(|ns| ns / 1e9).next_array()
}

impl Followed {
    fn take_samples(&mut self) {
        while let Some(record) = self.ring.next_record() {
            let Some(sample) = sampler::parse(&record) else { continue };
            let code_at = |address: u64| {
                let (range, code) =
                    self.code.get(self.code.partition_point(|(range, _)| range.end <= address))?;
                range.contains(&address).then_some(*code)
            };
            let caller =
                sample.likely_callers().filter_map(code_at).find(|&code| code != RankCode::System);
            self.running[match caller {
                Some(RankCode::Ranks) => 1,
                Some(RankCode::Gpu) => 2,
                _ => 0,
            }] += 1.0;
        }
    }
}

/// Each count's share of all, and the standard error of the second's share.
fn shares(counts: [f32; 3]) -> ([f32; 3], f32) {
    let total: f32 = counts.iter().sum();
    let unsure = (counts[1] + 1.0) / (total + 2.0);
    (counts.map(|count| count / total.max(1e-6)), (unsure * (1.0 - unsure) / (total + 1.0)).sqrt())
}

impl RankClock {
    /// Reads the process's mappings again, since it may have loaded more libraries.
    pub fn remap(&self, pid: i32) {
        if let Some((code, _)) = code_of(pid) {
            lock(&self.0).code = code;
        }
    }

    /// How it has lately spent its time.
    pub fn read(&self, Rank { number: rank, size, .. }: Rank) -> Option<RankTime> {
        let mut own = lock(&self.0);
        own.take_samples();
        let now = (Instant::now(), cpu_times(own.pid)?);
        let (then, [ran_s, queued_s]) = std::mem::replace(&mut own.read, now);
        let passed = [(now.0 - then).as_secs_f64(), now.1[0] - ran_s, now.1[1] - queued_s]
            .map(|seconds| seconds as f32);
        own.seconds = [0, 1, 2].map(|kind| own.seconds[kind] + passed[kind]);
        let [_, ran, queued] = own.seconds.map(|seconds| seconds / own.seconds[0].max(1e-6));
        let (awake, slept) = ((ran + queued).min(1.0), (1.0 - ran - queued).max(0.0));
        own.sleeps_much = slept > SELDOM;
        let ([working, on_ranks, on_gpu], running_error) = shares(own.running);
        let ([sleeping, asleep_on_ranks, on_storage], asleep_error) = shares(own.asleep);
        let kept = 0.5_f32.powf(passed[0] / HALF_LIFE_S);
        let Followed { seconds, running, asleep, .. } = &mut *own;
        [seconds, running, asleep].into_iter().flatten().for_each(|sum| *sum *= kept);
        Some(RankTime {
            rank,
            size,
            count: 1,
            waiting: awake * (on_ranks + on_gpu) + slept * asleep_on_ranks,
            on_gpu: awake * on_gpu,
            queued: queued * working,
            sleeping: slept * sleeping,
            on_storage: slept * on_storage,
            error: (awake * running_error).hypot(slept * asleep_error),
        })
    }
}
