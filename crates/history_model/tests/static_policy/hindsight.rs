//! Nothing that ends at or after a moment of decision can change a feature.

use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use scull_cluster::{Hardware, Inventory, Job, Node, Resources, State, Step, Timestamp};
use scull_engine::Moment;
use scull_history_model::{Feature, sweep_features};

const STATES: [State; 5] =
    [State::Completed, State::Failed, State::Timeout, State::Cancelled, State::NodeFail];

/// Few users, names and nodes, and times close enough to tie, so that jobs are often related.
fn job() -> impl Strategy<Value = Job> {
    let steps = prop::collection::vec((0..6i64, 0..6i64, 0..2usize), 0..4);
    (0..3u32, 0..3u32, 0..30i64, 0..4i64, 0..12i64, 0..5usize, steps).prop_map(
        |(user, kind, submit, wait, ran, state, steps)| {
            let (start, node_list) = (submit + wait, format!("n[1-{}]", kind + 1));
            let step = |(number, (after, ran_for, state)): (usize, (i64, i64, usize))| Step {
                number: number as u32,
                name: format!("program{kind}").into(),
                start: start + after.min(ran),
                end: start + (after + ran_for).min(ran),
                nodes: kind + 1,
                node_list: node_list.as_str().into(),
                state: STATES[state],
                ..Step::default()
            };
            Job {
                id: format!("{user}_{submit}").into(),
                user: user.to_string().into(),
                name: format!("script{kind}").into(),
                account: kind.to_string().into(),
                submit,
                start: Some(start),
                end: start + ran,
                elapsed_s: ran,
                time_limit_s: Some(20),
                resources: Resources { nodes: kind + 1, cpus: 8, ..Resources::default() },
                state: STATES[state],
                steps: steps.into_iter().enumerate().map(step).collect(),
                node_list: node_list.into(),
                ..Job::default()
            }
        },
    )
}

/// The same history up to `now`, with another future.
fn rewrite_future(jobs: &[Job], now: Timestamp) -> Vec<Job> {
    let other = |state| if state == State::Failed { State::Completed } else { State::Failed };
    let mut jobs = jobs.to_vec();
    for job in jobs.iter_mut().filter(|job| job.end >= now) {
        (job.state, job.end, job.elapsed_s) = (other(job.state), job.end + 9, job.elapsed_s + 9);
        job.usage.energy_joules = Some(1e6);
        // A step's successor starts in the second in which it ends, and knows how it went.
        for step in job.steps.iter_mut().filter(|step| step.end > now || step.start >= now) {
            (step.state, step.end) = (other(step.state), step.end + 5);
        }
    }
    jobs
}

fn features_until(jobs: &[Job], moment: Moment, now: Timestamp) -> Vec<(usize, Vec<u32>)> {
    let node = |n: u32| Node {
        concern: Vec::new(),
        group: Some(format!("switch{}", n % 2)),
        hardware: Some(Hardware { cpus: n, ..Hardware::default() }),
    };
    let inventory: Inventory = (1..4).map(|n| (format!("n{n}"), node(n))).collect();
    let mut rows = Vec::new();
    sweep_features(jobs, &inventory, moment, |time, job, values| {
        rows.extend(
            (time <= now).then(|| (job, values.iter().map(|(_, value)| value.to_bits()).collect())),
        );
    });
    rows
}

proptest! {
    #![proptest_config(Config { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn no_feature_changes_with_what_ends_later(jobs in prop::collection::vec(job(), 1..25), now in 0..45i64) {
        for moment in Moment::STATIC {
            prop_assert_eq!(features_until(&jobs, moment, now), features_until(&rewrite_future(&jobs, now), moment, now));
        }
    }
}

#[test]
fn what_ended_earlier_does_change_the_features() {
    let job = |start| Job { submit: start, start: Some(start), end: start + 1, ..Job::default() };
    let jobs = [job(0), job(10)];
    assert_ne!(
        features_until(&jobs, Moment::Launch, 10),
        features_until(&rewrite_future(&jobs, 0), Moment::Launch, 10)
    );
}

#[test]
fn a_nodes_health_is_what_was_known_when_the_job_started() {
    let concern = vec![(5, Some(0.0)), (20, Some(2.0)), (35, None)];
    let inventory = Inventory::from([("n1".to_owned(), Node { concern, ..Node::default() })]);
    let job = |start| Job {
        submit: start,
        start: Some(start),
        end: start + 9,
        node_list: "n1".into(),
        ..Job::default()
    };
    let mut seen = Vec::new();
    sweep_features(&[0, 15, 30, 45].map(job), &inventory, Moment::Launch, |_, _, values| {
        let health = values.iter().find(|(feature, _)| **feature == Feature::NodeHealth);
        seen.push(health.unwrap().1.to_string());
    });
    assert_eq!(seen, ["NaN", "0", "2", "NaN"]);
}
