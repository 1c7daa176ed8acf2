//! The judge on recordings of real programs, which are in tests/programs/cases/development. The
//! right answers come from those programs' sources. To record them again:
//!
//! ```sh
//! scripts/bench hangs --quick --set development --keep DIR
//! scripts/record-cases DIR
//! ```

use std::{
    fs::{self, File},
    io, panic,
    path::{Path, PathBuf},
};

use flate2::read::GzDecoder;
use itertools::Itertools;
use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use scull_progress::{
    Answer, Blocker, Closer, GpuReading, Inside, Launch, Observation, Process, Recording, Rest,
    Seen, State, Suspect, Thread, ThreadUsage, Timeout, Usage,
};
use serde_json::{Value, json};

/// The frames of Java, R and make are not read. A Snakemake rule's Python is text in a command,
/// whose lines are not those of the file.
const LANGUAGES_WITHOUT_LINES: [&str; 4] = [".java", ".R", ".mk", ".smk"];
/// The other cases whose line at fault is in none of the stacks.
const WITHOUT_LINE: [&str; 5] = [
    // The program has gone past its fault, and waits at another line.
    "empty_rank_skips_collective_write",
    "exception_skips_send",
    "one_rank_converges_early",
    "spinlock_left_held",
    // A tail call has left no frame.
    "flock_held_by_parent",
];

/// One program, and what was recorded of it.
#[derive(Clone)]
struct Case {
    name: String,
    file_name: String,
    source: String,
    recording: Recording,
}

fn files_in(folder: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join(folder)).unwrap();
    entries.map(|entry| entry.unwrap().path()).sorted()
}

fn cases() -> Vec<Case> {
    let folders =
        ["hung", "healthy"].map(|kind| format!("../../tests/programs/cases/development/{kind}"));
    let programs = folders.iter().flat_map(|folder| files_in(folder)).collect_vec();
    let file_name = |path: &Path| path.file_name().unwrap().to_str().unwrap().to_owned();
    let load = |path: PathBuf| {
        let name = file_name(&path).replace(".json.gz", "");
        let program = programs.iter().find(|program| program.file_stem().unwrap() == &*name);
        let program = program.unwrap_or_else(|| panic!("{name} has a recording and no program"));
        let text = io::read_to_string(GzDecoder::new(File::open(path).unwrap())).unwrap();
        let (source, recording) = (fs::read_to_string(program), Recording::parse(&text));
        Case {
            name,
            file_name: file_name(program),
            source: source.unwrap(),
            recording: recording.unwrap(),
        }
    };
    let cases = files_in("tests/recordings").map(load).collect_vec();
    assert!(10 * cases.len() >= 9 * programs.len(), "only {} cases are recorded", cases.len());
    cases
}

fn case(name: &str) -> Case {
    cases().into_iter().find(|case| case.name == name).expect(name)
}

impl Case {
    fn header(&self, key: &str) -> Option<&str> {
        let mut texts =
            self.source.lines().map(|line| line.trim_start_matches(['#', '/', '!', ' ']));
        texts.find_map(|text| text.strip_prefix(key)?.strip_prefix(": "))
    }

    /// Its lines that hold this text, as in `run.py:5`.
    fn lines_with(&self, text: &str) -> Vec<String> {
        let places = self.source.lines().positions(|line| line.contains(text));
        places.map(|place| format!("{}:{}", self.file_name, place + 1)).collect()
    }

    fn line_with(&self, text: &str) -> String {
        self.lines_with(text).into_iter().exactly_one().unwrap()
    }

    fn answer(&self) -> Answer {
        self.recording.replay().unwrap().pop().unwrap()
    }

    fn observation(&mut self) -> &mut Observation {
        match &mut self.recording.looks.last_mut().unwrap()[0].seen {
            Seen::Observation(observation) => observation,
            _ => panic!("{} has no observation", self.name),
        }
    }

    /// The ids of the processes of this program, a parent before its child.
    fn pids<const COUNT: usize>(&mut self, program: &str) -> [u32; COUNT] {
        let all = &self.observation().processes;
        let own = || all.iter().filter(|process| process.program.starts_with(program));
        let is_child = |process: &&Process| own().any(|other| other.pid == process.parent);
        own().sorted_by_key(is_child).map(|process| process.pid).collect_array().unwrap()
    }

