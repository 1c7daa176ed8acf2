//! What the spared jobs say about the stopped ones.
//!
//! The estimate weights each spared job by the inverse of its chance, and is unbiased. Its textbook
//! interval fails, because a few jobs hold most hours and the spared ones usually miss them. But
//! every stopped job's size and time limit are known, and only the share of that which it would have
//! used is not. So the interval comes from dealing the spared jobs' shares to the stopped ones.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use scull_cluster::Budget;
use serde::Serialize;

use crate::{Tally, tuning::exponential};

/// With fewer spared jobs that have ended, nothing is estimated.
pub const FEWEST_SPARED: usize = 10;
const DEALS: usize = 400;

/// A job that was stopped, or would have been.
#[derive(Debug, Clone, Copy)]
pub struct Trial<'a> {
    /// Its owner.
    pub user: &'a str,
    /// Its chance of being spared.
    pub chance: f64,
    /// The most that it could have saved, lost and denied; infinite with no time limit.
    pub most: [f64; 3],
    /// What stopping it would have come to, if it was spared and has ended. `None` if it was stopped.
    pub outcome: Option<Tally>,
}

/// The hours of the stopped jobs.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub struct Estimate {
    /// Unbiased, and so now and then more than the jobs could have used.
    pub hours: f64,
    /// The low end of the 95% interval.
    pub low: f64,
    /// Its high end; `None` if a stopped job had no time limit.
    pub high: Option<f64>,
}

/// Saved, lost and denied; `None` if too few spared jobs have ended.
pub fn estimate(trials: &[Trial<'_>]) -> Option<[Estimate; 3]> {
    let spared = trials.iter().filter(|trial| trial.outcome.is_some()).count();
    (spared >= FEWEST_SPARED).then(|| [0, 1, 2].map(|figure| estimate_one(trials, figure)))
}

fn estimate_one(trials: &[Trial<'_>], figure: usize) -> Estimate {
    let (mut hours, mut shares, mut stopped) =
        (0.0, vec![(0.0, 1.0), (1.0, 1.0)], BTreeMap::<_, f64>::new());
    for trial in trials {
        let most = trial.most[figure];
        let Some(tally) = trial.outcome else {
            *stopped.entry(trial.user).or_default() += most;
            continue;
        };
        let own = [tally.saved, tally.lost, tally.denied][figure];
        hours += own * (1.0 - trial.chance) / trial.chance;
        if most.is_normal() {
            shares.push(((own / most).min(1.0), 1.0));
        }
    }
    shares.sort_by(|a, b| a.0.total_cmp(&b.0));
    let is_bounded = stopped.values().all(|most| most.is_finite());
    stopped.retain(|_, most| most.is_finite());

    // One owner's jobs may all be the same work, so they are dealt the same share. The two extremes
    // are always in the pack, for what the spared jobs happened not to show.
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let mut deal = |_| {
        let mut total_weight = 0.0;
        for (_, up_to) in &mut shares {
            total_weight += exponential(&mut rng);
            *up_to = total_weight;
        }
        let mut draw = || {
            let point = rng.random::<f64>() * total_weight;
            shares[shares.partition_point(|&(_, up_to)| up_to < point).min(shares.len() - 1)].0
        };
        stopped.values().fold(0.0, |total, most| total + most * draw())
    };
    let mut totals: Vec<f64> = (0..DEALS).map(&mut deal).collect();
    totals.sort_by(f64::total_cmp);
    let (low, high) = (totals[DEALS / 40], totals[DEALS - 1 - DEALS / 40]);
    Estimate { hours, low: low.min(hours), high: is_bounded.then_some(high.max(hours)) }
}

/// Whether the spared jobs show, beyond chance, that these stops overrun a budget. `good_jobs` ran
/// in the same period.
pub fn is_over_budget(trials: &[Trial<'_>], budget: Budget, good_jobs: u64) -> bool {
    let mut by_user = BTreeMap::<_, Vec<_>>::new();
    for (trial, tally) in trials.iter().filter_map(|trial| Some((trial, trial.outcome?))) {
        by_user.entry(trial.user).or_default().push((tally, 1.0 / trial.chance));
    }
    let spared = || by_user.values().flatten();
    let count = spared().count();
    // As if one more spared job, of average size, had been rightly chosen.
    let benefit_of_doubt =
        spared().map(|(tally, weight)| weight * (tally.saved + tally.denied)).sum::<f64>()
            / count as f64;
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let is_over = |_: &usize| {
        let (mut saved, mut denied, mut good_stops) =
            (benefit_of_doubt * exponential(&mut rng), 0.0, 0.0);
        for jobs in by_user.values() {
            let of_user = exponential(&mut rng);
            for (tally, weight) in jobs {
                let weight = weight * exponential(&mut rng);
                saved += of_user * weight * tally.saved;
                denied += of_user * weight * tally.denied;
                good_stops += weight * tally.good_jobs as f64;
            }
        }
        denied > budget.denied_per_saved * saved
            || good_stops > budget.good_jobs_stopped * good_jobs as f64
    };
    let wrong = spared().filter(|(tally, _)| tally.good_jobs > 0).count();
    count >= FEWEST_SPARED && wrong >= 3 && (0..DEALS).filter(is_over).count() >= DEALS - DEALS / 40
}

#[cfg(test)]
mod tests {
    use scull_cluster::Level;

    use super::*;

    const USERS: [&str; 5] = ["a", "b", "c", "d", "e"];

    fn spared(right: usize, wrong: usize) -> Vec<Trial<'static>> {
        let outcome = |n| match n < right {
            true => Tally { saved: 4.0, failed_jobs: 1, ..Tally::default() },
            false => Tally { lost: 1.0, denied: 5.0, good_jobs: 1, ..Tally::default() },
        };
        (0..right + wrong)
            .map(|n| Trial {
                user: USERS[n % 5],
                chance: 0.1,
                most: [9.0, 1.0, 10.0],
                outcome: Some(outcome(n)),
            })
            .collect()
    }

    #[test]
    fn each_spared_job_stands_for_nine_stopped_ones_once_there_are_ten() {
        assert_eq!(estimate(&spared(8, 1)), None);
        let mut trials = spared(8, 2);
        trials.extend(spared(90, 0).into_iter().map(|trial| Trial { outcome: None, ..trial }));
        let [saved, lost, denied] = estimate(&trials).unwrap();
        assert_eq!(
            [saved, lost, denied].map(|estimate| estimate.hours.round()),
            [288.0, 18.0, 90.0]
        );
        assert!(
            saved.low < 288.0 && (Some(300.0)..=Some(810.0)).contains(&saved.high),
            "{saved:?}"
        );

        trials[99].most[0] = f64::INFINITY;
        assert_eq!(estimate(&trials).unwrap()[0].high, None);
    }

    #[test]
    fn a_level_is_over_its_budget_only_beyond_chance() {
        let is_over = |right, wrong, good_jobs| {
            is_over_budget(&spared(right, wrong), Level::Balanced.budget(), good_jobs)
        };
        assert_eq!(
            [is_over(1, 11, 1_000_000), is_over(8, 4, 1_000_000), is_over(0, 9, 1_000_000)],
            [true, false, false]
        );
        assert!(is_over(100, 10, 2000));
    }
}
