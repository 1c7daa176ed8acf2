//! What a job's connections and its RDMA devices say of its progress.

use itertools::Itertools;

use super::{process::Judged, thresholds::*};
use crate::{Blocker, Connection, Cut, Inside, Network, Observation, Process, known::Role};

/// No more cuts than this are reported for one job on one node.
const MOST_CUTS: usize = 16;
const MOST_UNDELIVERED: usize = 128;

/// The TCP segments since the look before, less those of connections that only carry heartbeats.
/// The rank that hosts PyTorch's store has such a connection to every other rank.
pub(super) fn segments_beyond_heartbeats(inside: &Inside) -> u64 {
    let heartbeat = HEARTBEAT_OF_A_CONNECTION_PER_S * inside.seconds.unwrap_or(0.0).max(1.0);
    let light = inside.flows.iter().filter(|flow| flow.segments as f32 <= heartbeat);
    let light = light.map(|flow| flow.segments.saturating_mul(flow.connections.into()));
    light.fold(inside.segments, u64::saturating_sub)
}

/// Whether data is on its way over a link that is slow, or loses some of it.
pub(super) fn is_delivering(inside: &Inside) -> bool {
    let mut resending = inside.connections.iter().filter_map(|connection| connection.resending);
    inside.is_sending || resending.any(|resending| resending.tries < TRIES_OF_A_CUT)
}

pub(super) fn has_fabric(inside: &Inside) -> bool {
    inside.devices.iter().any(|device| Role::Fabric.has_device(device))
}

/// Why a process may be exchanging messages over RDMA unseen. Where its own queues on a device have
/// been read, those decide. For any other device that it has opened, all of the packets count.
pub(super) fn fabric_doubt(inside: &Inside, network: &Network) -> Option<&'static str> {
    let opened = inside.devices.iter().filter(|file| Role::Fabric.has_device(file));
    let mut unproven =
        opened.filter(|file| inside.queues.iter().all(|queues| queues.file != **file));
    unproven.find_map(|file| {
        let device = network.fabric.iter().find(|device| device.files.contains(file));
        match device.and_then(|device| device.packets_per_s) {
            None => Some("uses an RDMA device whose packets can't be counted"),
            Some(packets) => (packets > BACKGROUND_PACKETS_PER_S)
                .then_some("uses an RDMA device that is busy, perhaps with its messages"),
        }
    })
}

/// Why the work here may be exchanging messages with other nodes unseen.
pub(super) fn doubt(network: &Network, work: &[&Judged<'_>]) -> Option<String> {
    let mut insides = work.iter().filter_map(|judged| judged.process.inside());
    let by_fabric = insides.find_map(|inside| fabric_doubt(inside, network));
    let is_udp_busy = network.datagrams_per_s > BACKGROUND_PACKETS_PER_S;
    let by_udp = || is_udp_busy.then(|| "UDP is busy, perhaps with its messages".into());
    by_fabric.map(|why| format!("it {why}")).or_else(by_udp)
}

fn peers<'a>(work: &[&Judged<'a>]) -> impl Iterator<Item = &'a Inside> + Clone {
    let is_peer = |process: &&Process| !process.is(Role::Launcher) || process.is(Role::HostsStore);
    work.iter().map(|judged| judged.process).filter(is_peer).filter_map(Process::inside)
}

/// The kernel gives up on a connection after some minutes. Its cut still explains the wait then.
pub(super) fn cuts(seen: &Observation, work: &[&Judged<'_>]) -> Vec<Cut> {
    let connections = || peers(work).flat_map(|inside| &inside.connections);
    let cut_of = |connection: &Connection| {
        let resending =
            connection.resending.filter(|resending| resending.tries >= TRIES_OF_A_CUT)?;
        Some(Cut { link: connection.peer.link?, hosts: resending.hosts })
    };
    let is_given_up = |cut: &Cut| connections().all(|other| other.peer.link != Some(cut.link));
    let given_up = seen.earlier_cuts.iter().copied().filter(is_given_up);
    let all = connections().filter_map(cut_of).chain(given_up);
    all.unique_by(|cut| cut.hosts).take(MOST_CUTS).collect()
}

/// Both ends of a connection list the same ones first, if there are too many to list.
pub(super) fn undelivered(work: &[&Judged<'_>]) -> Vec<Cut> {
    let all = peers(work).flat_map(|inside| &inside.undelivered).copied();
    all.k_smallest_by_key(MOST_UNDELIVERED, |cut| cut.link).collect()
}

pub(super) fn unread(work: &[&Judged<'_>]) -> Vec<u64> {
    peers(work)
        .flat_map(|inside| &inside.unread)
        .copied()
        .k_smallest(4 * MOST_UNDELIVERED)
        .collect()
}

/// A connection between two of the job's nodes is counted on both, so that the sums cancel out.
pub(super) fn links(work: &[&Judged<'_>]) -> u64 {
    let insides = peers(work);
    let connections = insides.clone().flat_map(|inside| &inside.connections);
    let of_peers = connections.filter(|one| one.port >= FIRST_USER_PORT).map(|one| &one.peer);
    let rests =
        insides.flat_map(|inside| &inside.threads).filter_map(|thread| thread.rest.as_ref());
    let awaited = rests.flat_map(|rest| match &rest.on {
        Blocker::Files(ends) => &ends[..],
        _ => &[],
    });
    let links = of_peers.chain(awaited.map(|end| &end.holders)).filter_map(|peer| peer.link);
    links.unique().fold(0, |sum, link| sum ^ link)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{FabricDevice, Flow, Queues};

    #[test]
    fn only_a_device_that_was_opened_and_whose_queues_were_not_read_is_a_doubt() {
        let device = |(file, packets_per_s): (&str, _)| FabricDevice {
            files: vec![file.into()],
            packets_per_s,
        };
        let devices = [
            ("infiniband/uverbs0", Some(9000.0)),
            ("infiniband/uverbs1", None),
            ("cxi0", Some(20.0)),
        ];
        let network = Network { fabric: devices.map(device).into(), ..Network::default() };
        let doubt = |file: &str, has_queues: bool| {
            let queues = has_queues.then(|| Queues { file: file.into(), have_changed: false });
            let (devices, queues) = (vec![file.into()], queues.into_iter().collect());
            fabric_doubt(&Inside { devices, queues, ..Inside::default() }, &network)
        };
        assert!(doubt("infiniband/uverbs0", false).is_some_and(|why| why.contains("is busy")));
        assert!(
            doubt("infiniband/uverbs1", false).is_some_and(|why| why.contains("can't be counted"))
        );
        assert_eq!([doubt("infiniband/uverbs0", true), doubt("cxi0", false)], [None; 2]);
    }

    #[test]
    fn a_thousand_connections_that_poll_each_second_are_no_traffic_and_one_busy_one_is() {
        let flows =
            vec![Flow { connections: 1000, segments: 120 }, Flow { connections: 1, segments: 900 }];
        let inside = Inside { seconds: Some(60.0), segments: 120_900, flows, ..Inside::default() };
        assert_eq!(segments_beyond_heartbeats(&inside), 900);
    }
}
