//! Seeded histories in which the test decides which jobs fail.

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use scull_cluster::{Accounting, Inventory, Job, Resources, State, Thresholds};
use scull_engine::Moment;
use scull_history_model::{Replay, Settings, Site, replay};

pub static NO_NODES: Inventory = Inventory::new();

/// Jobs of 20 users, one every `gap_s`. Those with the cause fail, and 2% of the others.
pub fn history(jobs: usize, gap_s: i64, has_cause: impl Fn(&Job) -> bool) -> Vec<Job> {
    let mut rng = ChaCha8Rng::seed_from_u64(7);
    let invent = |number: usize| {
        let nodes = *[1, 1, 1, 2, 2, 4, 4, 8, 16, 64].choose(&mut rng).unwrap();
        let limit_s = 3600 * [1, 1, 2, 2, 4, 4, 4, 8, 8, 12].choose(&mut rng).unwrap();
        let submit = 1_700_000_000 + number as i64 * gap_s;
        let (start, elapsed_s) =
            (submit + rng.random_range(0..600), rng.random_range(limit_s / 5..limit_s));
        let mut job = Job {
            id: number.to_string().into(),
            user: format!("user{}", rng.random_range(0..20)).into(),
            name: format!("code{}", rng.random_range(0..8)).into(),
            account: format!("project{}", rng.random_range(0..10)).into(),
            submit,
            start: Some(start),
            end: start + elapsed_s,
            elapsed_s,
            time_limit_s: Some(limit_s),
            resources: Resources { nodes, cpus: 32 * nodes, ..Resources::default() },
            ..Job::default()
        };
        if rng.random_bool(0.02) || has_cause(&job) {
            job.state = State::Failed;
        }
        job
    };
    (0..jobs).map(invent).collect()
}

pub fn settings() -> Settings {
    Settings::new(Accounting::default(), 60)
}

pub fn site(jobs: &[Job]) -> Site<'_> {
    Site { jobs, inventory: &NO_NODES }
}

pub fn replayed(jobs: &[Job]) -> Replay {
    replay(site(jobs), Moment::Launch, &settings(), Thresholds::default()).unwrap()
}
