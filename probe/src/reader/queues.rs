//! Whether a process's RDMA queues have changed. Every message that it sends or receives passes
//! through them, and a poll of an empty queue leaves them as they were.

use std::{collections::BTreeMap, hash::BuildHasher};

use procfs::process::MMapPath;
use scull_progress::Queues;
use scull_stacks::AddressSpace;
use serde::{Deserialize, Serialize};

use crate::ends::device_name;

/// Larger queues than this, on one device, are not read.
const MOST_BYTES: u64 = 128 << 20;
const BYTES_AT_ONCE: usize = 256 << 10;

/// A hash of the queues on each device, at the last look.
#[derive(Default, Serialize, Deserialize)]
pub struct QueueHistory(BTreeMap<String, u64>);

impl QueueHistory {
    /// The queues that were read whole, both now and at the last call.
    pub fn compare(&mut self, space: &AddressSpace, files: &[String]) -> Vec<Queues> {
        let now = files.iter().filter_map(|file| Some((file.clone(), hash_queues(space, file)?)));
        let earlier = std::mem::replace(&mut self.0, now.collect());
        let compare =
            |(file, before)| Some(Queues { have_changed: *self.0.get(&file)? != before, file });
        earlier.into_iter().filter_map(compare).collect()
    }
}

fn hash_queues(space: &AddressSpace, file: &str) -> Option<u64> {
    let mappings = space.mappings.iter().filter(|mapping| {
        matches!(&mapping.pathname, MMapPath::Path(path) if device_name(path).as_deref() == Some(file))
    });
    let ranges = mappings.map(|mapping| mapping.address.0..mapping.address.1);
    let total: u64 = ranges.clone().map(|range| range.end - range.start).sum();
    if total > MOST_BYTES {
        return None;
    }
    let (mut hash, mut buffer) = (0, vec![0; BYTES_AT_ONCE.min(total as usize)]);
    for range in ranges {
        for start in range.clone().step_by(BYTES_AT_ONCE) {
            let bytes = &mut buffer[..BYTES_AT_ONCE.min((range.end - start) as usize)];
            space.read_device(start, bytes)?;
            hash = foldhash::quality::FixedState::with_seed(hash).hash_one(&*bytes);
        }
    }
    Some(hash)
}