    /// A script that tells its ranks no size has started them in their order.
    fn rank_of(&self, suspect: &Suspect) -> Option<u32> {
        suspect.rank.or_else(|| {
            let mut case = self.clone();
            let all = &case.observation().processes;
            let own = all.iter().find(|process| Some(process.pid) == suspect.pid)?;
            let mut siblings = all.iter().filter(|process| process.parent == own.parent);
            Some(siblings.position(|process| process.pid == own.pid)? as u32)
        })
    }

    /// How the judge's answer differs from what the program's source says.
    fn mistake(&self) -> Option<String> {
        let answer = self.answer();
        let suspects = answer.suspects.iter().map(|suspect| self.rank_of(suspect)).collect_vec();
        let faults = self.lines_with("FAULT");
        let is_fault =
            |frame: &String| faults.iter().any(|line| frame.ends_with(&format!("({line})")));
        let shows_line = answer.stacks.iter().flat_map(|peers| &peers.stack).any(is_fault);
        let has_lines = !LANGUAGES_WITHOUT_LINES.iter().any(|end| self.file_name.ends_with(end));
        // A program that makes progress has no stacks.
        let needs_line = has_lines && !faults.is_empty() && answer.state != State::Progressing;
        let wrong = if !self.header("State").unwrap().split(" or ").contains(answer.state.name()) {
            "state"
        } else if self.header("Suspect").is_some_and(|rank| suspects != [rank.parse().ok()]) {
            "suspect"
        } else if needs_line && !shows_line && !WITHOUT_LINE.contains(&&*self.name) {
            "line"
        } else {
            return None;
        };
        Some(format!("{} has the wrong {wrong}: {}", self.name, answer.summary("It", "a while")))
    }
}

#[test]
fn each_program_gets_the_state_the_suspect_and_the_line_that_its_source_gives() {
    let mistakes = cases().iter().filter_map(Case::mistake).join("\n");
    assert!(mistakes.is_empty(), "{mistakes}");
}

#[test]
fn a_full_pipe_is_told_with_its_only_reader_and_that_readers_line() {
    let mut case = case("waits_before_reading_pipe");
    let ([writer], [reader]) = (case.pids("head"), case.pids("python"));
    let expected = format!(
        "Process {writer} (head) is writing to a full pipe. \
         Its only reader, process {reader}, is waiting for it to exit, at {}.",
        case.line_with("child.wait()")
    );
    assert_eq!(case.answer().detail, expected);
}

#[test]
fn a_held_lock_is_told_with_its_file_and_its_holder() {
    let mut case = case("flock_held_by_parent");
    let [parent, child] = case.pids("flock_held_by_parent");
    let expected = format!(
        "Process {child} (flock_held_by_p) is waiting for the lock on cache.lock. \
         Its holder, process {parent}, is waiting for a child to exit, at {}.",
        case.line_with("wait(NULL)")
    );
    assert_eq!(case.answer().detail, expected);
}

#[test]
fn a_sleep_of_half_an_hour_that_has_just_begun_is_told_with_the_time_left() {
    let mut case = case("sleeps_before_retry");
    let [sleep] = case.pids("sleep");
    let expected = format!("Process {sleep} (sleep) is sleeping for another 29 minutes.");
    assert_eq!(case.answer().detail, expected);
}

#[test]
fn a_rank_that_polls_for_a_file_is_told_as_what_holds_up_the_others() {
    let case = case("rank_polls_for_input");
    let expected = format!(
        "Rank 1 is waiting in MPI_Bcast, at {}. \
         Rank 0 is waiting for a file, which it keeps looking for, at {}.",
        case.line_with("MPI_Bcast"),
        case.line_with("access(")
    );
    let answer = case.answer();
    assert_eq!((answer.detail, answer.holds_up_ranks), (expected, true));
}

#[test]
fn a_child_that_began_after_the_processes_were_listed_makes_no_job_stuck() {
    let mut cases = cases();
    cases.retain(|case| !case.header("State").unwrap().contains("stuck"));
    for mut case in cases {
        case.observation().processes.retain(|process| process.program != "sleep");
        assert_ne!(case.answer().state, State::Stuck, "{}", case.name);
    }
}

