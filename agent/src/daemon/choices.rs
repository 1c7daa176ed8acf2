//! What the plugin has reported, until a listing shows that the job is the reporter's own. Only
//! then is it stored, so that nobody can fill the store, and asking costs slurmctld nothing.

use std::collections::{HashMap, HashSet};

use scull_cluster::Allocation;
use scull_engine::{Choice, ChoiceKey, Choices, hold::Submitted};

/// More jobs and steps than one user starts in two ticks.
const MOST_FOR_A_USER: usize = 20_000;
/// Longer than any level or signal.
const LONGEST_TEXT: usize = 64;

/// By user, each with whether a listing has already lacked it.
#[derive(Default)]
pub struct Unverified(HashMap<u32, HashMap<ChoiceKey, (Choice, bool)>>);

impl Unverified {
    pub fn add(&mut self, key: ChoiceKey, choice: Choice) {
        let own = self.0.entry(key.uid).or_default();
        let clip = |text: String| text.chars().take(LONGEST_TEXT).collect();
        let (level, checkpoint) = (choice.level.map(clip), choice.checkpoint.map(clip));
        if own.len() < MOST_FOR_A_USER {
            own.insert(key, (Choice { level, checkpoint, ..choice }, false));
        }
    }

    pub fn all(&self) -> Choices {
        self.0.values().flatten().map(|(key, (choice, _))| (*key, choice.clone())).collect()
    }

    /// Those that are about a job or step of this listing, and from its owner.
    pub fn listed_in(&self, allocations: &[Allocation]) -> Choices {
        let mut listed = Choices::new();
        for (whole, job) in
            allocations.iter().flat_map(|all| all.components.iter().map(move |it| (all, it)))
        {
            let Some(own) = self.0.get(&job.uid) else { continue };
            for step in whole.steps.iter().map(|step| Some(step.number)).chain([None]) {
                let key = ChoiceKey { job: job.raw_id, step, uid: job.uid };
                listed.extend(own.get(&key).map(|(choice, _)| (key, choice.clone())));
            }
        }
        listed
    }

    /// Forgets those that are `stored` now, and those that a second listing has lacked: the first
    /// may have been made before their job began.
    pub fn forget(&mut self, stored: &Choices) {
        self.0.retain(|_, own| {
            own.retain(|key, (choice, lacked)| {
                stored.get(key) != Some(choice) && !std::mem::replace(lacked, true)
            });
            !own.is_empty()
        });
    }
}

/// By user, those that the plugin has reported since they were last stored.
#[derive(Default)]
pub struct Submissions(HashMap<u32, HashSet<Submitted>>);

impl Submissions {
    /// More differ than one user makes in a tick. Past that, their jobs' levels are unknown.
    const MOST_FOR_A_USER: usize = 2000;

    pub fn add(&mut self, it: Submitted) {
        let own = self.0.entry(it.uid).or_default();
        if own.len() < Self::MOST_FOR_A_USER {
            own.insert(it);
        }
    }

    pub fn take(&mut self) -> Vec<Submitted> {
        self.0.drain().flat_map(|(_, own)| own).collect()
    }
}

#[cfg(test)]
mod tests {
    use scull_cluster::{ActiveJob, RawJobId};

    use super::*;

    #[test]
    fn only_an_owners_word_on_a_job_or_step_that_runs_is_stored_and_the_rest_is_dropped() {
        let job =
            ActiveJob { id: "7".into(), raw_id: RawJobId(7), uid: 1000, ..ActiveJob::default() };
        let key = |(job, step, uid)| ChoiceKey { job: RawJobId(job), step, uid };
        let mut unverified = Unverified::default();
        for reported in [(7, None, 1000), (7, None, 1001), (8, None, 1000), (7, Some(99), 1000)] {
            unverified.add(key(reported), Choice::default());
        }
        let listed = unverified.listed_in(&Allocation::group(vec![job], Vec::new()));
        assert_eq!(Vec::from_iter(listed.keys()), [&key((7, None, 1000))]);
        let left = [(); 2].map(|()| {
            unverified.forget(&listed);
            unverified.all().len()
        });
        assert_eq!(left, [3, 0]);

        (0..30_000).for_each(|job| unverified.add(key((job, None, 1001)), Choice::default()));
        assert_eq!(unverified.all().len(), MOST_FOR_A_USER);
    }
}
