//! Whether a thread that runs gets anywhere, by its samples and its process's memory.

use itertools::Itertools;

use super::{
    network,
    thread::{Doing, TOO_EARLY, View},
    thresholds::*,
    wait::Wait,
};
use crate::{
    Frame, Kind, Page, Region, Samples, Spot,
    code::{Call, manual_name},
    known::Role,
};

fn share(samples: &Samples, count: impl Fn(&Spot) -> u32) -> f32 {
    samples.sum(count) as f32 / samples.count() as f32
}

fn call_of(spot: &Spot) -> Option<Call> {
    Call::of(&spot.frames, false)
}

pub(super) fn enough_samples<'a>(view: View<'a>) -> Option<&'a Samples> {
    view.thread.samples.as_ref().filter(|samples| samples.count() >= FEWEST_SAMPLES)
}

/// Whether its samples alone show work: the program's own state keeps taking new values, or it
/// does arithmetic.
pub(super) fn advances(view: View<'_>) -> bool {
    let Some(samples) = enough_samples(view) else { return false };
    let count = samples.count() as f32;
    let is_new = match samples.earlier >= MATURE_SAMPLES {
        true => samples.new_since_earlier as f32 > NEW_LATER * count,
        false => {
            samples.count() >= 3 * FEWEST_SAMPLES
                && samples.new_in_later_half as f32 >= NEW_AT_ONCE * (count / 2.0).floor()
        }
    };
    let computing = |spot: &Spot| if call_of(spot).is_none() { spot.computing } else { 0 };
    is_new || share(samples, computing) >= COMPUTING
}

/// What a busy thread is doing, when its samples alone show no work.
pub(super) fn doing(view: View<'_>) -> Doing {
    let Some(samples) = enough_samples(view) else {
        return Doing::Doubt(match view.thread.samples {
            Some(_) => "gets too little CPU to be sampled",
            None => "can't be sampled",
        });
    };
    let calls = samples.spots.iter().filter_map(|spot| Some((call_of(spot)?, spot))).collect_vec();
    let in_calls: u32 = calls.iter().map(|(_, spot)| spot.count).fold(0, u32::saturating_add);
    let Some((call, _)) =
        calls.first().filter(|_| in_calls as f32 >= IN_CALL * samples.count() as f32)
    else {
        return spin(view, samples);
    };
    let moving = |spot: &Spot| match call_of(spot) {
        Some(call) if call.is(Role::MovesData) => spot.count,
        Some(_) if spot.frames[0].name().starts_with("process_vm_") => spot.count,
        Some(_) => spot.copying,
        None => 0,
    };
    let blocking = calls.iter().filter(|(call, _)| call.blocks());
    let is_in_one_call = blocking.map(|(call, spot)| (&call.name, spot.site)).all_equal();
    if share(samples, moving) > COPYING {
        Doing::Work("moves data")
    } else if !is_in_one_call || call.blocks() && view.thread.has_moved {
        Doing::Work("gets from one MPI call to the next")
    } else {
        in_call(view, call)
    }
}

/// What a thread is doing in a library's call, whether it spins or sleeps there.
pub(super) fn in_call(view: View<'_>, call: &Call) -> Doing {
    let words = format!("waiting in {}", call.name);
    let kind = match call.role {
        Role::OwnThreads if !view.is_main() && !call.has_caller => Kind::Follows,
        Role::OwnThreads => Kind::Asleep,
        Role::Gpu => Kind::OnGpu,
        _ if view.thread.stack.iter().any(|frame| Role::Rendezvous.has_frame(frame)) => {
            Kind::Joining
        }
        _ => Kind::Waiting(call.name.clone()),
    };
    let mut wait = Wait::new(kind, words);
    // The program's own code runs between the calls, unless one call is known to last.
    let is_poll = view.thread.rest.is_none() && call.role == Role::Messages && !call.blocks();
    if call.role != Role::OwnThreads && has_traffic(view) {
        return Doing::Work("uses the network");
    }
    if call.role == Role::Messages {
        wait.depend_on_peers(view.inside);
    }
    if call.is(Role::AwaitsOutsider) {
        wait.open_because("for a program outside the job");
    }
    if view.has_run() {
        // Threads talk through private memory, so in their waits any change may be a message.
        let is_counting = call.role != Role::OwnThreads && !is_poll;
        let allowed = if is_counting { PAGES_OF_A_BLOCKING_CALL } else { 0 };
        if let Some(found) = memory_sign(view, allowed) {
            return found;
        }
    }
    if is_poll {
        open_by_loop(view, &mut wait);
    } else if view.thread.rest.is_none() && has_slept(view) && !sleeps_in_call(view, call) {
        wait.open_because("between sleeps");
    }
    Doing::Waits(wait)
}

