//! Sees to it that a site's model meets nodes of which less is known than of its usual ones. One
//! that has only seen steps with a known idle power may give any score to a step on a new node.

use anyhow::Result;
use scull_series::{IdlePower, PackedSeries, WatchedJob};

/// With idle power known in less than one step of so many, a new model does without it.
const FEWEST_KNOWN: usize = 5;

/// Hides the idle power of one job in four. In one more of eight, one busy core is made not to show.
pub fn vary(jobs: &mut [WatchedJob], is_for_new_model: bool) -> Result<()> {
    let (mut steps, mut known) = (0, 0);
    for step in jobs.iter().flat_map(|job| &job.steps) {
        steps += 1;
        known += usize::from(step.series.unpack()?.knows_idle());
    }
    let hides_all = is_for_new_model && known * FEWEST_KNOWN < steps;
    for (place, job) in jobs.iter_mut().enumerate().filter(|_| known > 0) {
        // Jobs come in patterns, so the places are scattered.
        let eighth = (place as u32).wrapping_mul(2_654_435_761) >> 29;
        let change = |idle: IdlePower| match eighth {
            _ if hides_all => None,
            0 | 1 => None,
            2 => Some(IdlePower { core_shows_from: f32::INFINITY, ..idle }),
            _ => Some(idle),
        };
        for step in &mut job.steps {
            let series = step.series.unpack()?;
            let idle: Vec<_> = (0..series.nodes().len()).map(|node| series.idle(node)).collect();
            let mut idle = idle.into_iter().map(|idle| idle.and_then(change));
            step.series = PackedSeries::new(&series.with_idle(|_| idle.next().flatten()));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use scull_cluster::{Accounting, Job};
    use scull_series::{PowerSeries, StepPower};

    use super::*;

    /// Of 800 jobs of which so many know their idle power, how many still do.
    fn known_after(known: usize) -> usize {
        let job = |place| {
            let series = PowerSeries::from_rows([("n1".to_owned(), vec![200.0; 5])])
                .with_idle(|_| (place < known).then_some(IdlePower::stated(50.0)));
            let series = PackedSeries::new(&series);
            let steps = vec![StepPower { step: None, start: 0, tick_s: 60, series }];
            WatchedJob::new(Job::default(), steps, None, Accounting::default()).unwrap()
        };
        let mut jobs: Vec<_> = (0..800).map(job).collect();
        vary(&mut jobs, true).unwrap();
        jobs.iter().filter(|job| job.steps[0].series.unpack().unwrap().knows_idle()).count()
    }

    #[test]
    fn a_quarter_lose_their_idle_power_and_all_do_where_few_have_one() {
        assert!((590..610).contains(&known_after(800)));
        assert_eq!(known_after(100), 0);
    }
}
