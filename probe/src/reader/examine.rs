//! A closer look at one process, the cheapest signs first. The judge says when it has seen enough.

use std::{
    collections::{BTreeSet, HashMap},
    fs::File,
};

use anyhow::Result;
use itertools::Itertools;
use procfs::process::MMapPath;
use scull_progress::{Code, Inside, Samples, Spot, Thread, Timeout, computes, needs_memory};
use scull_stacks::{AddressSpace, Files, NativeFrame, Sample, Stacks};
use serde::{Deserialize, Serialize};

use super::{
    Awaited, Examine, Examined,
    frames::{self, Codes},
    memory::{MemoryHistory, Subject},
    novelty::{StateHistory, hash},
    queues::QueueHistory,
    rest,
    shared_memory::SharedMaps,
    words::PythonTypes,
};

const MOST_SPOTS: usize = 24;
const MOST_CALLS: usize = 32;
/// A loop is looked for in so many of the program's innermost frames.
const FRAMES_WITH_LOOP: usize = 3;
/// The names that a file imports are within so many bytes of its start.
const IMPORTS_BYTES: usize = 4 << 20;
/// The calls by which ranks connect to those of another job, in C and in Fortran.
const JOINING_CALLS: [&str; 6] = [
    "MPI_Comm_connect",
    "MPI_Comm_accept",
    "MPI_Comm_join",
    "mpi_comm_connect",
    "mpi_comm_accept",
    "mpi_comm_join",
];

/// What one look leaves for the next.
#[derive(Default, Serialize, Deserialize)]
struct History {
    threads: HashMap<u32, ThreadHistory>,
    memory: MemoryHistory,
    queues: QueueHistory,
}

#[derive(Default, Serialize, Deserialize)]
struct ThreadHistory {
    state: StateHistory,
    /// A hash of the program's own frames.
    place: Option<u32>,
    /// A hash of its outermost function in Python.
    outermost_python: Option<u32>,
    calls: BTreeSet<String>,
    system_calls: BTreeSet<String>,
}

struct Examination<'a> {
    stacks: Stacks<'a>,
    codes: Codes,
    history: History,
    /// The addresses that a waiting library has been seen to work on.
    library_pointers: BTreeSet<u64>,
}

