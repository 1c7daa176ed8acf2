//! Turns each level's budget into a threshold, with a margin for chance.
//!
//! Hours are heavy-tailed and one user's jobs fail or succeed together, so a plain total says
//! little. Two guards stand in for what the period did not show: users are reweighted at random
//! (a Bayesian bootstrap), and one more spell of one user's stops, of average size, is assumed to be
//! all wrong. A spell is a day, or less in a period of under 40 days.

use std::collections::{BTreeMap, HashSet};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use scull_cluster::{Ending, Level, Thresholds};

use crate::{Exposure, Tally};

const RESAMPLES: usize = 400;
/// The share of resamples in which a budget must hold.
const CONFIDENCE: f64 = 0.95;
/// Fewer rightly stopped jobs than this are an anecdote.
pub const FEWEST_FAILURES: u64 = 10;
const HOUR_S: i64 = 3600;
const DAY_S: i64 = 86_400;

/// The thresholds worth trying. None is below one half: scull never stops a job that is more
/// likely to succeed than to fail.
pub fn candidates() -> impl Iterator<Item = f32> {
    (51..100).map(|percent| percent as f32 / 100.0).chain([0.995, 0.999])
}

/// For each level, the threshold that keeps its budget on these jobs and saves the most hours net
/// of those denied. The jobs must be later than those that the model was fitted on.
/// `exposures_at` gives them as a threshold would meet them.
pub fn tune_levels<E: AsRef<[Exposure]>>(exposures_at: impl Fn(f32) -> E) -> Thresholds {
    let all = exposures_at(1.0);
    let exposures = all.as_ref();
    let good_jobs = exposures.iter().filter(|job| job.ending == Ending::Good).count().max(1);
    let times = || exposures.iter().map(|job| job.time);
    let period_s = times().max().zip(times().min()).map_or(0, |(last, first)| last - first);
    let spell_s = (period_s / 40).clamp(HOUR_S, DAY_S);
    let trials: Vec<Trial> = candidates()
        .map(|threshold| Trial::run(exposures_at(threshold).as_ref(), threshold, spell_s))
        .collect();
    let [cautious, balanced, aggressive] = Level::STOPPING.map(|level| {
        let budget = level.budget();
        let keeps = |trial: &&Trial| {
            let good_stops = trial.tally.good_jobs as f64;
            trial.tally.failed_jobs >= FEWEST_FAILURES
                && good_stops + (good_stops.sqrt() - 1.0).max(0.0)
                    <= budget.good_jobs_stopped * good_jobs as f64
                && trial.worst_denied_per_saved <= budget.denied_per_saved
                && trial.tally.keeps(budget, good_jobs)
        };
        let best = trials.iter().filter(keeps).map(Trial::net).max_by(f64::total_cmp)?;
        // A refitted model's scores shift a little, so stay clear of both ends of a plateau.
        let plateau: Vec<_> =
            trials.iter().filter(keeps).filter(|trial| trial.net() >= 0.98 * best).collect();
        plateau.get(plateau.len() / 2).map(|trial| trial.threshold)
    });
    // A bolder level stops at least what a milder one does, unless that breaks its own budget,
    // which it can't: the budgets are nested.
    let no_higher =
        |own: Option<f32>, milder: Option<f32>| own.map(|own| own.min(milder.unwrap_or(own)));
    let balanced = no_higher(balanced, cautious);
    Thresholds { cautious, balanced, aggressive: no_higher(aggressive, balanced) }
}

struct Trial {
    threshold: f32,
    tally: Tally,
    worst_denied_per_saved: f64,
}

impl Trial {
    fn run(exposures: &[Exposure], threshold: f32, spell_s: i64) -> Trial {
        let by_owner = tally_by_owner(exposures, threshold);
        let tally: Tally = by_owner.iter().copied().sum();
        let spells: HashSet<_> = exposures
            .iter()
            .filter(|job| job.ending != Ending::Other && job.stop(threshold).is_some())
            .map(|job| (job.owner, job.time.div_euclid(spell_s)))
            .collect();
        let wrong_spell = (tally.saved + tally.denied) / spells.len().max(1) as f64;
        let ratios = resample(&by_owner).map(|(saved, denied, mean_weight)| {
            // The users' shares are redrawn, and their total weight is kept.
            let (saved, denied) = (saved / mean_weight, denied / mean_weight);
            if saved > 0.0 { (denied + wrong_spell) / saved } else { f64::INFINITY }
        });
        Trial { threshold, tally, worst_denied_per_saved: quantile(ratios.collect(), CONFIDENCE) }
    }

