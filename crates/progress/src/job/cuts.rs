//! Finds the node at fault when connections among a job's nodes go unanswered.

use itertools::Itertools;

use super::NodeLook;
use crate::Suspect;

/// A sentence on the job's cut links, and the nodes to suspect. A cut that leads out of the job is
/// left out, since a wait on such a peer is open anyway.
pub(super) fn describe(nodes: &[NodeLook<'_>]) -> Option<(String, Vec<Suspect>)> {
    let looks = || nodes.iter().filter_map(|one| Some((one.node, one.look.ok()?)));
    looks().find(|(_, look)| !look.cuts.is_empty())?;
    let addresses = looks().flat_map(|(node, look)| {
        look.addresses.iter().map(move |address| (address.host, (node, address.is_up)))
    });
    let by_host = addresses.unique().into_group_map();
    // Every node may have the same address on a bridge for its containers.
    let end = |host: u64| by_host.get(&host)?.iter().copied().exactly_one().ok();
    let cuts = looks().flat_map(|(_, look)| &look.cuts);
    let cuts = cuts.filter_map(|cut| Some([end(cut.hosts[0])?, end(cut.hosts[1])?])).collect_vec();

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
