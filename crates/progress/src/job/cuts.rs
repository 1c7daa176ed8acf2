//! Finds the node at fault when connections among a job's nodes go unanswered.

use std::collections::HashSet;

use itertools::Itertools;

use super::NodeLook;
use crate::{Cut, Suspect};

/// The two ends of a connection: each one's node, and whether its link is up.
type Ends<'a> = [(&'a str, bool); 2];

/// The connections among the job's nodes that go unanswered; and those whose data has not arrived,
/// though the other end has read all that it got. One that leads out of the job is left out, since a
/// wait on such a peer is open anyway.
fn faults<'a>(nodes: &[NodeLook<'a>]) -> [Vec<Ends<'a>>; 2] {
    let looks = || nodes.iter().filter_map(|one| Some((one.node, one.look.ok()?)));
    if looks().all(|(_, look)| look.cuts.is_empty() && look.undelivered.is_empty()) {
        return Default::default();
    }
    let addresses = looks().flat_map(|(node, look)| {
        look.addresses.iter().map(move |address| (address.host, (node, address.is_up)))
    });
    let by_host = addresses.unique().into_group_map();
    // Every node may have the same address on a bridge for its containers.
    let end = |host: u64| by_host.get(&host)?.iter().copied().exactly_one().ok();
    let ends = |cut: &Cut| Some([end(cut.hosts[0])?, end(cut.hosts[1])?]);
    let unread: HashSet<_> = looks()
        .flat_map(|(node, look)| look.unread.iter().map(move |&link| (node, link)))
        .collect();
    let undelivered = looks().flat_map(|(_, look)| &look.undelivered);
    let on_their_way = undelivered
        .filter_map(|cut| ends(cut).filter(|[_, far]| !unread.contains(&(far.0, cut.link))));
    let (down, slow): (Vec<_>, Vec<_>) =
        on_their_way.partition(|ends| ends.iter().any(|(_, is_up)| !is_up));
    [looks().flat_map(|(_, look)| &look.cuts).filter_map(ends).chain(down).collect(), slow]
}

/// Why the job's waits could end by themselves, if its data is on its way.
pub(super) fn doubt(nodes: &[NodeLook<'_>]) -> Option<String> {
    let [_, slow] = faults(nodes);
    let [(near, _), _] = slow.first()?;
    Some(format!("on {near}, data that it has sent to another of its nodes has yet to arrive"))
}

/// A sentence on the job's cut links, and the nodes to suspect.
pub(super) fn describe(nodes: &[NodeLook<'_>]) -> Option<(String, Vec<Suspect>)> {
    let [cuts, _] = faults(nodes);
    let first = cuts.first()?.map(|(node, _)| node);
    let down = cuts.iter().flatten().find(|(_, is_up)| !is_up).map(|&(node, _)| node);
    let is_in_all = |node: &&str| cuts.iter().all(|ends| ends.iter().any(|end| end.0 == *node));
    let (reason, suspects) = match (down, first.into_iter().filter(is_in_all).exactly_one()) {
        (Some(node), _) => (format!("the network link of {node} is down"), vec![node]),
        (None, Ok(node)) => {
            (format!("the other nodes can't reach {node} over the network"), vec![node])
        }
        (None, Err(_)) => {
            let [near, far] = first;
            (format!("the network between {near} and {far} delivers nothing"), first.into())
        }
    };
    let suspect = |node: &str| Suspect {
        node: Some(node.into()),
        rank: None,
        pid: None,
        reason: reason.clone(),
    };
    Some((
        format!("{}.", crate::answer::capital(&reason)),
        suspects.into_iter().map(suspect).collect(),
    ))
}
