//! A job's one state, over all of its processes on all of its nodes, and who is at fault.

mod cuts;

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::{
    Answer, Balance, GpuState, Group, Kind, Look, METHOD, Member, NamedGpu, State,
    answer::MOST_SUSPECTS,
    judge::{REPEATING, thresholds::LAUNCH_TIMEOUT_S},
    known::Role,
};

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

/// One process of the work, or one rank that has none.
#[derive(Clone, Copy)]
pub(crate) struct Part<'a> {
    pub node: &'a str,
    pub member: Member,
    pub group: &'a Group,
}

impl Part<'_> {
    pub fn kind(&self) -> &Kind {
        &self.group.activity.kind
    }

    pub fn is(&self, kind: Kind) -> bool {
        *self.kind() == kind
    }

    fn call(&self) -> Option<&str> {
        match self.kind() {
            Kind::Waiting(call) => Some(call),
            Kind::Joining => Some(""),
            _ => None,
        }
    }
}

/// What the looks at a job's nodes add up to.
pub fn judge(nodes: &[NodeLook<'_>]) -> Answer {
    let looks = || nodes.iter().filter_map(|one| Some((one.node, one.look.ok()?)));
    let repeats = looks().any(|(_, look)| look.repeats);
    let mut working = looks().filter(|(_, look)| !(repeats && look.may_be_retry));
    if let Some(sign) = working.find_map(|(node, look)| Some(on(node, look.work.as_ref()?))) {
        let balance =
            Balance::of(&looks().map(|(node, look)| (node, &look.ranks[..])).collect_vec());
        return Answer { balance, ..Answer::without_processes(State::Progressing, sign) };
    }
    let groups = looks().flat_map(|(node, look)| look.parts.iter().map(move |group| (node, group)));
    let mut all = groups
        .flat_map(|(node, group)| {
            group.members.iter().map(move |&member| Part { node, member, group })
        })
        .collect_vec();
    let quiet_s = looks().map(|(_, look)| look.quiet_s).filter(|&quiet_s| quiet_s > 0.0);
    let quiet_s = quiet_s.reduce(f32::min).unwrap_or(0.0);
    let blocked = those(&all, Kind::Blocked);
    if !blocked.is_empty() {
        return Answer { quiet_s, ..Answer::of(State::Blocked, &all, &blocked) };
    }
    if let Some((sentence, suspects)) = cuts::describe(nodes) {
        let waits = Answer::of(State::Blocked, &all, &[]);
        return Answer {
            quiet_s,
            suspects,
            detail: format!("{sentence} {}", waits.detail),
            ..waits
        };
    }
    if let Some(why) = nodes
        .iter()
        .find_map(doubt_of)
        .or_else(|| network_doubt(nodes, &all))
        .or_else(|| cuts::doubt(nodes))
    {
        return Answer::without_processes(State::Unknown, why);
    }
    if let Some((node, _)) = looks().find(|(_, look)| look.work.is_some()) {
        let detail = format!("Its processes on {node} are {REPEATING}.");
        return Answer { quiet_s, detail, repeats, ..Answer::of(State::Idle, &all, &[]) };
    }
    let gone = Group::of_gone_ranks();
    if let Err(why) = add_missing_ranks(&mut all, nodes, &gone, quiet_s) {
        return Answer::without_processes(State::Unknown, why);
    }

    let repeats = all.iter().any(|part| part.group.activity.words == REPEATING);
    let mut answer = Answer { quiet_s, repeats, ..judge_waits(&all) };
    if let Some(peer) = outside_peer(nodes).filter(|_| answer.state == State::Stuck) {
        answer.state = State::Idle;
        answer.detail += &format!(" It is connected to {peer}, which could end that wait.");
    }
    let gpus = looks().flat_map(|(node, look)| {
        look.gpus.iter().map(move |&(index, state)| NamedGpu {
            node,
            name: index.to_string(),
            state,
        })
    });
    let gpus = gpus.collect_vec();
    let gpus_spin = gpus.iter().any(|gpu| gpu.state == GpuState::Spinning);
    if gpus_spin && answer.state == State::Stuck { answer.with_gpus(&gpus) } else { answer }
}

/// What the work is connected to, that no one node could tell to be outside the job.
fn outside_peer(nodes: &[NodeLook<'_>]) -> Option<&'static str> {
    let looks = || nodes.iter().filter_map(|node| node.look.ok());
    let own: BTreeSet<_> = looks().filter_map(|look| look.job).collect();
    if looks().flat_map(|look| &look.neighbours).any(|job| !own.contains(job)) {
        return Some("another job on the same node");
    }
    let is_unmatched = looks().fold(0, |sum, look| sum ^ look.links) != 0;
    (is_unmatched && looks().any(|look| look.waits_on_links)).then_some("a program on another host")
}

fn on(node: &str, words: &str) -> String {
    if node.is_empty() { words.to_owned() } else { format!("on {node}, {words}") }
}

fn those<'a>(all: &[Part<'a>], kind: Kind) -> Vec<Part<'a>> {
    all.iter().copied().filter(|part| *part.kind() == kind).collect()
}

