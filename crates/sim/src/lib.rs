//! A seeded, simulated cluster history with power. It stands in for the real failed series that
//! nobody has published. docs/dev/simulator.md says what it is shaped on.

mod dice;
mod family;
mod fate;
mod hardware;
mod job;
mod load;
pub mod logs;
mod recording;
mod sensor;
mod user;

use clap::ValueEnum;
pub use dice::Dice;
pub use job::SimulatedJob;
use scull_cluster::Timestamp;
use user::User;

/// 2025-01-01T00:00:00Z.
const FIRST_SUBMIT: Timestamp = 1_735_689_600;
const MEAN_SUBMIT_GAP_S: f32 = 240.0;
const JOBS_PER_USER: usize = 50;
const FEWEST_USERS: usize = 20;
/// The seconds between readings.
pub const TICK_S: i64 = 60;

/// Which workload families and hardware a history has. The two share none.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Families {
    /// Those that the shipped model was trained on.
    Training,
    /// Those that it never saw.
    Unseen,
}

/// The jobs of one history, in order of submission. The same arguments give the same jobs.
pub fn simulate(families: Families, jobs: usize, seed: u64) -> impl Iterator<Item = SimulatedJob> {
    let mut dice = Dice::new(seed);
    let mut users: Vec<_> = (0..(jobs / JOBS_PER_USER).max(FEWEST_USERS))
        .map(|number| User::draw(number, families, &mut dice))
        .collect();
    let mut submit = FIRST_SUBMIT;
    (1..=jobs).map(move |id| {
        submit += dice.wait(MEAN_SUBMIT_GAP_S) as i64;
        // A few users submit much of the work.
        let user = (dice.between(0.0, 1.0).powf(1.5) * users.len() as f32) as usize;
        let request = users[user].next_request(&mut dice);
        job::run(id, submit, &request, &mut dice)
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use scull_cluster::{Ending, State};

    use super::*;

    fn history(families: Families, seed: u64) -> Vec<SimulatedJob> {
        simulate(families, 1500, seed).collect()
    }

    #[test]
    fn a_seed_fixes_the_history() {
        assert!(history(Families::Training, 1) == history(Families::Training, 1));
        assert!(history(Families::Training, 1) != history(Families::Training, 2));
    }

    #[test]
    fn the_unseen_history_shares_no_family_or_hardware_with_training() {
        let [training, unseen] = [Families::Training, Families::Unseen].map(|families| {
            let jobs = history(families, 1).into_iter();
            jobs.flat_map(|run| [run.job.name, run.job.partition]).collect::<HashSet<_>>()
        });
        assert!(training.is_disjoint(&unseen));
    }

    #[test]
    fn a_hang_ends_as_slurm_would_end_it() {
        let hangs = ["hung rank", "full stall", "busy-wait deadlock"];
        let endings: HashSet<_> = (history(Families::Training, 1).iter())
            .filter(|run| hangs.contains(&run.label.cause.as_str()))
            .map(|run| (run.job.state, run.label.ending == Ending::Stalled))
            .collect();
        assert_eq!(endings, [(State::Timeout, true), (State::Cancelled, true)].into());
    }

    #[test]
    fn power_covers_each_step_and_no_job_outlasts_its_limit() {
        for SimulatedJob { job, steps, .. } in history(Families::Unseen, 1) {
            assert!(Some(job.elapsed_s) <= job.time_limit_s, "{job:?}");
            for (power, step) in steps.iter().zip(&job.steps) {
                let series = power.series.unpack().unwrap();
                assert_eq!((power.start, power.time_of(series.ticks())), (step.start, step.end));
                assert_eq!(series.nodes().len(), step.nodes as usize);
            }
        }
    }
}