pub fn examine(
    request: Examine,
    space: &AddressSpace,
    [pagemap, schedstat]: [&File; 2],
    files: &mut Files,
) -> Result<Option<Examined>> {
    let handlers = [request.catches_alarm, request.catches_cpu_timer];
    let Examine { mut inside, glimpses, history, files_with_queues, has_worked, is_trial, .. } =
        request;
    let mut history: History = rmp_serde::from_slice(&history).unwrap_or_default();
    history.threads.retain(|id, _| inside.threads.iter().any(|thread| thread.id == *id));
    for thread in history.threads.values_mut().filter(|_| has_worked) {
        (thread.calls, thread.system_calls) = Default::default();
    }
    let mut work = Examination {
        stacks: Stacks::new(space, files),
        codes: Codes::default(),
        history,
        library_pointers: BTreeSet::new(),
    };

    let sampled = inside.threads.iter_mut().zip(&glimpses);
    let sampled = sampled.map(|(thread, glimpse)| work.sum_up(thread, glimpse.samples.as_deref()?));
    let mut natives = sampled.map(Option::unwrap_or_default).collect_vec();
    if computes(&inside) {
        let history = rmp_serde::to_vec(&work.history)?.into();
        return Ok(Some(Examined { inside, history, ..Examined::default() }));
    }
    if is_trial {
        return Ok(None);
    }

    let (mut shared, mut awaited) = (SharedMaps::of(space), Vec::new());
    for ((thread, glimpse), native) in inside.threads.iter_mut().zip(&glimpses).zip(&mut natives) {
        let decoded = glimpse.call.as_ref().map(|call| {
            *native = work.stacks.native(&Sample::at_rest(call.ip, call.stack_pointer));
            rest::decode(call, &mut work.stacks, &shared)
        });
        let (rest, files) = decoded.unzip();
        (thread.rest, thread.stack) = (rest, native.iter().map(frames::plain).collect());
        awaited.push(files.flatten());
    }
    work.add_python(&mut inside, &natives);
    let mut floors = Vec::new();
    for ((thread, native), awaited) in inside.threads.iter_mut().zip(&natives).zip(&awaited) {
        floors.extend(work.place(thread, native, awaited.as_ref()).map(|floor| (thread.id, floor)));
    }
    inside.shared = shared.memory.clone();
    if needs_memory(&inside) {
        let running = glimpses.iter().any(|glimpse| glimpse.call.is_none()).then_some(schedstat);
        let seconds = inside.seconds.unwrap_or(0.0).into();
        let is_python = inside.threads.iter().any(|thread| !thread.python.is_empty());
        let python_types = is_python.then(|| PythonTypes::find(&mut work.stacks));
        let library_pointers = &work.library_pointers;
        let subject = Subject {
            space,
            pagemap,
            stacks: &floors,
            running,
            seconds,
            python_types,
            library_pointers,
        };
        inside.memory = work.history.memory.compare(&subject, &mut shared);
    }
    inside.queues = work.history.queues.compare(space, &files_with_queues);
    (inside.shared, inside.devices) = (shared.memory, shared.devices);
    // Lines are only shown of a process that stands still, and can take long to look up.
    let is_whole = !scull_progress::works(&inside);
    if is_whole {
        for (thread, native) in inside.threads.iter_mut().zip(&natives) {
            thread.stack = frames::with_lines(native, &mut work.stacks);
        }
        work.add_what_can_end_waits(&mut inside, &natives, handlers);
    }
    let history = rmp_serde::to_vec(&work.history)?.into();
    Ok(Some(Examined { inside, awaited, memory_ids: shared.ids, history, is_whole }))
}

