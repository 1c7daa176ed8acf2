//! A look at some of this machine's processes, with no Slurm and no agent.

use std::{
    collections::BTreeSet,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use itertools::Itertools;
use scull_progress::{RecordedNode, Recording, Seen, is_launcher};

use crate::{
    gpu::{GpuUse, Gpus},
    job_watch::{Machine, Scene},
    network::NetworkMeter,
    node::PATIENCE,
    process_table::{Entry, ProcessId, ProcessTable},
    rank_times::RankMeter,
    reader::{Readers, launch_of},
    timeout::Timeouts,
    watches::Watches,
};

/// The period is cut into so many, since it takes several looks to tell a cycle from a slow advance.
const LOOKS: u32 = 6;
const MOST_LOOKS: u32 = 1000;
/// The period is short, so sleeping ranks are glanced at more often than the probe does.
const RANK_ROUNDS: Duration = Duration::from_millis(20);
/// A look that takes longer than this is given up on.
const LONGEST_LOOK: Duration = Duration::from_secs(40);

/// Observes these processes and their descendants for a period. It ends at the first sign of work,
/// unless it is told to look `every` so often, or there are ranks whose waits it measures.
pub fn inspect(pids: &[u32], period: Duration, every: Option<Duration>) -> Result<Recording> {
    let looks = every.map_or(LOOKS, |every| period.div_duration_f32(every).round() as u32);
    ensure!(
        (1..=MOST_LOOKS).contains(&looks),
        "--every must fit into --for from 1 to {MOST_LOOKS} times"
    );
    crate::forbid_core_dumps()?;
    let (mut timeouts, mut table) = (Timeouts::new(PATIENCE), ProcessTable::default());
    table.scan(&mut timeouts)?;
    // A rank that has died is no mistake of the caller's, while others are left.
    let named = pids.iter().filter_map(|&pid| table.by_pid.get(&(pid as i32))).collect_vec();
    ensure!(!named.is_empty(), "there is no process {}", pids.iter().join(" or "));
    let tasks = with_peers(&named, &table);

    let mut recording = Recording::new(match pids {
        [pid] => format!("Process {pid}"),
        _ => "This set of processes".to_owned(),
    });
    let (mut watches, gpus, mut known) = (Watches::default(), Gpus::start(), tasks.clone());
    let (mut network, ranks) = (NetworkMeter::default(), RankMeter::start(RANK_ROUNDS));
    let (began, interval) = (Instant::now(), period / looks);
    for look in 0..=looks {
        if look > 0 {
            let due = (began + interval * look).saturating_duration_since(Instant::now());
            thread::sleep(due.max(interval / 4));
            table.scan(&mut timeouts)?;
        }
        let is_member = |process: &&Entry| {
            let mut lineage = table
                .lineage(process.id.pid)
                .take_while(|above| above.id.pid as u32 != std::process::id());
            lineage.any(|above| known.contains(&above.id))
        };
        let members = table.by_pid.values().filter(is_member).cloned().collect_vec();
        known.extend(members.iter().map(|member| member.id));
        let in_use = gpus.read(&mut timeouts, Vec::new()).all;
        let may_be_own = |gpu: &&GpuUse| {
            let is_own = |pid: &u32| members.iter().any(|member| member.id.pid as u32 == *pid);
            let is_server = |pid: &u32| {
                table.by_pid.get(&(*pid as i32)).is_none_or(|user| user.command.contains("mps"))
            };
            gpu.pids.is_empty() || gpu.pids.iter().any(|pid| is_own(pid) || is_server(pid))
        };
        let scene = Scene {
            machine: Arc::new(Machine::new(
                table.clone(),
                None,
                (network.read(&mut timeouts), network.files_with_queues()),
                ranks.clone(),
            )),
            gpus: (!in_use.is_empty()).then(|| in_use.iter().filter(may_be_own).cloned().collect()),
            tasks: tasks.clone(),
            stray: None,
            members,
        };
        let scenes = (!scene.members.is_empty()).then_some(((), scene)).into_iter().collect();
        let found = watches.look(scenes, LONGEST_LOOK, |look, seen, _| {
            (
                look.work.is_some() && every.is_none() && look.ranks.is_empty(),
                Seen::Observation(seen),
            )
        });
        let ended = || (true, Seen::Nothing("it has ended".into()));
        let (is_last, seen) = found.into_iter().next().map_or_else(ended, |(_, found)| found);
        recording.looks.push(vec![RecordedNode { node: String::new(), has_step: false, seen }]);
        if is_last {
            break;
        }
    }
    Ok(recording)
}

/// A rank can't be judged without the others, so it brings its launcher, or else its siblings.
fn with_peers(named: &[&Entry], table: &ProcessTable) -> BTreeSet<ProcessId> {
    let (mut readers, mut ranks) = (Readers::default(), std::collections::HashMap::new());
    let mut rank_of = |process: &Entry| {
        *ranks.entry(process.id).or_insert_with(|| launch_of(process, &mut readers)?.0.rank)
    };
    let mut all: BTreeSet<_> = named.iter().map(|process| process.id).collect();
    for &entry in named {
        let Some(rank) = rank_of(entry) else { continue };
        let first =
            table.lineage(entry.id.pid).take_while(|above| rank_of(above) == Some(rank)).last();
        let parent = first.unwrap_or(entry).parent;
        let siblings = table.by_pid.values().filter(|other| other.parent == parent);
        let peers = siblings.filter_map(|other| Some((other.id, rank_of(other)?)));
        let peers = peers
            .filter(|(_, own)| own.size == rank.size && own.number != rank.number)
            .collect_vec();
        // One shell may have started several runs.
        if peers.iter().map(|(_, own)| own.number).all_unique() {
            all.extend(peers.iter().map(|(id, _)| id));
        }
        all.extend(
            table
                .by_pid
                .get(&parent)
                .filter(|parent| is_launcher(&parent.command))
                .map(|launcher| launcher.id),
        );
    }
    all
}
