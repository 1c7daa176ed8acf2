//! Picks the known faults out of live lines, each once in a while for a node.

use std::collections::HashSet;

use scull_cluster::Timestamp;
use scull_logs::{NodeFault, Severity, known_fault};

const REPEATS_AFTER_S: i64 = 600;
/// Anyone can write or provoke the others, so they mustn't fill the disk.
const MOST_LESSER: usize = 1000;

#[derive(Default)]
pub struct Faults {
    began: Timestamp,
    /// Since then, by node, fault and whether it was vouched for.
    seen: HashSet<(String, String, bool)>,
    /// How many of them were not vouched for, and how many others were no failures.
    lesser: [usize; 2],
}

impl Faults {
    /// `may_count` is the site's choice.
    pub fn read(
        &mut self,
        at: Timestamp,
        node: &str,
        message: &str,
        vouched: bool,
        may_count: bool,
    ) -> Option<NodeFault> {
        let (severity, fault) = known_fault(message)?;
        if at - self.began >= REPEATS_AFTER_S {
            *self = Faults { began: at, ..Faults::default() };
        }
        let (is_failure, lesser) =
            (vouched && severity == Severity::Failure, &mut self.lesser[usize::from(vouched)]);
        let has_room = is_failure || *lesser < MOST_LESSER;
        let is_new = has_room && self.seen.insert((node.to_owned(), fault.clone(), vouched));
        *lesser += usize::from(is_new && !is_failure);
        is_new.then(|| NodeFault {
            at,
            node: node.to_owned(),
            fault,
            vouched,
            counts: is_failure && may_count,
        })
    }
}