/// The state of a program beside a made-up GPU at full use, which has never drawn more than now.
/// `nccl_cores` adds a thread of NCCL's that uses so much of a core.
fn state_beside_gpu(
    name: &str,
    (memory_percent, host_reads): (u32, f32),
    nccl_cores: Option<f32>,
) -> State {
    let mut case = case(name);
    let gpu = GpuReading {
        percent: Some(100),
        memory_percent: Some(memory_percent),
        host_reads_per_s: Some(host_reads),
        watts: Some(120.0),
        is_own: true,
        ..GpuReading::default()
    };
    let observation = case.observation();
    observation.gpus = Some(vec![gpu]);
    let Closer::Seen(inside) = &mut observation.processes.last_mut().unwrap().closer else {
        panic!("{name} was not seen")
    };
    // NCCL's proxy spins while a collective is pending, and else sleeps on a lock.
    let stack = serde_json::json!([
        { "library": "libc.so.6", "function": "sched_yield" },
        { "library": "libnccl.so.2", "function": "ncclProxyProgress" },
    ]);
    let samples = serde_json::json!({ "spots": [{ "count": 64, "frames": stack, "site": 1 }] });
    inside.threads.extend(nccl_cores.map(|cores| Thread {
        id: u32::MAX,
        name: "NCCL Progress".into(),
        used: Some(ThreadUsage { ran_s: cores * inside.seconds.unwrap(), ..Default::default() }),
        rest: (cores == 0.0).then_some(Rest { on: Blocker::Lock, timeout: None }),
        stack: serde_json::from_value(stack).unwrap(),
        samples: (cores > 0.0).then(|| serde_json::from_value(samples).unwrap()),
        ..Thread::default()
    }));
    case.answer().state
}

#[test]
fn a_gpu_waits_only_while_a_collective_is_pending_and_it_polls_the_host() {
    let (light, polls, works) = ((0, 0.3), (0, 50.0), (4, 50.0));
    let host = "spin_before_floating_point";
    assert_eq!(state_beside_gpu(host, light, None), State::Progressing);
    assert_eq!(state_beside_gpu(host, polls, Some(0.0)), State::Unknown);
    // The collective is queued behind a long, light kernel.
    assert_eq!(state_beside_gpu(host, light, Some(0.9)), State::Unknown);
    assert_eq!(state_beside_gpu(host, works, Some(0.9)), State::Progressing);
    assert_eq!(state_beside_gpu(host, polls, Some(0.9)), State::Stuck);
}

/// A logger that the script started first, with `&`, and that writes a line every second.
fn bystander(observation: &Observation) -> Process {
    let script = observation.processes.iter().find(|process| process.is_task).unwrap();
    let pid = observation.processes.last().unwrap().pid + 1000;
    let seconds = observation.seconds.unwrap();
    let (cpu_s, written_bytes) = (0.001 * seconds, (80.0 * seconds) as u64);
    let used =
        ThreadUsage { ran_s: cpu_s, sleeps: seconds as u64, written_bytes, ..Default::default() };
    let rest = Rest { on: Blocker::Time, timeout: Some(Timeout::Left(0.5)) };
    let thread =
        Thread { id: pid, state: 'S', used: Some(used), rest: Some(rest), ..Thread::default() };
    let inside = Inside { seconds: Some(seconds), threads: vec![thread], ..Inside::default() };
    Process {
        pid,
        parent: script.pid,
        command: "site-logger".into(),
        program: "site-logger".into(),
        state: 'S',
        age_s: script.age_s,
        ignores_keyboard: true,
        launch: Some(Launch::default()),
        used: Some(Usage { cpu_s, written_bytes, ..Usage::default() }),
        closer: Closer::Seen(Box::new(inside)),
        ..Process::default()
    }
}

/// Asserts that a change to these cases' observations leaves each one's state as it was.
fn assert_same_states(cases: &[Case], change: impl Fn(&mut Observation)) {
    let difference = |case: &Case| {
        let mut changed = case.clone();
        change(changed.observation());
        let (before, after) = (case.answer().state, changed.answer());
        let words = after.summary(&case.name, "a while");
        (before != after.state).then(|| format!("It was {}, but {words}", before.name()))
    };
    let differences = cases.iter().filter_map(difference).join("\n");
    assert!(differences.is_empty(), "{differences}");
}

#[test]
fn a_light_bystander_that_writes_changes_no_state() {
    // A script's `wait` may be for the logger too, which makes it work unless ranks are known.
    let waits_for_all =
        ["gloo_rank_frozen", "gloo_rank_uploads_checkpoint", "r_task_leaves_child_unread"];
    let mut cases = cases();
    cases.retain(|case| !waits_for_all.contains(&&*case.name));
    assert_same_states(&cases, |observation| observation.processes.push(bystander(observation)));
}