/// What a library's loop in Python is doing. Its own state always changes, so only messages count.
pub(super) fn polling_messages(view: View<'_>) -> Doing {
    if has_traffic(view) {
        Doing::Work("uses the network")
    } else if view.inside.memory.as_ref().is_none_or(|memory| memory.looks < 2) {
        Doing::Doubt(TOO_EARLY)
    } else if changes_shared_memory(view) {
        Doing::Work("changes memory that it shares")
    } else {
        let mut wait = Wait::new(Kind::Waiting("MPI_Iprobe".into()), "waiting for a message");
        wait.depend_on_peers(view.inside);
        Doing::Waits(wait)
    }
}

fn changes_shared_memory(view: View<'_>) -> bool {
    let mut shared = view.inside.shared.iter();
    shared.any(|memory| memory.changed > 0 && !Role::Clock.has_memory(&memory.name))
}

fn sleeps_in_call(view: View<'_>, call: &Call) -> bool {
    let mut spots = view.thread.samples.iter().flat_map(|samples| &samples.spots);
    call.is(Role::Starts)
        || call.is(Role::Finishes)
        || spots.any(|spot| spot.frames.first().is_some_and(|frame| frame.name().contains("sleep")))
}

fn spin(view: View<'_>, samples: &Samples) -> Doing {
    if let Some(found) = memory_sign(view, 0) {
        return found;
    }
    let mut wait = Wait::new(Kind::Spinning, "spinning in a loop that changes nothing");
    open_by_loop(view, &mut wait);
    let is_yield = |frame: &Frame| frame.name().contains("yield");
    let in_kernel =
        |spot: &Spot| if spot.frames.first().is_some_and(is_yield) { 0 } else { spot.in_kernel };
    if pages(view).any(|page| page.has_clock && is_its_own(view, page)) {
        wait.open_because("and it watches the clock");
    }
    if wait.kind == Kind::Open {
        wait.words = wait.words.replace(" that changes nothing", "");
        name_poll(view, &mut wait);
    } else if share(samples, in_kernel) > IN_KERNEL {
        return Doing::Doubt("is busy in the kernel");
    } else if samples.earlier < MATURE_SAMPLES {
        return Doing::Doubt(TOO_EARLY);
    } else if has_traffic(view) {
        return Doing::Work("uses the network");
    } else if !view.is_users() {
        // An idle worker of a pool may spin too.
        wait.kind = Kind::Follows;
    }
    Doing::Waits(wait)
}

/// Says what a loop that is known to be open looks for, where its calls show that.
pub(super) fn name_poll(view: View<'_>, wait: &mut Wait) {
    if view.thread.calls.iter().any(|name| Role::LooksForFile.has_function(name)) {
        wait.words = "waiting for a file, which it keeps looking for".into();
    }
}

/// A busy poll is of the kind of what it polls.
fn open_by_loop(view: View<'_>, wait: &mut Wait) {
    let is_clock =
        |name: &&String| Role::Clock.has_function(&manual_name(name)) || Role::Clock.has_file(name);
    let asks_outside =
        view.thread.system_calls.iter().find(|name| !Role::Yields.has_function(name));
    if view.thread.calls.iter().any(|name| is_clock(&name)) {
        wait.open_because("and it watches the clock");
    } else if let Some(call) = asks_outside {
        wait.open_because(&format!("and it keeps making the system call {call}"));
    } else if has_slept(view) {
        wait.open_because("between sleeps");
    }
    view.inside.shared.iter().for_each(|memory| wait.depend_on_memory(memory, true));
}

/// Whether a thread that was only seen running has slept, on something that nobody saw.
fn has_slept(view: View<'_>) -> bool {
    let others = View::all(view.inside).filter(|other| other.thread.id != view.thread.id);
    let in_python = others.filter(|other| !other.thread.python.is_empty());
    let handovers = in_python.map(|other| other.used().sleeps).fold(0, u64::saturating_add);
    let unexplained =
        view.used().sleeps.saturating_sub(handovers.saturating_mul(SLEEPS_PER_HANDOVER));
    let incidental = INCIDENTAL_SLEEPS_PER_S * view.inside.seconds.unwrap_or(0.0);
    unexplained as f32 > incidental.max(FEWEST_SLEEPS)
}

/// Whether no thread that mostly sleeps has run beside it. If one has, a slow change may be that
/// thread's, and the longer the tick the more of them there would be.
fn runs_alone(view: View<'_>) -> bool {
    let mut others = View::all(view.inside).filter(|other| other.thread.id != view.thread.id);
    others.all(|other| !other.has_run() || other.is_busy())
}