/// A message is counted where it leaves and where it arrives, so traffic on one node alone is no
/// exchange among the job's ranks.
fn network_doubt(nodes: &[NodeLook<'_>], all: &[Part<'_>]) -> Option<String> {
    let may_exchange =
        |part: &Part<'_>| part.call().is_some() || part.is(Kind::Spinning) || part.is(Kind::OnGpu);
    let doubts =
        nodes.iter().filter_map(|one| Some((one.node, one.look.ok()?.network_doubt.as_ref()?)));
    let ((node, why), _) = { doubts }.next_tuple()?;
    all.iter().any(may_exchange).then(|| on(node, why))
}

fn doubt_of(node: &NodeLook<'_>) -> Option<String> {
    let why = match node.look {
        Err(why) => why,
        Ok(look) if look.method != METHOD => "the probe is of another release than the agent",
        Ok(look) => look.doubt.as_ref()?,
    };
    Some(on(node.node, why))
}

/// Adds the ranks that were never seen, where others wait for them. The job itself says how many
/// ranks it has, so only as many are added as could be named.
fn add_missing_ranks<'a>(
    all: &mut Vec<Part<'a>>,
    nodes: &[NodeLook<'a>],
    group: &'a Group,
    quiet_s: f32,
) -> Result<(), &'static str> {
    let ranks_of = |parts: &mut dyn Iterator<Item = &Part<'_>>| -> BTreeSet<_> {
        parts.filter_map(|part| part.member.rank).collect()
    };
    let live = ranks_of(&mut all.iter().filter(|part| !part.is(Kind::Gone)));
    let is_awaited = all.iter().any(|part| part.call().is_some());
    // An earlier run's ranks are gone too, and nobody waits for them.
    all.retain(|part| {
        !part.is(Kind::Gone)
            || is_awaited && part.member.rank.is_some_and(|rank| !live.contains(&rank))
    });
    let seen = ranks_of(&mut all.iter());
    let worlds = nodes.iter().filter_map(|node| node.look.ok()).flat_map(|look| &look.worlds);
    let worlds = worlds.copied().collect::<BTreeSet<_>>();
    let is_open = all.iter().any(|part| part.is(Kind::Open));
    // Ranks that are out of sight may be working, whatever those in sight are doing.
    if worlds
        .iter()
        .any(|world| !world.is_tracked && seen.range(..world.size).count() < world.size as usize)
    {
        return if is_open && !is_awaited {
            Ok(())
        } else {
            Err("some of its ranks are out of sight")
        };
    }
    let size = worlds.iter().map(|world| world.size).max().filter(|_| is_awaited).unwrap_or(0);
    let missing =
        (0..size).filter(|rank| !seen.contains(rank)).take(MOST_SUSPECTS + 1).collect_vec();
    let is_starting = all.iter().any(|part| {
        part.is(Kind::Joining) || part.call().is_some_and(|call| Role::Starts.has_function(call))
    });
    if !missing.is_empty() && is_starting && quiet_s < LAUNCH_TIMEOUT_S {
        return Err("Slurm may still be starting its ranks");
    }
    if missing.len() > MOST_SUSPECTS {
        return Err("too many of its ranks were never seen");
    }
    let has_no_rank = |node: &&NodeLook<'_>| {
        let mut members =
            node.look.iter().flat_map(|look| &look.parts).flat_map(|part| &part.members);
        node.has_step && members.all(|member| member.rank.is_none())
    };
    let node = nodes.iter().filter(has_no_rank).exactly_one().map_or("", |only| only.node);
    let member = |rank| Member { rank: Some(rank), pid: None, parent: None };
    all.extend(missing.into_iter().map(|rank| Part { node, member: member(rank), group }));
    Ok(())
}