#[test]
fn the_length_of_the_tick_changes_no_sleeping_programs_state() {
    let is_asleep = |process: &Process| {
        let threads = process.inside().into_iter().flat_map(|inside| &inside.threads);
        let has_not_run = |used: ThreadUsage| used.ran_s == 0.0;
        threads.map(|thread| thread.used).all(|used| used.is_some_and(has_not_run))
    };
    let mut sleeping = cases();
    sleeping.retain(|case| case.answer().state != State::Progressing);
    sleeping.retain_mut(|case| case.observation().processes.iter().all(is_asleep));
    assert!(sleeping.len() >= 20, "only {} cases sleep", sleeping.len());
    for factor in [0.5, 5.0, 30.0, 1000.0] {
        let scale = |seconds: &mut Option<f32>| *seconds = seconds.map(|seconds| factor * seconds);
        assert_same_states(&sleeping, |observation| {
            scale(&mut observation.seconds);
            for process in &mut observation.processes {
                process.age_s *= factor;
                if let Closer::Seen(inside) = &mut process.closer {
                    scale(&mut inside.seconds);
                }
            }
        });
    }
}

/// Replaces this share of the numbers by extremes, and drops or repeats items of as many lists.
fn damage(value: &mut Value, share: f64, random: &mut ChaCha8Rng) {
    let is_hit = random.random_bool(share);
    match value {
        Value::Number(number) if is_hit && number.is_f64() => {
            // The last is too large for an f32, and is read as infinity.
            *value = json!([0.0, -1.0, 1e-38, 3e38, -3e38, 1e300].choose(random));
        }
        Value::Number(_) if is_hit => *value = json!([0, 1, 255].choose(random)),
        Value::Bool(flag) => *flag ^= is_hit,
        // A pair, such as a file and its line, can't be read with another length.
        Value::Array(items) => {
            let is_list = items.iter().map(std::mem::discriminant).all_equal();
            if is_hit && is_list {
                items.extend(items.choose(random).cloned());
                items.retain(|_| random.random_bool(0.6));
            }
            items.iter_mut().for_each(|item| damage(item, share, random));
        }
        Value::Object(fields) => {
            for (name, field) in fields {
                match field.is_u64() && random.random_bool(share) {
                    true => *field = largest(name).into(),
                    false => damage(field, share, random),
                }
            }
        }
        _ => {}
    }
}

/// The largest whole number that a field of this name can hold.
fn largest(field: &str) -> u64 {
    match field {
        "thread_level" => u8::MAX.into(),
        "port" => u16::MAX.into(),
        "read_bytes" | "written_bytes" | "children_faults" | "sleeps" | "segments" | "link"
        | "shared_lock" | "stored_bytes" | "slurms_bytes" | "bytes" | "unexplained_bytes" => {
            u64::MAX
        }
        _ => u32::MAX.into(),
    }
}

#[test]
fn no_damage_to_a_recording_makes_the_judge_panic() {
    const SEEDS: u64 = 40;
    let (cases, mut panics, mut judged) = (cases(), Vec::new(), 0);
    for (case, seed) in cases.iter().cartesian_product(0..SEEDS) {
        let (mut case, mut random) = (case.clone(), ChaCha8Rng::seed_from_u64(seed));
        let processes = &mut case.observation().processes;
        // Parents that are drawn at random close circles.
        if seed % 4 == 0 {
            let pids = processes.iter().map(|process| process.pid).collect_vec();
            for process in processes {
                process.parent = *pids.choose(&mut random).unwrap();
            }
        }
        let mut fields = serde_json::to_value(case.observation()).unwrap();
        damage(&mut fields, [0.01, 0.05, 0.3][seed as usize % 3], &mut random);
        let Ok(damaged) = serde_json::from_value(fields) else { continue };
        *case.observation() = damaged;
        judged += 1;
        if panic::catch_unwind(|| case.answer().stack_lines()).is_err() {
            panics.push(format!("{} with seed {seed}", case.name));
        }
    }
    assert!(panics.is_empty(), "{}", panics.join(", "));
    assert!(2 * judged > SEEDS * cases.len() as u64, "only {judged} could be read");
}
