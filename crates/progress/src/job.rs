//! A job's one state, over all of its processes on all of its nodes, and who is at fault.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::{Activity, Answer, GpuState, Group, Look, Member, NamedGpu, Peers, State};

/// srun waits so long for its tasks to start, and then ends the step itself.
const LAUNCH_TIMEOUT_S: f32 = 600.0;

/// One of a job's nodes.
#[derive(Debug, Clone, Copy)]
pub struct NodeLook<'a> {
    /// Empty where there is only this machine.
    pub node: &'a str,
    /// What was seen there, or why nothing was.
    pub look: Result<&'a Look, &'a str>,
    /// Whether Slurm started tasks of a running step there.
    pub has_step: bool,
}

/// One process, or one rank that has none.
#[derive(Clone, Copy)]
pub(crate) struct Process<'a> {
    pub node: &'a str,
    pub member: Member,
    pub group: &'a Group,
}

impl Process<'_> {
    fn is(&self, activity: Activity) -> bool {
        self.group.activity == activity
    }

    fn call(&self) -> Option<&str> {
        match &self.group.activity {
            Activity::Waiting { call, .. } => Some(call),
            _ => None,
        }
    }
}

/// What the looks at a job's nodes add up to.
pub fn judge(nodes: &[NodeLook<'_>]) -> Answer {
    let looks = || nodes.iter().filter_map(|it| Some((it.node, it.look.ok()?)));
    let on = |node: &str, words: &str| match node {
        "" => words.to_owned(),
        _ => format!("on {node}, {words}"),
    };
    if let Some(sign) = looks().find_map(|(node, look)| Some(on(node, look.work.as_ref()?))) {
        return Answer::without_processes(State::Progressing, sign);
    }
    let groups = || looks().flat_map(|(node, look)| look.groups.iter().map(move |it| (node, it)));
    let mut all = groups()
        .flat_map(|(node, group)| {
            group.members.iter().map(move |&member| Process { node, member, group })
        })
        .collect_vec();
    let blocked = all.iter().copied().filter(|it| it.is(Activity::Blocked)).collect_vec();
    if !blocked.is_empty() {
        return Answer::of(State::Blocked, &all, &blocked);
    }
    let doubt = nodes.iter().find_map(|it| match it.look {
        Ok(Look { doubt, network_doubt, .. }) => Some(on(
            it.node,
            doubt.as_ref().or(network_doubt.as_ref().filter(|_| nodes.len() > 1))?,
        )),
        Err(why) => Some(on(it.node, why)),
    });
    if let Some(why) = doubt {
        return Answer::without_processes(State::Unknown, why);
    }

    // An earlier run's ranks are gone too, and nobody waits for them.
    let is_live = |it: &&Process<'_>| !it.is(Activity::Gone);
    let live: BTreeSet<_> = all.iter().filter(is_live).filter_map(|it| it.member.rank).collect();
    all.retain(|it| {
        is_live(&it) || it.member.rank.is_some_and(|rank| !live.is_empty() && !live.contains(&rank))
    });
    let seen: BTreeSet<_> = all.iter().filter_map(|it| it.member.rank).collect();
    let worlds = || looks().flat_map(|(_, look)| &look.worlds);
    if worlds().any(|it| !it.is_tracked && seen.range(..it.size).count() < it.size as usize) {
        return Answer::without_processes(State::Unknown, "some of its ranks are out of sight");
    }
    let size = worlds().map(|it| it.size).max().unwrap_or(0);
    let has_no_rank = |node: &&NodeLook<'_>| {
        let mut members = node.look.iter().flat_map(|it| &it.groups).flat_map(|it| &it.members);
        node.has_step && members.all(|it| it.rank.is_none())
    };
    let node = nodes.iter().filter(has_no_rank).exactly_one().map_or("", |it| it.node);
    let (program, stack, members) = Default::default();
    let group = &Group { activity: Activity::Gone, program, stack, members };
    all.extend((0..size).filter(|rank| !seen.contains(rank)).map(|rank| Process {
        node,
        member: Member { rank: Some(rank), pid: None, parent: None },
        group,
    }));
    let quiet_s = looks().filter(|it| it.1.quiet_s > 0.0).map(|it| it.1.quiet_s).reduce(f32::min);
    let quiet_s = quiet_s.unwrap_or(0.0);
    let is_starting = all.iter().any(|it| it.member.pid.is_none())
        && all.iter().filter_map(Process::call).any(|it| it.starts_with("MPI_Init"));
    if is_starting && quiet_s < LAUNCH_TIMEOUT_S {
        return Answer::without_processes(State::Unknown, "Slurm may still be starting its ranks");
    }
    let gpus = looks().flat_map(|(node, look)| {
        look.gpus.iter().map(move |&(index, state)| NamedGpu {
            node,
            name: index.to_string(),
            state,
        })
    });
    let gpus = gpus.collect_vec();
    let gpus_spin = gpus.iter().any(|it| it.state == GpuState::Spinning);
    let answer = Answer { quiet_s, ..judge_quiet(&all, gpus_spin) };
    if gpus_spin && answer.state == State::Stuck { answer.with_gpus(&gpus) } else { answer }
}

