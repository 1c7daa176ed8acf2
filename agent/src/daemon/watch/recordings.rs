//! Turns the probes' latest reports of a job into a recording of bounded size.

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use scull_cluster::{Allocation, Run};
use scull_progress::{Look, RecordedNode, Recording, Seen};
use scull_protocol::MOST_BODY_BYTES;
use scull_store::{ActId, Store};
use scull_telemetry::Reports;

use super::looks::{Reported, judge_reported, reported_of, why_unjudged};

/// The most that is kept behind one notice.
const MOST_BYTES_KEPT: usize = 8_000_000;
/// A reply holds the recording as a string, in which each quotation mark takes two bytes.
const MOST_BYTES_SENT: usize = MOST_BODY_BYTES * 3 / 4;
/// What a node's entry takes beside its name and its look.
const ENTRY_BYTES: usize = 80;
const LEFT_OUT: &str = "the report was left out of the recording, to keep that small";

/// Stores what the probes have reported of a job that has just been warned or given notice.
pub fn keep(
    store: &Store,
    (decision, run): (ActId, &Run),
    allocations: &[Allocation],
    reports: &Reports,
) -> Result<()> {
    let Some(job) = allocations.iter().find(|job| job.is_run(run)) else { return Ok(()) };
    let Some(nodes) = reported_of(job, reports)? else { return Ok(()) };
    let recording = recording_of(job, bounded(&nodes, MOST_BYTES_KEPT)?);
    store.put_recording(decision, &serde_json::to_string(&recording)?)
}

/// The latest look at a running job, as the text of a recording that fits in one reply.
pub fn latest_look(job: &Allocation, reports: &Reports) -> Result<String> {
    let nodes = reported_of(job, reports)?.context("its nodes have no probe")?;
    if let Some(why) = why_unjudged(job, &nodes) {
        bail!(why);
    }
    let too_large = "it is too large to send. `scull inspect --pid` can record it on each node";
    ensure!(nodes.len() * ENTRY_BYTES < MOST_BYTES_SENT, too_large);
    let look = bounded(&nodes, MOST_BYTES_SENT)?;
    ensure!(look.iter().all(|node| node.seen != Seen::Nothing(LEFT_OUT.into())), too_large);
    Ok(serde_json::to_string(&recording_of(job, look))?)
}

fn recording_of(job: &Allocation, look: Vec<RecordedNode>) -> Recording {
    let mut recording = Recording::new(format!("Job {}", job.leader().id.whole()));
    recording.looks.push(look);
    recording
}

/// The nodes' looks in about so many bytes. What the state rests on is kept first, then the stacks,
/// and then the observations. Each time the suspects' nodes come before the others.
fn bounded(nodes: &[Reported<'_>], most_bytes: usize) -> Result<Vec<RecordedNode>> {
    let suspects = judge_reported(nodes).suspects;
    let suspects: HashSet<_> = suspects.into_iter().filter_map(|suspect| suspect.node).collect();
    let in_turn = (0..nodes.len()).sorted_by_key(|&place| !suspects.contains(&nodes[place].node));
    let in_turn = in_turn.collect_vec();
    let unseen = |reported: &Reported<'_>| RecordedNode {
        node: reported.node.clone(),
        has_step: reported.has_step,
        seen: Seen::Nothing(reported.look.err().unwrap_or(LEFT_OUT).into()),
    };
    let mut recorded = nodes.iter().map(unseen).collect_vec();
    let entries: usize = nodes.iter().map(|reported| ENTRY_BYTES + reported.node.len()).sum();
    let (mut room, mut sizes) = (most_bytes.saturating_sub(entries), vec![0; nodes.len()]);
    let nothing = Look::empty();
    for version in [without_stacks, without_observation, Look::clone] {
        for &place in &in_turn {
            let Ok(look) = nodes[place].look else { continue };
            let look = version(look.unwrap_or(&nothing));
            let size = serde_json::to_vec(&look)?.len();
            if let Some(left) = (room + sizes[place]).checked_sub(size) {
                (room, sizes[place], recorded[place].seen) = (left, size, Seen::Look(look));
            }
        }
    }
    Ok(recorded)
}

fn without_observation(look: &Look) -> Look {
    Look { observation: None, ..look.clone() }
}

fn without_stacks(look: &Look) -> Look {
    let mut look = without_observation(look);
    for group in &mut look.parts {
        (group.stack, group.others) = Default::default();
    }
    look
}

#[cfg(test)]
mod tests {
    use scull_progress::{Activity, Group, Kind, Member};

    use super::*;

    /// One rank's look, with an observation of 10 kB.
    fn look(rank: u32, kind: Kind) -> Look {
        let group = Group {
            activity: Activity { kind, words: "so".into(), line: None, more: None },
            program: "solve".into(),
            stack: vec!["main (solve.c:9)".into()],
            others: Vec::new(),
            members: vec![Member { rank: Some(rank), pid: Some(100), parent: None }],
        };
        Look { parts: vec![group], observation: Some("A".repeat(10_000)), ..Look::empty() }
    }

    #[test]
    fn a_recording_that_is_too_large_keeps_every_look_and_the_suspects_observation() {
        let kind = |rank| if rank == 7 { Kind::Stopped } else { Kind::Waiting("MPI_Recv".into()) };
        let looks = (0..10).map(|rank| look(rank, kind(rank))).collect_vec();
        let nodes = looks.iter().enumerate().map(|(number, look)| Reported {
            node: format!("n{number}"),
            look: Ok(Some(look)),
            has_step: true,
        });
        let recorded = bounded(&nodes.collect_vec(), 30_000).unwrap();
        assert!(serde_json::to_vec(&recorded).unwrap().len() <= 30_000);
        let has_observation = |node: &&RecordedNode| match &node.seen {
            Seen::Look(look) => look.observation.is_some(),
            other => panic!("{} has {other:?}", node.node),
        };
        let observed = recorded.iter().filter(has_observation).map(|node| &node.node);
        assert_eq!(observed.collect_vec(), ["n0", "n7"]);
    }
}