impl Examination<'_> {
    /// Counts a thread's samples, and gives the stack of one from the commonest place.
    fn sum_up(&mut self, thread: &mut Thread, samples: &[Sample]) -> Option<Vec<NativeFrame>> {
        let history = self.history.threads.entry(thread.id).or_default();
        let (mut spots, mut states) = (HashMap::<_, (Spot, Vec<NativeFrame>)>::new(), Vec::new());
        for sample in samples {
            let native = self.stacks.native(sample);
            let Some(innermost) = native.first() else { continue };
            let codes = self.codes.of(&native);
            let (call, own) = (Code::call_in(codes.iter().copied()), first_own(&codes));
            let instruction = self.stacks.instruction_at(sample.ip);
            let is_in_clock = &*innermost.library == "[vdso]";
            let callee = call
                .or(own.and_then(|own| own.checked_sub(1)))
                .map(|depth| frames::plain(&native[depth]));
            if let Some(name) = callee.map(|callee| callee.function.unwrap_or(callee.library)) {
                let note = |names: &mut BTreeSet<_>, name: &str| {
                    names.len() < MOST_CALLS && names.insert(name.to_owned())
                };
                note(
                    &mut history.calls,
                    if is_in_clock && call.is_none() { &innermost.library } else { &name },
                );
                if instruction.follows_system_call && call.is_none() {
                    note(&mut history.system_calls, &name);
                }
            }
            let is_computing = call.is_none() && !is_in_clock && !instruction.follows_system_call;
            states.push(own_state(sample, own.map(|depth| &native[depth]), is_computing));

            if let Some((call, own)) = call.zip(own) {
                let held = native[..=call].iter().flat_map(|frame| frame.saved);
                self.library_pointers
                    .extend(held.filter(|value| !native[own].saved.contains(value)).flatten());
            }

            let depths = [Some(0), call, own].into_iter().flatten().dedup();
            let frames = depths.map(|depth| frames::plain(&native[depth])).collect_vec();
            let callers = call.and(own).map_or(&[][..], |own| &native[own..]);
            let site = hash(callers.first().map(|frame| frame.address));
            let fresh = || (Spot { frames: frames.clone(), site, ..Spot::default() }, native);
            let (spot, _) = spots.entry((frames.clone(), site)).or_insert_with(fresh);
            spot.count += 1;
            spot.in_kernel += u32::from(sample.is_in_kernel);
            spot.copying += u32::from(instruction.copies);
            spot.computing += u32::from(instruction.computes);
        }
        let (spots, mut natives): (Vec<_>, Vec<_>) =
            merge_rare(spots.into_values().collect()).into_iter().unzip();
        thread.samples = Some(Samples { spots, ..history.state.count(&states) });
        (!natives.is_empty()).then(|| natives.swap_remove(0))
    }

    fn add_python(&mut self, inside: &mut Inside, natives: &[Vec<NativeFrame>]) {
        let pointer =
            |native: &Vec<NativeFrame>| native.first().map_or(0, |frame| frame.stack_pointer);
        let threads = inside
            .threads
            .iter()
            .zip(natives)
            .map(|(thread, native)| (thread.id as i32, pointer(native)));
        let threads = threads.collect_vec();
        let mut unread = inside.threads.iter_mut().collect_vec();
        for last_try in [false, false, true] {
            let mut found = self.stacks.python(&threads).unwrap_or_default();
            unread.retain_mut(|thread| {
                let lines = found.remove(&(thread.id as i32)).unwrap_or_default();
                thread.python = lines.into_iter().map(frames::in_python).collect();
                // The frames of a thread that runs may change as they are read, and then end early.
                let outermost = thread.python.last().map(|frame| hash(&frame.function));
                let known =
                    &mut self.history.threads.entry(thread.id).or_default().outermost_python;
                let is_torn = known.is_some() && *known != outermost && !last_try;
                *known = if is_torn { *known } else { outermost };
                is_torn
            });
            if unread.is_empty() {
                break;
            }
        }
    }

    /// What MPI and the program's own file show of the ways in which its waits could end.
    fn add_what_can_end_waits(
        &mut self,
        inside: &mut Inside,
        natives: &[Vec<NativeFrame>],
        [catches_alarm, catches_cpu_timer]: [bool; 2],
    ) {
        let (space, Some(main)) = (self.stacks.space, natives.first()) else { return };
        let own = main.iter().zip(self.codes.of(main)).filter(|&(_, code)| code == Code::Own);
        let own = own.map(|(frame, _)| frame).unique_by(|frame| &frame.library).collect_vec();
        let may_call = |names: &[&str]| {
            own.iter().any(|frame| {
                frames::is_users_code(frame, space) && imports(space, frame.address, names)
            })
        };
        // Many tools catch every signal only to clean up, and interpreters can always set an alarm.
        let sets_timers = || {
            own.is_empty()
                || own.iter().any(|frame| imports(space, frame.address, &["alarm", "setitimer"]))
        };
        inside.sets_alarms = if catches_alarm { sets_timers() } else { may_call(&["\0alarm\0"]) };
        inside.can_kill = may_call(&["\0kill\0", "\0killpg\0"]);
        inside.has_timer |= catches_cpu_timer && sets_timers();
        if natives.iter().any(|native| Code::call_in(self.codes.of(native).into_iter()).is_some()) {
            inside.thread_level = self.stacks.mpi_thread_level();
            let has_joined = self.stacks.has_joined_other_ranks();
            inside.has_joined_others = has_joined.unwrap_or_else(|| may_call(&JOINING_CALLS));
        }
    }

    /// Notes where the program's own code is, and what its loop calls. Gives the address at which
    /// its own frames begin.
    fn place(
        &mut self,
        thread: &mut Thread,
        native: &[NativeFrame],
        awaited: Option<&Awaited>,
    ) -> Option<u64> {
        let history = self.history.threads.entry(thread.id).or_default();
        let own = first_own(&self.codes.of(native));
        let callers = own.map_or(&[][..], |own| &native[own..]);
        let place = match thread.python.is_empty() {
            true => hash(callers.iter().map(|frame| frame.address).collect_vec()),
            false => hash(thread.python.iter().filter(|frame| !frame.is_installed).collect_vec()),
        };
        let has_run = thread.used.is_some_and(|used| used.ran_s > 0.0);
        thread.has_moved =
            history.place.replace(place).is_some_and(|before| before != place) && has_run;
        thread.system_calls = history.system_calls.iter().cloned().collect();
        if thread.rest.is_none() {
            thread.calls = history.calls.iter().cloned().collect();
        }
        if thread.python.is_empty() && own > Some(0) {
            let is_own = |frame: &&NativeFrame| frames::plain(frame).code() == Code::Own;
            let mut loops = callers.iter().take(FRAMES_WITH_LOOP).take_while(is_own);
            if let Some(found) = loops.find_map(|frame| self.stacks.loop_at(frame.address)) {
                let counter = found.reads_cycle_counter.then(|| "rdtsc".to_owned());
                thread.calls.extend(found.calls.into_iter().take(MOST_CALLS).chain(counter));
            }
            // The kernel doesn't show a timeout that was set on the socket itself.
            let is_on_socket = matches!(awaited, Some(Awaited::Transfer { is_pipe: false, .. }));
            if let Some(rest) = thread.rest.as_mut().filter(|_| is_on_socket)
                && imports(self.stacks.space, callers[0].address, &["setsockopt"])
            {
                rest.timeout = Some(Timeout::Unknown);
            }
        }
        callers.first().or(native.last()).map(|frame| frame.stack_pointer)
    }
}

