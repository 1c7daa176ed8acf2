//! Turns finished jobs into training samples.

use anyhow::Result;

use super::{
    Class, WatchedJob,
    contract::Contract,
    evidence_at,
    matrix::{Matrix, Planes},
};

/// The ticks that one sample of a causal model scores.
const STRIP_TICKS: usize = 32;
/// Each prefix costs any other model a matrix of its own, so it gets this many, evenly spread.
const PREFIXES: usize = 8;

/// One input, and what each of its scores should be.
pub struct Sample {
    /// The input, as serving would build it.
    pub matrix: Matrix,
    /// How the step ended.
    pub class: Class,
    /// For each score, the hours that a wrong answer would cost; 0 where it is never asked for.
    pub stakes: Vec<f32>,
    /// How many of the step's ticks each score stands for.
    pub ticks_per_score: f32,
    /// The step's age in ticks at the first score.
    pub age: usize,
}

/// The samples of all the job's steps. A causal model's cover every prefix.
pub fn of_job(contract: &Contract, watched: &WatchedJob) -> Result<Vec<Sample>> {
    let mut samples = Vec::new();
    for power in &watched.steps {
        let (series, class) = (power.series.unpack()?, watched.class(power));
        let (planes, ticks) = (Planes::new(contract, &series), series.ticks());
        // Missing a failure wastes what it has left to run; stopping any other job denies it all.
        let stake = |tick: usize| match class {
            _ if tick >= ticks || evidence_at(&series, tick + 1).is_err() => 0.0,
            Class::Failed => {
                let [_, freed_s] = watched.used_and_freed_s(power, tick);
                watched.job.resources.hours(watched.unit, freed_s) as f32
            }
            Class::Completed | Class::Cancelled => watched.hours() as f32,
        };
        if contract.causal {
            samples.extend((0..ticks).step_by(STRIP_TICKS).map(|first| {
                let strip = first..first + STRIP_TICKS;
                let stakes = strip.clone().map(stake).collect();
                Sample {
                    matrix: planes.strip(strip),
                    class,
                    stakes,
                    ticks_per_score: 1.0,
                    age: first + 1,
                }
            }));
        } else {
            let prefixes = ticks.min(PREFIXES);
            let ticks_per_score = ticks as f32 / prefixes as f32;
            samples.extend((1..=prefixes).map(|prefix| {
                let age = prefix * ticks / prefixes;
                let stakes = vec![stake(age - 1)];
                Sample { matrix: planes.matrix_at(age), class, stakes, ticks_per_score, age }
            }));
        }
    }
    samples.retain(|sample| sample.stakes.iter().any(|&hours| hours > 0.0));
    Ok(samples)
}

#[cfg(test)]
mod tests {
    use scull_cluster::State;

    use super::*;

    fn stakes(contract: &Contract, state: State) -> Vec<f32> {
        let watched = WatchedJob::example(0, state, &[(200.0, 40)]);
        of_job(contract, &watched).unwrap().into_iter().flat_map(|sample| sample.stakes).collect()
    }

    #[test]
    fn a_causal_model_is_taught_every_judged_tick_at_the_hours_at_stake() {
        let left = (0..64).map(|tick| if (2..40).contains(&tick) { 40 - tick } else { 0 } as f32);
        assert_eq!(stakes(&Contract::causal(), State::Failed), left.collect::<Vec<_>>());
        assert_eq!(stakes(&Contract::causal(), State::Completed)[1..4], [0.0, 40.0, 40.0]);
    }

    #[test]
    fn the_papers_network_is_taught_eight_prefixes_and_the_last_is_the_whole_step() {
        let left = [36.0, 31.0, 26.0, 21.0, 16.0, 11.0, 6.0, 1.0];
        assert_eq!(stakes(&Contract::paper(), State::Failed), left);
    }
}