fn has_traffic(view: View<'_>) -> bool {
    let heartbeats = HEARTBEAT_SEGMENTS_PER_S * view.inside.seconds.unwrap_or(0.0).max(1.0);
    network::is_delivering(view.inside)
        || match runs_alone(view) {
            true => view.inside.segments > 0,
            false => network::segments_beyond_heartbeats(view.inside) as f32 > heartbeats,
        }
}

/// The pages that changed, less a waiting library's variables and the other threads' stacks.
fn pages<'a>(view: View<'a>) -> impl Iterator<Item = &'a Page> {
    let all = view.inside.memory.iter().flat_map(|memory| memory.pages.iter().flatten());
    all.filter(move |page| {
        page.region.is_programs() || page.region == Region::Stack(view.thread.id)
    })
}

/// Whether this thread, or one as busy, must have made the change.
fn is_its_own(view: View<'_>, page: &Page) -> bool {
    runs_alone(view) || is_surely_its_own(page)
}

fn is_surely_its_own(page: &Page) -> bool {
    page.new_values >= FAST_VALUES || matches!(page.region, Region::Stack(_))
}

/// The work that the memory shows of a busy or waiting thread, or why it can't yet be ruled out.
fn memory_sign(view: View<'_>, allowed_pages: usize) -> Option<Doing> {
    let Some(memory) = view.inside.memory.as_ref().filter(|memory| memory.looks > 1) else {
        return Some(Doing::Doubt(TOO_EARLY));
    };
    if changes_shared_memory(view) {
        return Some(Doing::Work("changes memory that it shares"));
    }
    // A thread that has ever woken may have done so between the reading of its counters and that of the memory.
    let mut others = View::all(view.inside).filter(|other| other.thread.id != view.thread.id);
    let is_alone =
        others.all(|other| !other.thread.has_woken && !other.has_run() || other.is_busy());
    let is_own = |page: &&Page| is_alone || is_surely_its_own(page);
    let advancing = || pages(view).filter(|page| page.advances >= BUSY_ADVANCES);
    let runs_own_code = allowed_pages == 0;
    // A library's thread may change many pages, as when it sets off Python's garbage collector.
    let has_changed_much = memory.pages.is_none() && (is_alone || runs_own_code);
    let spreads = runs_own_code && is_alone && memory.looks_with_new_pages >= LOOKS_WITH_NEW_PAGES;
    if has_changed_much || spreads || advancing().filter(is_own).count() > allowed_pages {
        return Some(Doing::Work("changes its memory"));
    }
    if runs_own_code && advancing().next().is_some() && memory.moments <= FAST_VALUES {
        return Some(Doing::Doubt("gets too little CPU to show what changes its memory"));
    }
    let unexplained = pages(view).filter(|page| runs_own_code || is_own(page)).count();
    (memory.looks < SETTLED_LOOKS && unexplained > allowed_pages).then_some(Doing::Doubt(TOO_EARLY))
}

/// The work that a thread does between the sleeps of its own code, or why that can't yet be told.
/// However light, it is work. Its wait is open either way.
pub(super) fn work_between_sleeps(view: View<'_>, only_polls: bool) -> Option<Doing> {
    if !view.has_run() || only_polls && !view.thread.has_moved {
        return None;
    }
    let used = view.used();
    let in_own_code =
        enough_samples(view).map(|samples| 1.0 - share(samples, |spot| spot.in_kernel));
    if used.ran_s > POLL_S * used.sleeps.max(1) as f32
        || in_own_code > Some(1.0 - IN_KERNEL / 2.0) && advances(view)
    {
        return Some(Doing::Work("computes between sleeps"));
    }
    if has_traffic(view) {
        return Some(Doing::Work("uses the network"));
    }
    let Some(memory) = view.inside.memory.as_ref().filter(|memory| memory.looks > 1) else {
        return Some(Doing::Doubt(TOO_EARLY));
    };
    // An interpreter keeps its program's state in the heap, and its own in the stack.
    let is_native = view.thread.python.is_empty();
    let mut own = pages(view).filter(|page| is_its_own(view, page));
    let advances =
        own.any(|page| page.number_advances > 0 && (is_native || page.region == Region::Heap));
    let spreads =
        memory.pages.is_none() || is_native && memory.looks_with_new_pages >= LOOKS_WITH_NEW_PAGES;
    (advances || spreads && runs_alone(view)).then_some(Doing::Work("changes its memory"))
}
