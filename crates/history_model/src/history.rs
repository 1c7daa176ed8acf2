//! What the endings seen so far say about users, their kinds of job, and nodes.

use std::hash::{DefaultHasher, Hash, Hasher};

use scull_cluster::{Job, Map, Resources, Text};
use scull_engine::Moment;
use serde::{Deserialize, Serialize};

use super::{
    recent::Recent,
    subject::Subject,
    track::{Class, Finish, Shares, Track},
};

/// Each name and array is a track, and a large site never stops making them. These take 71 MB.
const MOST_TRACKS: usize = 450_000;

/// Which earlier runs count as related to the one that is judged.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kin {
    /// The user's jobs.
    User,
    /// The user's jobs with the same node count and time limit.
    Shape,
    /// The user's jobs with the same node count.
    Size,
    /// The user's jobs with the same name, which unless they set one is the script's.
    Name,
    /// Anyone's jobs with the same name.
    SharedName,
    /// Anyone's jobs in the same account.
    Account,
    /// Tasks of the same array.
    Array,
    /// The user's steps.
    UserSteps,
    /// The user's steps with the same name, which unless they set one is the program's.
    StepName,
}

impl Kin {
    pub(crate) const OF_JOBS: [Kin; 7] =
        [Kin::User, Kin::Shape, Kin::Size, Kin::Name, Kin::SharedName, Kin::Account, Kin::Array];
    pub(crate) const OF_STEPS: [Kin; 2] = [Kin::UserSteps, Kin::StepName];

    /// `None` where the subject has no such relatives, or doesn't say enough to find them.
    fn key(self, subject: &Subject<'_>, step_name: &str) -> Option<u64> {
        let mut hasher = DefaultHasher::new();
        (self, (!matches!(self, Kin::SharedName | Kin::Account)).then_some(subject.user))
            .hash(&mut hasher);
        let named = |name| Some(name).filter(|name: &&str| !name.is_empty());
        match self {
            Kin::User | Kin::UserSteps => {}
            Kin::Shape | Kin::Size => {
                // Standard Workload Format counts only CPUs.
                let Resources { nodes, cpus, .. } = subject.resources;
                let size = if nodes > 0 { (nodes, 0) } else { (0, cpus) };
                (size, subject.time_limit_s.filter(|_| self == Kin::Shape)).hash(&mut hasher);
            }
            Kin::Name | Kin::SharedName => named(subject.name)?.hash(&mut hasher),
            Kin::Account => named(subject.account)?.hash(&mut hasher),
            Kin::Array => subject.id?.array()?.hash(&mut hasher),
            Kin::StepName => named(step_name)?.hash(&mut hasher),
        }
        Some(hasher.finish())
    }
}

/// The memory from which features are read, live and in replay. It is told of jobs in the order
/// in which they end.
#[derive(Debug, Clone, Default)]
pub struct History {
    tracks: Map<u64, Track>,
    /// For each user, of jobs and of steps.
    shares: Map<Text, [Shares; 2]>,
    recent: Map<Text, Recent>,
    /// For each node, its jobs' recent failure rate and their run of failures.
    node_failures: Map<String, (f32, f32)>,
    empty: Track,
}

/// What a history holds on one subject.
pub(crate) struct Relatives<'a> {
    tracks: [Option<&'a Track>; 9],
    pub shares: Option<&'a [Shares; 2]>,
    pub recent: Option<&'a Recent>,
    /// The highest of each among its nodes.
    pub worst_node_failures: Option<(f32, f32)>,
}

