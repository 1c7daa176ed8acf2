//! Samples of running threads' registers and stacks, from the kernel's software clock. The thread
//! takes a timer interrupt for each, as it does for the scheduler, and is never stopped.

use std::{
    io, thread,
    time::{Duration, Instant},
};

use perf_event::{Builder, SampleFlag, Sampler, data::Record, events::Software};
use scull_stacks::Sample;

/// So many threads are sampled at once, which bounds the memory that the kernel locks.
pub const AT_ONCE: usize = 32;
/// The CPU time between two samples. A thread that gets little CPU is sampled more often.
const PERIODS_NS: (f32, f32) = (50e3, 250e3);
/// The frames beyond this are read afterwards. In a hung thread they don't change.
const STACK_BYTES: u32 = 4096;
const RING_BYTES: usize = 128 * 1024;
const KERNEL_MODE: u16 = 1;

/// What is wanted of one thread.
#[derive(Debug, Clone, Copy)]
pub struct Order {
    pub thread: i32,
    pub count: usize,
    /// The share of a core that it has lately had.
    pub cores: f32,
    pub patience: Duration,
}

fn open(thread: i32, period_ns: f32) -> io::Result<Sampler> {
    open_with(thread, period_ns, STACK_BYTES, RING_BYTES)
}

/// Starts to sample a thread, with so much of its stack, into a ring of this size.
pub fn open_with(
    thread: i32,
    period_ns: f32,
    stack_bytes: u32,
    ring_bytes: usize,
) -> io::Result<Sampler> {
    if !cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let mut builder = Builder::new(Software::CPU_CLOCK);
    builder.observe_pid(thread).sample_period(period_ns as u64).enabled(true);
    builder.sample(SampleFlag::REGS_USER | SampleFlag::STACK_USER);
    builder.sample_regs_user(Sample::REGISTER_MASK).sample_stack_user(stack_bytes);
    // An ordinary user may only sample user mode.
    let counter =
        builder.exclude_kernel(false).build().or_else(|_| builder.exclude_kernel(true).build());
    counter?.sampled(ring_bytes)
}

/// Whether this process may sample that one.
pub fn can_sample(pid: i32) -> bool {
    open(pid, PERIODS_NS.1).is_ok()
}

/// The samples of each thread, or `None` where the kernel allows none.
pub fn sample(orders: &[Order]) -> Vec<Option<Vec<Sample>>> {
    orders.chunks(AT_ONCE).flat_map(sample_at_once).collect()
}

fn sample_at_once(orders: &[Order]) -> Vec<Option<Vec<Sample>>> {
    let period_ns = |order: &Order| (order.cores * 1e6).clamp(PERIODS_NS.0, PERIODS_NS.1);
    let mut rings: Vec<_> =
        orders.iter().map(|order| open(order.thread, period_ns(order)).ok()).collect();
    let mut all: Vec<_> = rings.iter().map(|ring| ring.as_ref().map(|_| Vec::new())).collect();
    let began = Instant::now();
    while rings.iter().any(Option::is_some) {
        thread::sleep(Duration::from_millis(4));
        for ((ring, samples), order) in rings.iter_mut().zip(&mut all).zip(orders) {
            let Some(samples) = samples else { continue };
            while samples.len() < order.count
                && let Some(record) = ring.as_mut().and_then(Sampler::next_record)
            {
                samples.extend(parse(&record));
            }
            ring.take_if(|_| samples.len() >= order.count || began.elapsed() > order.patience);
        }
    }
    all
}

pub fn parse(record: &perf_event::Record<'_>) -> Option<Sample> {
    let Record::Sample(sample) = record.parse_record().ok()? else { return None };
    let (stack, is_in_kernel) = (sample.stack_user()?.to_vec(), record.misc() & 7 == KERNEL_MODE);
    Some(Sample { stack, is_in_kernel, ..Sample::of_registers(&sample.regs_user()?.regs)? })
}