/// Nothing shows work, and nothing is unseen.
fn judge_waits(all: &[Part<'_>]) -> Answer {
    let (open, stopped) = (those(all, Kind::Open), those(all, Kind::Stopped));
    if stopped.iter().any(|part| !is_awaited(part, all)) {
        let why = "it, or a part that nothing waits for, is stopped as by Ctrl-Z";
        return Answer::without_processes(State::Unknown, why);
    }
    let explains_a_hang = |part: &Part<'_>| *part.kind() > Kind::Follows;
    if !open.is_empty() || !all.iter().any(explains_a_hang) {
        let holds_up_ranks = all.iter().any(|part| part.call().is_some());
        let suspects = if holds_up_ranks { &open[..] } else { &[] };
        return Answer { holds_up_ranks, ..Answer::of(State::Idle, all, suspects) };
    }
    let suspects = if stopped.is_empty() { odd_ones(all) } else { stopped };
    Answer::of(State::Stuck, all, &suspects)
}

/// Whether a peer of a stopped process is left to wait for it. If none is, a person has stopped it.
fn is_awaited(stopped: &Part<'_>, all: &[Part<'_>]) -> bool {
    let is_peer = |other: &Part<'_>| {
        // A pool's workers have their manager as parent. What a shell has started is unrelated.
        let is_family = stopped.member.parent.is_some()
            && other.node == stopped.node
            && [other.member.pid, other.member.parent].contains(&stopped.member.parent);
        let are_ranks = stopped.member.rank.is_some() && other.member.rank.is_some();
        are_ranks
            || other.group.program == stopped.group.program && (is_family || other.call().is_some())
    };
    all.iter().any(|other| !other.is(Kind::Stopped) && !other.is(Kind::Gone) && is_peer(other))
}

/// Those that the others wait for, or that wait in another call than most do.
fn odd_ones<'a>(all: &[Part<'a>]) -> Vec<Part<'a>> {
    let spinning = those(all, Kind::Spinning);
    let has_ranks = all.iter().any(|part| part.member.rank.is_some());
    let is_main = |part: &&Part<'_>| match has_ranks {
        true => part.member.rank.is_some(),
        false => !part.is(Kind::Follows),
    };
    let main = all.iter().filter(is_main).copied().collect_vec();
    let (waiting, others): (Vec<Part<'a>>, Vec<_>) =
        main.iter().partition(|part| part.call().is_some());
    let counts = waiting.iter().filter_map(Part::call).counts();
    let Some((commonest, count)) = counts.into_iter().max_by_key(|&(_, count)| count) else {
        return if spinning.len() < main.len() || main.len() == 1 { spinning } else { Vec::new() };
    };
    if !others.is_empty() {
        return others;
    }
    let is_odd = |part: &Part<'_>| match 3 * count >= 2 * main.len() {
        true => part.call() != Some(commonest),
        // A rank that has finished has left the others behind, as after an exception.
        false => part.call().is_some_and(|call| Role::Finishes.has_function(call)),
    };
    waiting.iter().copied().filter(is_odd).collect()
}

#[cfg(test)]
mod tests;