/// Nothing shows work, and nothing is unseen.
fn judge_quiet(all: &[Process<'_>], gpus_spin: bool) -> Answer {
    // Where there are ranks, a driver or a monitor beside them neither wakes them nor waits for them.
    let has_ranks = all.iter().any(|it| it.member.rank.is_some());
    let is_main =
        |it: &Process<'_>| !has_ranks || it.member.rank.is_some() || it.is(Activity::Spinning);
    let main = all.iter().copied().filter(is_main).collect_vec();
    let those = |activity: Activity| {
        main.iter().copied().filter(|it| it.is(activity.clone())).collect_vec()
    };
    let waiting = main.iter().filter(|it| it.call().is_some()).collect_vec();

    let stopped = those(Activity::Stopped);
    let is_peer = |it: &Process<'_>| {
        // A pool's workers have their manager as parent. What a shell has started is unrelated.
        let is_kin = |other: &Process<'_>| {
            let is_family = other.member.parent.is_some()
                && [it.member.pid, it.member.parent].contains(&other.member.parent);
            other.group.program == it.group.program
                && (it.call().is_some() || is_family && other.node == it.node)
        };
        !it.is(Activity::Stopped)
            && !it.is(Activity::Gone)
            && (has_ranks || stopped.iter().any(is_kin))
    };
    if !stopped.is_empty() && !main.iter().any(is_peer) {
        return Answer::without_processes(
            State::Unknown,
            "it, or a part that nothing waits for, is stopped as by Ctrl-Z",
        );
    }
    let (spinning, gone) = (those(Activity::Spinning), those(Activity::Gone));
    let has_fault =
        !stopped.is_empty() || !spinning.is_empty() || (!gone.is_empty() && !waiting.is_empty());
    let waits_busily = gpus_spin
        || waiting
            .iter()
            .any(|it| matches!(it.group.activity, Activity::Waiting { spins: true, .. }));
    if !has_fault && !waits_busily {
        return Answer::of(State::Idle, all, &odd_ones(&main));
    }
    if let Some(slow) = those(Activity::LightWork).first() {
        let sign = format!("{} does a little work", Peers::name_of(slow));
        return Answer::without_processes(State::Progressing, sign);
    }
    if let Some(server) = those(Activity::AwaitingInput).first().filter(|_| !has_fault) {
        let why = format!("{} waits for input or a timer", Peers::name_of(server));
        return Answer::without_processes(State::Unknown, why);
    }
    let suspects = match (stopped.is_empty(), waiting.is_empty()) {
        (false, _) => stopped,
        (true, true) if spinning.len() < main.len() || main.len() == 1 => spinning,
        _ => odd_ones(&main),
    };
    Answer::of(State::Stuck, all, &suspects)
}

/// Those that the others wait for, or that wait in another call than most do.
fn odd_ones<'a>(main: &[Process<'a>]) -> Vec<Process<'a>> {
    let calls = main.iter().filter_map(Process::call).counts();
    let (waiting, others): (Vec<Process<'a>>, Vec<_>) =
        main.iter().partition(|it| it.call().is_some());
    let commonest = calls.into_iter().max_by_key(|&(_, count)| count);
    match commonest {
        None => Vec::new(),
        Some(_) if !others.is_empty() && main.iter().all(|it| it.member.rank.is_some()) => others,
        Some((call, count)) if others.is_empty() && 3 * count >= 2 * main.len() => {
            waiting.into_iter().filter(|it| it.call() != Some(call)).collect()
        }
        _ => others.into_iter().filter(|it| it.is(Activity::Spinning)).collect(),
    }
}

#[cfg(test)]
mod tests;
