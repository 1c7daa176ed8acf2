//! What stopping a job that made no progress saved. It would have run on until its limit, until
//! its owner noticed, or until it recovered, and the site's hangs that were left alone show which.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::{sparing::Estimate, tuning::exponential};

const DRAWS: usize = 1000;

/// How a hang that was left alone came to an end. Of two that lasted as long, the first in this
/// order counts first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum HangEnd {
    /// Its owner cancelled the job, or it failed.
    Ended,
    /// Work followed, so a stop would have saved nothing.
    Recovered,
    /// It would have lasted longer, had the job not reached its limit.
    TimeLimit,
}

/// A hang that scull stopped.
#[derive(Debug, Clone, Copy)]
pub struct StoppedHang {
    /// How long it had lasted.
    pub lasted_s: i64,
    /// How long the job had left. `None` if it had no limit.
    pub left_s: Option<i64>,
    /// What the job used in each second.
    pub hours_per_s: f64,
}

/// The hours saved, given how long each hang that was left alone lasted and how it ended.
/// `None` if none of those lasted as long as a stopped one.
///
/// The figure is the Kaplan-Meier mean, cut off at each job's limit. For the range the hangs are
/// weighted at random, and joined by one that ends at once and one that never does: that is what
/// a few of them can't rule out.
pub fn hours_saved(stopped: &[StoppedHang], left_alone: &[(i64, HangEnd)]) -> Option<Estimate> {
    let mut known = left_alone.to_vec();
    known.sort_unstable();
    let longest_s = known.last()?.0;
    stopped.iter().find(|it| it.lasted_s <= longest_s)?;
    let saved = |stop: &StoppedHang, lasts_s: i64, end| {
        let left_s = stop.left_s.unwrap_or(longest_s - stop.lasted_s);
        let seconds =
            if end == HangEnd::Recovered { 0 } else { (lasts_s - stop.lasted_s).min(left_s) };
        seconds.max(0) as f64 * stop.hours_per_s
    };
    let later = |stop: &StoppedHang| known.partition_point(|it| it.0 < stop.lasted_s);

    let even = survival(&known, |_| 1.0);
    let mean = |stop: &StoppedHang| {
        let (from, never) = (later(stop), saved(stop, i64::MAX, HangEnd::TimeLimit));
        let endings = (from..known.len())
            .map(|at| (even[at] - even[at + 1]) * saved(stop, known[at].0, known[at].1));
        // Where every hang left alone was over sooner, nothing is known, and nothing is claimed.
        let is_known = from < known.len();
        if is_known { (endings.sum::<f64>() + even[known.len()] * never) / even[from] } else { 0.0 }
    };
    let hours: f64 = stopped.iter().map(mean).sum();

    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let mut draw = |_| {
        let weights: Vec<_> = known.iter().map(|_| exponential(&mut rng)).collect();
        let (curve, extremes) =
            (survival(&known, |at| weights[at]), [(); 2].map(|()| exponential(&mut rng)));
        let of_stop = |stop: &StoppedHang| {
            let (from, never) = (later(stop), saved(stop, i64::MAX, HangEnd::TimeLimit));
            let point =
                rng.random::<f64>() * ((known.len() - from) as f64 + extremes[0] + extremes[1]);
            let level = rng.random::<f64>() * curve[from];
            match known.get(curve[1..].partition_point(|&it| it > level)) {
                _ if point < extremes[0] => 0.0,
                Some(&(lasts_s, end)) if point >= extremes[0] + extremes[1] => {
                    saved(stop, lasts_s, end)
                }
                _ => never,
            }
        };
        stopped.iter().map(of_stop).sum::<f64>()
    };
    let mut totals: Vec<_> = (0..DRAWS).map(&mut draw).collect();
    totals.sort_by(f64::total_cmp);
    let (low, high) = (totals[DRAWS / 40].min(hours), totals[DRAWS - 1 - DRAWS / 40].max(hours));
    Some(Estimate {
        hours,
        low,
        high: stopped.iter().all(|it| it.left_s.is_some()).then_some(high),
    })
}

/// The share of hangs that last beyond none of the sorted ones, the first, the second and so on.
fn survival(known: &[(i64, HangEnd)], weight: impl Fn(usize) -> f64) -> Vec<f64> {
    let (mut curve, mut at_risk) = (vec![1.0], (0..known.len()).map(&weight).sum::<f64>());
    for (at, (_, end)) in known.iter().enumerate() {
        let ending = if *end == HangEnd::TimeLimit { 0.0 } else { (weight(at) / at_risk).min(1.0) };
        curve.push(curve[at] * (1.0 - ending));
        at_risk -= weight(at);
    }
    curve
}

#[cfg(test)]
mod tests {
    use super::{HangEnd::*, *};

    const HOUR: i64 = 3600;
    /// One CPU, stopped after an hour's hang with nine hours left.
    const STOP: StoppedHang =
        StoppedHang { lasted_s: HOUR, left_s: Some(9 * HOUR), hours_per_s: 1.0 / 3600.0 };

    fn saved(left_alone: &[(i64, HangEnd)]) -> f64 {
        let in_seconds: Vec<_> =
            left_alone.iter().map(|&(hours, end)| (hours * HOUR, end)).collect();
        (hours_saved(&[STOP], &in_seconds).unwrap().hours * 100.0).round() / 100.0
    }

    #[test]
    fn a_stop_saves_what_like_hangs_ran_on_for_up_to_its_own_limit() {
        assert_eq!([&[][..], &[(60, Ended)]].map(|it| hours_saved(&[STOP], it)), [None; 2]);
        assert_eq!(saved(&[(3, Ended), (5, Ended)]), 3.0);
        assert_eq!(saved(&[(3, Ended), (48, Ended)]), 5.5);
        assert_eq!(saved(&[(3, Ended), (5, Recovered)]), 1.0);
        assert_eq!(saved(&[(0, Recovered), (3, Ended)]), 2.0, "it had outlasted the first");
        assert_eq!(saved(&[(2, TimeLimit)]), 9.0, "nobody has been seen to notice");
        assert_eq!(saved(&[(2, TimeLimit), (5, Ended)]), 4.0);
    }

    #[test]
    fn the_range_holds_the_truth_in_nineteen_of_twenty_simulated_sites() {
        let is_held = |seed: &u64| {
            let mut rng = ChaCha8Rng::seed_from_u64(*seed);
            // Owners notice after six hours on average, and limits are 2 to 24 hours off.
            let mut hang = |_| {
                let lasts_s = HOUR + (exponential(&mut rng) * 6.0 * 3600.0) as i64;
                (lasts_s, rng.random_range(2 * HOUR..24 * HOUR))
            };
            let all: Vec<_> = (0..40).map(&mut hang).collect();
            let end = |&(lasts_s, limit_s): &(i64, i64)| (lasts_s, Ended).min((limit_s, TimeLimit));
            let (left_alone, stopped) = all.split_at(10);
            let stop = |it: &(i64, i64)| StoppedHang { left_s: Some(it.1 - HOUR), ..STOP };
            let truth = stopped.iter().map(|it| (end(it).0 - HOUR) as f64 / 3600.0).sum();
            let stops: Vec<_> = stopped.iter().map(stop).collect();
            let it = hours_saved(&stops, &left_alone.iter().map(end).collect::<Vec<_>>()).unwrap();
            (it.low..=it.high.unwrap()).contains(&truth)
        };
        let held = (0..200).filter(is_held).count();
        assert!(held >= 186, "{held}");
    }
}
