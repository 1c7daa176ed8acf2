//! Every threshold by which a process is judged. They are rates, shares and counts, so that none
//! depends on the length of the tick. None of them alone makes a job stuck: they only say whether
//! something works, and a wait must be closed as well.

// What is too much for a bystander.

/// A monitor uses less of a core than this, even one that starts `ps` every second.
pub const REAL_CORES: f32 = 0.1;
/// A monitor writes lines of text, and less than this.
pub const REAL_WRITES_PER_S: f32 = 64e3;
/// `top` reads all of /proc on a large node, and still less than this.
pub const REAL_READS_PER_S: f32 = 4e6;
/// A metrics uploader sends fewer TCP segments than this.
pub const REAL_SEGMENTS_PER_S: f32 = 200.0;
/// A library's own thread that uses more of a core is doing the program's work, as a garbage
/// collector does.
pub const HOUSEKEEPING_CORES: f32 = 0.5;
/// The owner's process outside any job may be working for this one, if it uses more of a core.
pub const STRAY_CORES: f32 = 0.2;

// Which threads are sampled.

/// A thread that wants a CPU for more of the time than this is busy. Time in the queue counts, so
/// that this holds on a crowded core too.
pub const BUSY_SHARE: f32 = 0.1;
/// A thread that mostly sleeps is sampled if it runs for more of the time than this.
pub const SAMPLED_CORES: f32 = 0.002;
/// Fewer samples than this say nothing.
pub const FEWEST_SAMPLES: u32 = 8;

// What samples show.

/// With fewer earlier samples, even a dead loop in an interpreter has not shown all of its values.
pub const MATURE_SAMPLES: u32 = 96;
/// Until then, a thread advances if this share of the later samples still bring new values.
pub const NEW_AT_ONCE: f32 = 0.9;
/// From then on, it advances if this share of its samples have a value that is new.
pub const NEW_LATER: f32 = 0.5;
/// A library call that spends this share of its time in copying is moving data.
pub const COPYING: f32 = 0.2;
/// A thread that spends this share of its time in floating-point loops computes.
pub const COMPUTING: f32 = 0.2;
/// A loop that spends this share of its time in a library's call waits for what that call does.
pub const IN_CALL: f32 = 0.1;
/// A thread that spends this share of its time in the kernel is not spinning.
pub const IN_KERNEL: f32 = 0.5;

// What memory shows.

/// A word must be new at so many looks in a busy process. Once may be a rare state of a cycle.
pub const BUSY_ADVANCES: u32 = 2;
/// By so many looks, a word that advances has shown it.
pub const SETTLED_LOOKS: u32 = 4;
/// A process whose changes reach new pages at so many looks in a row is working through its memory.
pub const LOOKS_WITH_NEW_PAGES: u32 = 3;
/// A word that takes so many new values within a moment changes faster than any timer thread wakes.
pub const FAST_VALUES: u32 = 3;
/// A library counts its polls in so many pages of the heap at most, while its call blocks.
pub const PAGES_OF_A_BLOCKING_CALL: usize = 4;

// What sleeping threads show.

/// A thread that runs for longer each time it wakes does more than look and sleep again.
pub const POLL_S: f32 = 0.001;
/// A library that only tries its wait again uses less of a core than this.
pub const RETRY_CORES: f32 = 0.03;
/// A command that only starts and exits, as `sleep` does, takes less CPU for each page fault.
pub const STARTUP_S_PER_FAULT: f32 = 100e-6;
/// The kernel counts the CPU time of children in steps, and may be out by this much.
pub const CPU_ROUNDING_S: f32 = 0.03;
/// A process that sleeps after it has worked still counts as working for so long. It is the usual
/// tick, so that a shorter one gives the same state.
pub const WORK_LASTS_S: f32 = 60.0;
/// Python's threads hand over the interpreter lock, which puts a busy one to sleep at most so many
/// times for each sleep of the others.
pub const SLEEPS_PER_HANDOVER: u64 = 4;

/// The kernel puts a busy thread to sleep now and then, as when it moves its pages. That happens
/// less often than this.
pub const INCIDENTAL_SLEEPS_PER_S: f32 = 1.0;
/// However short the look, so few sleeps may be incidental.
pub const FEWEST_SLEEPS: f32 = 5.0;
/// The time left of a shorter sleep is not told, since it would be over before anyone read it.
pub const SHORT_SLEEP_S: f32 = 120.0;
/// A `sleep` that was given more is `sleep infinity`.
pub const FOR_EVER_S: f32 = 1e9;
/// A timeout that is longer than this stands for none. R's clusters have one of 30 days.
pub const ENDLESS_S: f32 = 29.0 * 86_400.0;
/// A monitor's loop in a shell sleeps for less than this. A longer sleep may be a watchdog's.
pub const MONITOR_PERIOD_S: f32 = 900.0;
/// The commands of a monitor's loop take less time than this.
pub const BRIEF_COMMAND_S: f32 = 2.0;
/// A program that has never been seen to wake may be a watchdog, if it sleeps for longer than this.
/// A shorter sleep is over before any job is warned.
pub const WATCHDOG_S: f32 = 120.0;
/// A library tries its wait again sooner than this. A longer timeout is one that the program gave it.
pub const LONGEST_RETRY_S: f32 = 60.0;

// What the network shows.

/// A library's heartbeats send fewer TCP segments than this.
pub const HEARTBEAT_SEGMENTS_PER_S: f32 = 20.0;
/// One connection that only carries a poll and its answer each second has fewer segments than this.
pub const HEARTBEAT_OF_A_CONNECTION_PER_S: f32 = 5.0;
/// A link is cut when so many tries in a row have gone unanswered, which takes 12 s or more.
pub const TRIES_OF_A_CUT: u8 = 6;
/// A file system's pings and the fabric's own management send fewer packets than this.
pub const BACKGROUND_PACKETS_PER_S: f32 = 500.0;
/// Ranks listen on no port below this. A connection to one is to a service, such as HTTPS.
pub const FIRST_USER_PORT: u16 = 1024;

// What a GPU shows.

/// A collective that waits polls flags in the host's memory, and so reads that many megabytes a
/// second. On an H100 and an H200 it read 38 to 60, and a light kernel 0.3. A copy reads far more.
pub const POLLING_HOST_PER_S: std::ops::Range<f32> = 5.0..2000.0;

/// srun waits so long for its tasks to start, and then ends the step itself.
pub const LAUNCH_TIMEOUT_S: f32 = 600.0;

// What a job's output shows.

/// So many lines in a row that are like earlier ones are a repeat.
pub const REPEATED_LINES: u64 = 8;
/// A program that only tries something again, and says so, uses less of a core than this.
pub const RETRYING_CORES: f32 = 0.004;
/// A busy program that takes less CPU time than this for each line does nothing but print.
pub const PRINTING_S_PER_LINE: f32 = 50e-6;
/// A log's last pages are stored again after each flush, which adds less than this to a look.
pub const RESTORED_BYTES: u64 = 8 << 20;