impl History {
    /// Takes in a finished job. Its steps come with it, as they do from the live sacct.
    pub fn observe(&mut self, job: &Job) {
        // A job that never ran says nothing of its owner's code.
        if job.start.is_none() {
            return;
        }
        if self.tracks.len() >= MOST_TRACKS {
            self.forget_half();
        }
        let subject = Subject::recall(job, Moment::Launch, None);
        let finish = |class, end, ran_s: i64| {
            let share_of_limit =
                job.time_limit_s.map_or(f32::NAN, |limit| ran_s as f32 / limit as f32);
            Finish { class, submit: job.submit, end, ran_s: ran_s as f32, share_of_limit }
        };
        let [job_shares, step_shares] = self.shares.entry(job.user.clone()).or_default();
        let class = Class::of_job(job);
        job_shares.push(class);
        self.recent.entry(job.user.clone()).or_default().push(job);
        for key in Kin::OF_JOBS.into_iter().filter_map(|kin| kin.key(&subject, "")) {
            self.tracks.entry(key).or_default().push(finish(class, job.end, job.elapsed_s));
        }
        for step in &job.steps {
            let class = Class::of_step(step.state);
            step_shares.push(class);
            for key in Kin::OF_STEPS.into_iter().filter_map(|kin| kin.key(&subject, &step.name)) {
                let finish = finish(class, step.end, step.end - step.start);
                self.tracks.entry(key).or_default().push(finish);
            }
        }
        let failed = f32::from(matches!(class, Class::Failed | Class::NodeFail));
        for node in subject.nodes {
            let (rate, run) = self.node_failures.entry(node).or_default();
            *run = failed * (*run + 1.0).min(100.0);
            *rate += 0.2 * (failed - *rate);
        }
    }

    /// The half that has longest had no ending.
    fn forget_half(&mut self) {
        let mut ages: Vec<_> = self.tracks.iter().map(|(&key, it)| (it.last_end(), key)).collect();
        let middle = ages.len() / 2;
        let newest_forgotten = *ages.select_nth_unstable(middle).1;
        self.tracks.retain(|&key, track| (track.last_end(), key) > newest_forgotten);
        // Or the marks that removals leave would make the table double.
        self.tracks.shrink_to_fit();
    }

    pub(crate) fn relatives(&self, subject: &Subject<'_>) -> Relatives<'_> {
        let step_name = subject.step.as_ref().map_or("", |step| step.name);
        let track =
            |kin: Kin| Some(self.tracks.get(&kin.key(subject, step_name)?).unwrap_or(&self.empty));
        let rate = |node| self.node_failures.get(node).copied().unwrap_or_default();
        let rates = subject.nodes.iter().map(rate);
        let mut tracks = [None; Kin::OF_JOBS.len() + Kin::OF_STEPS.len()];
        for kin in Kin::OF_JOBS.into_iter().chain(Kin::OF_STEPS) {
            tracks[kin as usize] = track(kin);
        }
        Relatives {
            tracks,
            shares: self.shares.get(subject.user),
            recent: self.recent.get(subject.user),
            worst_node_failures: rates.reduce(|a, b| (a.0.max(b.0), a.1.max(b.1))),
        }
    }
}

impl Relatives<'_> {
    pub fn track(&self, kin: Kin) -> Option<&Track> {
        self.tracks[kin as usize]
    }

    /// How long the job may be expected to run if it fails, going by its closest failed relatives.
    pub fn failure_span_s(&self) -> Option<f32> {
        let longest = |kin| self.track(kin)?.longest_failure_s();
        [Kin::Array, Kin::Shape, Kin::Name, Kin::User].into_iter().find_map(longest)
    }
}

#[cfg(test)]
mod tests {
    use super::{super::track::Measure, *};

    #[test]
    fn a_flood_of_new_names_forgets_the_oldest_and_not_one_that_recurs() {
        let job =
            |name: &str, end| Job { name: name.into(), start: Some(0), end, ..Job::default() };
        let mut history = History::default();
        // Each name makes two tracks.
        for end in 0..MOST_TRACKS as i64 * 3 / 4 {
            let name = if end % 10_000 == 0 { "nightly".to_owned() } else { format!("run{end}") };
            history.observe(&job(&name, end));
        }
        let endings = ["nightly", "run1", "run337499"].map(|name| {
            let job = job(name, 0);
            let relatives = history.relatives(&Subject::recall(&job, Moment::Launch, None));
            relatives.track(Kin::Name).unwrap().measure(Measure::Count, 0, 0)
        });
        assert_eq!(endings, [34.0, 0.0, 1.0]);
        assert!(history.tracks.len() <= MOST_TRACKS + 2);
    }
}
