//! Tells a job's first row in an import from a row that repeats it.

use std::{
    collections::{BTreeSet, HashMap, hash_map::Entry},
    hash::BuildHasher,
};

use scull_cluster::{Job, RunEnd};

/// The jobs read so far, by a hash of their id and start.
#[derive(Default)]
pub struct SeenJobs {
    first: HashMap<u64, RunEnd>,
    /// All the jobs of each id and start that several jobs have.
    shared: HashMap<u64, BTreeSet<RunEnd>>,
}

impl SeenJobs {
    /// Notes a row, and says whether it is the first of its job.
    pub fn note(&mut self, job: &Job) -> bool {
        let (key, own) = (self.key(job), RunEnd::of(job));
        let first = match self.first.entry(key) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(own);
                return true;
            }
        };
        // Of two rows that agree, the greater is the one that names a node.
        if first.agrees_with(own) && !self.shared.contains_key(&key) {
            *first = own.max(*first);
            return false;
        }
        let all = self.shared.entry(key).or_insert_with(|| BTreeSet::from([*first]));
        let on_any_node = RunEnd { first_node: 0, ..own }..=RunEnd { first_node: u32::MAX, ..own };
        let same = all.range(on_any_node).copied().find(|other| other.agrees_with(own));
        let same = same.and_then(|same| all.take(&same));
        all.insert(same.map_or(own, |same| same.max(own)));
        same.is_none()
    }

    /// Whether another job has been seen with this one's id and start.
    pub fn shares_id_and_start(&self, job: &Job) -> bool {
        self.shared.contains_key(&self.key(job))
    }

    fn key(&self, job: &Job) -> u64 {
        self.first.hasher().hash_one((&job.id, job.start.unwrap_or(-job.end)))
    }
}