    fn net(&self) -> f64 {
        self.tally.saved - self.tally.denied
    }
}

/// 90% intervals for the hours saved and denied at one threshold, had the same users been more or
/// less busy.
pub fn intervals(exposures: &[Exposure], threshold: f32) -> ([f64; 2], [f64; 2]) {
    intervals_of(tally_by_owner(exposures, threshold))
}

/// The same from each user's stops, in any order.
pub fn intervals_of(mut by_owner: Vec<Tally>) -> ([f64; 2], [f64; 2]) {
    by_owner.sort_by(|a, b| a.saved.total_cmp(&b.saved).then(a.denied.total_cmp(&b.denied)));
    let (saved, denied): (Vec<_>, Vec<_>) =
        resample(&by_owner).map(|(saved, denied, _)| (saved, denied)).unzip();
    let interval = |hours: Vec<f64>| [quantile(hours.clone(), 0.05), quantile(hours, 0.95)];
    (interval(saved), interval(denied))
}

fn tally_by_owner(exposures: &[Exposure], threshold: f32) -> Vec<Tally> {
    let mut by_owner = BTreeMap::<u32, Tally>::new();
    for job in exposures.iter().filter(|job| job.stop(threshold).is_some()) {
        *by_owner.entry(job.owner).or_default() += job.tally(threshold);
    }
    by_owner.into_values().collect()
}

/// Hours saved, hours denied and the mean weight, with each user weighted by an exponential draw.
fn resample(by_owner: &[Tally]) -> impl Iterator<Item = (f64, f64, f64)> {
    // Seeded, so that the same history always gives the same thresholds.
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    (0..RESAMPLES).map(move |_| {
        let (mut saved, mut denied, mut mean_weight) = (0.0, 0.0, 0.0);
        for tally in by_owner {
            let weight = exponential(&mut rng);
            saved += weight * tally.saved;
            denied += weight * tally.denied;
            mean_weight += weight / by_owner.len() as f64;
        }
        (saved, denied, mean_weight)
    })
}

pub(crate) fn exponential(rng: &mut ChaCha8Rng) -> f64 {
    -(1.0 - rng.random::<f64>()).ln()
}

fn quantile(mut values: Vec<f64>, share: f64) -> f64 {
    values.sort_unstable_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Chance;

    /// One job a day from each group of (owner, ending, hours, score, how many).
    fn tuned(groups: &[(u32, Ending, f64, f32, i64)]) -> [bool; 3] {
        let jobs = groups.iter().flat_map(|&(owner, ending, hours, p_failed, jobs)| {
            let chances = vec![Chance { p_failed, used: 0.0, freed: hours }];
            (0..jobs).map(move |day| Exposure {
                owner,
                time: day * DAY_S,
                ending,
                hours,
                chances: chances.clone(),
            })
        });
        let jobs: Vec<_> = jobs.collect();
        let thresholds = tune_levels(|_| &jobs);
        Level::STOPPING.map(|level| thresholds.of(level).is_some())
    }

    const QUIET: (u32, Ending, f64, f32, i64) = (0, Ending::Good, 1.0, 0.1, 3000);

    #[test]
    fn a_level_acts_only_where_its_own_budget_holds() {
        let failing = (1, Ending::Failed, 10.0, 0.9, 100);
        let with_good = |hours, jobs| tuned(&[QUIET, failing, (1, Ending::Good, hours, 0.9, jobs)]);
        assert_eq!(with_good(10.0, 1), [true, true, true]);
        assert_eq!(with_good(300.0, 1), [false, true, true]);
        assert_eq!(with_good(0.01, 100), [false, false, true]);
        assert_eq!(with_good(1100.0, 1), [false, false, false]);
    }

    #[test]
    fn one_users_failures_do_not_pay_for_stopping_anothers_good_work() {
        let with_good_of = |owner| {
            tuned(&[
                QUIET,
                (1, Ending::Failed, 10.0, 0.9, 100),
                (owner, Ending::Good, 100.0, 0.9, 3),
            ])
        };
        assert_eq!((with_good_of(1), with_good_of(2)), ([false, true, true], [false; 3]));
    }

    #[test]
    fn a_few_lucky_stops_set_no_threshold() {
        assert_eq!(tuned(&[QUIET, (1, Ending::Failed, 1e6, 0.99, 9)]), [false; 3]);
    }
}
