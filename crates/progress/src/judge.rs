//! The judge of one node: from an observation to what the job's work there is waiting for.

mod gpus;
mod groups;
mod network;
mod output;
mod process;
mod running;
mod thread;
pub(crate) mod thresholds;
mod wait;
mod work;

use std::collections::BTreeSet;

use itertools::Itertools;

pub(crate) use self::output::REPEATING;
pub use self::{
    output::wrote_file,
    process::{computes, works},
    thread::{Sampling, needs_memory, sampling},
};
use self::{process::Judged, thresholds::*, work::Family};
use crate::{Closer, GpuState, Kind, Look, Observation, Process, RankTime, World, known::Role};

/// The version of the method. The agent stops no job on the word of a probe that has another.
pub const METHOD: u32 = 3;

/// What one node's observation of a job shows, and the process that shows work if one does.
pub fn judge_node(observation: &Observation) -> (Look, Option<u32>) {
    let (look, worker) = judge_work(observation);
    let (repeats, ranks) = (output::repeats(observation), RankTime::summary(&observation.ranks));
    (Look { repeats, ranks, ..look }, worker)
}

fn judge_work(observation: &Observation) -> (Look, Option<u32>) {
    if let Some(index) = gpus::working(observation) {
        return (Look::working(format!("GPU {index} is in use")), None);
    }
    let family = Family::new(observation.processes.iter().map(|one| Judged::of(one, observation)));
    let work_ids = family.work();
    let work = work_ids.iter().map(|pid| &family.by_pid[pid]).collect_vec();
    let working = work.iter().filter_map(|judged| Some((judged, judged.work?)));
    if let Some((judged, sign)) = working.min_by_key(|(judged, _)| !judged.is_heavy) {
        let look = Look::working(format!("{} {sign}", judged.process.title()));
        let may_be_retry = output::may_all_only_retry(judged.process, observation);
        return (Look { may_be_retry, ..look }, Some(judged.process.pid));
    }

    let gpus = gpus::own(observation);
    if let Some(index) = gpus::in_long_kernel(&gpus, &work) {
        return (Look::working(format!("GPU {index} runs a long kernel")), None);
    }
    let waits = || work.iter().flat_map(|judged| &judged.waits).map(|(_, wait)| wait);
    let look = Look {
        method: METHOD,
        doubt: doubt(observation, &work, &gpus).or_else(|| unseen_bystander(observation, &family)),
        network_doubt: network::doubt(&observation.network, &work),
        cuts: network::cuts(observation, &work),
        undelivered: network::undelivered(&work),
        unread: network::unread(&work),
        addresses: observation.network.addresses.clone(),
        quiet_s: observation.quiet_s,
        parts: groups::groups(&family, &work_ids, observation),
        worlds: worlds(observation, &family, &work),
        links: network::links(&work),
        waits_on_links: waits().any(|wait| wait.on_other_host),
        job: observation.job,
        neighbours: waits().flat_map(|wait| &wait.on_jobs).copied().sorted().dedup().collect(),
        gpus,
        ..Look::default()
    };
    (look, None)
}

/// The processes that are most likely to show work, and so are looked at first.
pub fn by_likelihood_of_work(processes: &[Process], last_worker: Option<u32>) -> Vec<u32> {
    let parent_of = |pid: &u32| {
        let place = processes.binary_search_by_key(pid, |process| process.pid).ok()?;
        Some(processes[place].parent)
    };
    // Light work counts only once it is known that the script waits for it.
    let lineage: BTreeSet<_> = std::iter::successors(last_worker, parent_of).take(256).collect();
    let order = |process: &&Process| {
        let cpu_ms = process.used.map_or(0, |used| (1000.0 * used.cpu_s) as i64);
        (
            Some(process.pid) != last_worker,
            !lineage.contains(&process.pid),
            process.state != 'R',
            -cpu_ms,
        )
    };
    let wanted = processes.iter().filter(|process| {
        !Role::Launcher.has_program(&process.command)
            || Role::HostsStore.has_program(&process.command)
    });
    wanted.sorted_by_key(order).map(|process| process.pid).collect()
}

/// Why the work could be advancing unseen.
fn doubt(seen: &Observation, work: &[&Judged<'_>], gpus: &[(u32, GpuState)]) -> Option<String> {
    if seen.seconds.is_none() {
        return Some("it has not been watched for long enough".into());
    }
    if let Some(stray) = seen.stray.as_ref().filter(|stray| stray.cores > STRAY_CORES) {
        let title = format!("process {} ({})", stray.pid, stray.command);
        return Some(format!("its owner's {title} is busy outside Slurm's tracking"));
    }
    if let Some(why) = gpus::doubt(seen, gpus, work) {
        return Some(why.into());
    }
    work.iter().find_map(|judged| {
        // Without its rank, a process could pass for one that has gone.
        let is_unnamed = judged.process.launch.is_none()
            && !judged.process.is(Role::Wrapper)
            && judged.waits.iter().all(|(_, wait)| wait.kind < Kind::Open);
        let why = judged.doubt.as_deref().or(is_unnamed.then_some("can't be read"))?;
        Some(format!("{} {why}", judged.process.title()))
    })
}

/// Until a process has been looked at twice, nothing shows that it is no watchdog.
fn unseen_bystander(seen: &Observation, family: &Family<'_>) -> Option<String> {
    family.by_pid.values().find_map(|Judged { process, doubt, .. }| {
        let is_unseen = match &process.closer {
            Closer::NotTaken | Closer::Failed => true,
            Closer::Seen(inside) => inside.seconds.is_none(),
            Closer::Ended | Closer::Refused => false,
        };
        let has_lasted = Some(process.age_s) > seen.seconds;
        let why =
            doubt.as_ref().filter(|_| is_unseen && has_lasted && !process.is(Role::Monitor))?;
        Some(format!("{} {why}", process.title()))
    })
}

fn worlds(observation: &Observation, family: &Family<'_>, work: &[&Judged<'_>]) -> Vec<World> {
    // A launcher that doesn't go through srun may start ranks where Slurm doesn't see them.
    let launchers = observation.processes.iter().filter(|one| one.is(Role::Launcher)).collect_vec();
    let is_by_srun =
        launchers.is_empty() || launchers.iter().any(|one| one.is(Role::ReachesOtherNodes));
    let is_tracked = observation.sees_other_nodes && is_by_srun;
    let ranks = work.iter().filter_map(|judged| family.rank(judged.process));
    let worlds = ranks.map(|rank| World {
        size: rank.size,
        is_tracked: rank.are_all_here || is_tracked && rank.are_all_launched,
    });
    worlds.sorted().dedup().collect()
}
