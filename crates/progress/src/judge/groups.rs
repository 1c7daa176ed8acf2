//! Puts the work of one node into the groups of a report, in the user's terms.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::{
    process::Judged,
    thread::{IDLE_WORDS, View},
    wait::Wait,
    work::Family,
};
use crate::{
    Activity, Blocker, Code, EndKind, Frame, Group, Kind, Member, Observation, Process, Thread,
    code::Call, known::Role,
};

const MOST_FRAMES: usize = 32;
const MOST_THREADS: usize = 6;

pub(super) fn groups(family: &Family<'_>, work: &BTreeSet<u32>, seen: &Observation) -> Vec<Group> {
    // Tasks that only watch are told of where there is nothing else, but decide nothing.
    let is_told = |judged: &&Judged<'_>| {
        work.contains(&judged.process.pid) || work.is_empty() && judged.process.is_task
    };
    let told = family.by_pid.values().filter(is_told).filter_map(|judged| {
        let mut group = tell(judged, family)?;
        if work.is_empty() {
            group.activity.kind = Kind::Follows;
        }
        Some((judged.process, group))
    });
    // Of a rank's processes, the one that says most speaks for it.
    let order = |(process, group): &(&Process, Group)| {
        (std::cmp::Reverse(group.activity.kind.clone()), family.lineage(process).count())
    };
    let (mut spoken_for, mut all) = (BTreeSet::new(), BTreeMap::<Group, Vec<_>>::new());
    for (process, group) in told.sorted_by_key(order) {
        let first = family.lineage(process).find(|above| family.is_first_of_rank(above));
        let rank = family
            .rank(process)
            .filter(|_| !work.is_empty() && spoken_for.insert(first.map(|first| first.pid)));
        let is_plumbing =
            [Role::Shell, Role::Launcher, Role::Wrapper].iter().any(|&role| process.is(role));
        if rank.is_none() && is_plumbing && group.activity.kind == Kind::Follows {
            continue;
        }
        let parent =
            family.parent(process).filter(|parent| rank.is_none() && !parent.is(Role::Shell));
        all.entry(group).or_default().push(Member {
            rank: rank.map(|rank| rank.number),
            pid: Some(process.pid),
            parent: parent.map(|parent| parent.pid),
        });
    }
    for &(rank, pid) in &seen.ended {
        let member = Member { rank: Some(rank.number), pid: Some(pid), parent: None };
        all.entry(Group::of_gone_ranks()).or_default().push(member);
    }
    all.into_iter().map(|(group, members)| Group { members, ..group }).collect()
}

/// The wait that says most about a process. Of equal ones it is the first thread's.
fn main_wait<'b, 'a>(judged: &'b Judged<'a>) -> Option<&'b (Option<&'a Thread>, Wait)> {
    judged.waits.iter().rev().max_by_key(|(_, wait)| wait.kind.weight())
}

/// A group with no members, for one process.
fn tell(judged: &Judged<'_>, family: &Family<'_>) -> Option<Group> {
    let (thread, wait) = main_wait(judged)?;
    let process = judged.process;
    let mut activity = Activity {
        kind: wait.kind.clone(),
        words: wait.words.clone(),
        line: thread.and_then(line_of),
        more: thread.and_then(|thread| only_other_end(thread, process, family)),
    };
    let (first_thread, first) = &judged.waits[0];
    if wait.kind == Kind::Open && !matches!(first.kind, Kind::Open | Kind::Follows) {
        let place =
            first_thread.and_then(line_of).map_or(String::new(), |line| format!(" at {line}"));
        activity.words =
            format!("{}{place}, while another of its threads is {}", first.words, wait.words);
    }
    let has_code =
        !process.is(Role::Shell) && !process.is(Role::Sleeper) && !process.is(Role::Deadline);
    let stack_of =
        |thread: &Option<&Thread>| thread.filter(|_| has_code).map_or(Vec::new(), shown_stack);
    let stack = stack_of(thread);
    let matters = |thread: &Option<&Thread>| {
        thread
            .zip(process.inside())
            .is_some_and(|(thread, inside)| View { thread, inside }.is_users())
    };
    let others =
        judged.waits.iter().filter(|(other, wait)| matters(other) && wait.words != IDLE_WORDS);
    let others = others.map(|(other, wait)| (wait.words.clone(), stack_of(other)));
    let others = others.filter(|other| other.1 != stack).unique().take(MOST_THREADS).collect();
    Some(Group { activity, program: process.command.clone(), stack, others, members: Vec::new() })
}

/// The innermost line of the user's own, or else of any Python.
fn line_of(thread: &Thread) -> Option<String> {
    let frames =
        || thread.python.iter().chain(&thread.stack).filter(|frame| frame.source.is_some());
    frames().find(|frame| !frame.is_installed).or_else(|| thread.asker())?.line()
}

/// A sentence on the one process that holds the other end of a thread's pipe or lock.
fn only_other_end(thread: &Thread, process: &Process, family: &Family<'_>) -> Option<String> {
    let Blocker::Files(ends) = &thread.rest.as_ref()?.on else { return None };
    let [end] = &ends[..] else { return None };
    // A child has the descriptor of its parent's lock too.
    let is_holder = |pid: &&u32| {
        end.kind != EndKind::Lock || end.holders.pids.len() == 1 || **pid != process.pid
    };
    let pid = end
        .holders
        .pids
        .iter()
        .filter(is_holder)
        .exactly_one()
        .ok()
        .filter(|_| !end.holders.has_outsider)?;
    let who = match end.kind {
        EndKind::FullPipe => "Its only reader",
        EndKind::EmptyPipe => "Its only writer",
        EndKind::Lock => "Its holder",
        _ => return None,
    };
    if *pid == process.pid {
        return Some(format!("{who} is that process itself."));
    }
    let (other, wait) = main_wait(family.by_pid.get(pid)?)?;
    let words = wait.words.replace(&format!("process {} ", process.pid), "it ");
    let place = other.and_then(line_of).map_or(String::new(), |line| format!(", at {line}"));
    Some(format!("{who}, process {pid}, is {words}{place}."))
}

/// Python's frames under the library call that they wait in, or else the frames of machine code
/// from that call outwards.
fn shown_stack(thread: &Thread) -> Vec<String> {
    let call = Call::of(&thread.stack, thread.rest.is_some());
    let frames: Vec<&Frame> = if thread.python.is_empty() {
        // Of the system's frames, only the one that the program called is of interest.
        let own = thread.stack.iter().position(|frame| frame.code() != Code::System).unwrap_or(0);
        let outer = &thread.stack[call.map_or(own.saturating_sub(1), |call| call.depth)..];
        let is_start = |(place, frame): &(usize, &Frame)| {
            frame.code() == Code::System
                || *place == 0 && outer.iter().any(|frame| frame.name() == "__libc_start_main")
        };
        let starts = outer.iter().rev().enumerate().take_while(is_start).count();
        outer[..if starts < outer.len() { outer.len() - starts } else { starts }].iter().collect()
    } else {
        let own_code = thread.stack.iter().take_while(|frame| !frame.name().starts_with("_PyEval"));
        let with_lines = own_code.filter(|frame| frame.source.is_some() && !frame.is_installed);
        let call = call.map(|call| &thread.stack[call.depth]);
        call.into_iter().chain(with_lines).chain(&thread.python).collect()
    };
    let shown = frames.into_iter().map(Frame::shown);
    // Frames that have no name say no more for being many.
    shown.dedup_by(|a, b| a == b && a.starts_with('(')).take(MOST_FRAMES).collect()
}