fn first_own(codes: &[Code]) -> Option<usize> {
    codes.iter().position(|&code| code == Code::Own)
}

/// The values of the program's own state: its frames as far as the sample has them, and the
/// registers. Under a library's call, those are the ones that the library has to give back.
fn own_state(sample: &Sample, own: Option<&NativeFrame>, has_all_registers: bool) -> Vec<u64> {
    let registers = sample.registers.into_iter().filter(|_| has_all_registers);
    let saved = own.into_iter().flat_map(|frame| frame.saved).flatten();
    let from = own.and_then(|frame| frame.stack_pointer.checked_sub(sample.stack_pointer()));
    let frames = from.and_then(|from| sample.stack.get(from as usize..)).unwrap_or_default();
    let words = frames.as_chunks().0.iter().map(|&bytes| u64::from_ne_bytes(bytes));
    registers.chain(saved).chain(words).collect()
}

/// The commonest first. Past a limit, spots that differ only in their innermost frame are one.
fn merge_rare(mut spots: Vec<(Spot, Vec<NativeFrame>)>) -> Vec<(Spot, Vec<NativeFrame>)> {
    spots.sort_by_key(|(spot, _)| (std::cmp::Reverse(spot.count), spot.site));
    for (rare, native) in spots.split_off(spots.len().min(MOST_SPOTS)) {
        let is_like = |spot: &Spot| spot.site == rare.site && spot.frames[1..] == rare.frames[1..];
        match spots.iter_mut().rfind(|(spot, _)| is_like(spot)) {
            Some((spot, _)) => {
                spot.count += rare.count;
                spot.in_kernel += rare.in_kernel;
                spot.copying += rare.copying;
                spot.computing += rare.computing;
            }
            None => spots.push((rare, native)),
        }
    }
    spots
}

/// Whether the file whose code is at this address imports one of these functions.
fn imports(space: &AddressSpace, address: u64, functions: &[&str]) -> bool {
    let file = space
        .mapping_at(address)
        .map(|mapping| &mapping.pathname)
        .filter(|name| matches!(name, MMapPath::Path(_)));
    let Some(start) = space.mappings.iter().find(|mapping| Some(&mapping.pathname) == file) else {
        return true;
    };
    let mut bytes = vec![0; (start.address.1 - start.address.0).min(IMPORTS_BYTES as u64) as usize];
    space.read(start.address.0, &mut bytes);
    functions.iter().any(|function| memchr::memmem::find(&bytes, function.as_bytes()).is_some())
}
