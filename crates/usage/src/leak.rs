//! Whether a job's memory is on its way to the limit.
//!
//! A leak and a long load look alike until the load levels off. So the warning waits for as long as
//! it can: until about a quarter of the job's run is left.

use itertools::Itertools;

/// With more readings than this, neighbours are merged.
const MOST_POINTS: usize = 64;
/// The latest half of the run is cut into so many parts, and memory must rise from each to the next.
const PARTS: usize = 4;
/// A part needs so many readings to have a floor.
const FEWEST_IN_A_PART: usize = 2;
/// Each rise is at least this share of the mean rise, or else the memory has only jumped.
const STEADY: f64 = 0.25;
/// The last rise is at least this share of the mean, or else the memory is levelling off.
const UNBROKEN: f64 = 0.7;
/// The warning is due when the time that is left is this share of the time that has passed.
const NEAR: f64 = 0.3;

/// The least and the most that a job held over some readings.
#[derive(Debug, Clone, Copy)]
struct Point {
    at_s: f64,
    least: f64,
    most: f64,
}

/// A job's memory on one node, over its run.
#[derive(Debug, Clone, Default)]
pub(crate) struct MemoryTrend {
    points: Vec<Point>,
    /// How often the points have been merged in pairs.
    merges: u32,
    /// How many readings the last point has.
    in_last: u32,
}

fn merge(points: &[Point]) -> Point {
    let (least, most) = points.iter().fold((f64::MAX, 0.0_f64), |(least, most), point| {
        (least.min(point.least), most.max(point.most))
    });
    Point { at_s: points[points.len() - 1].at_s, least, most }
}

impl MemoryTrend {
    /// Adds what the job held so long after it began.
    pub fn push(&mut self, at_s: f64, bytes: u64) {
        let point = Point { at_s, least: bytes as f64, most: bytes as f64 };
        if let Some(last) = self.points.last_mut().filter(|_| self.in_last < 1 << self.merges) {
            (*last, self.in_last) = (merge(&[*last, point]), self.in_last + 1);
            return;
        }
        if self.points.len() == MOST_POINTS {
            (self.points, self.merges) =
                (self.points.chunks(2).map(merge).collect(), self.merges + 1);
        }
        self.points.push(point);
        self.in_last = 1;
    }

    /// The seconds until it reaches the limit, if it has risen steadily and that is soon.
    pub fn seconds_until(&self, limit: u64, tick_s: f64) -> Option<f64> {
        // A leak may begin late, so the latest quarter and eighth of the run are tried too.
        let sizes =
            [2, 4, 8].map(|share| (self.points.len() / (share * PARTS)).max(FEWEST_IN_A_PART));
        sizes.into_iter().dedup().enumerate().find_map(|(place, in_part)| {
            let (left_s, rising_s) = self.rise(in_part, limit)?;
            let age_s = if place == 0 { self.points.last()?.at_s } else { rising_s };
            (left_s <= NEAR * age_s + 1.5 * tick_s).then_some(left_s)
        })
    }

    /// If it has risen steadily through the latest parts of so many points: the seconds until it reaches
    /// the limit, and the seconds that those parts span.
    fn rise(&self, in_part: usize, limit: u64) -> Option<(f64, f64)> {
        let (earlier, window) =
            self.points.split_at(self.points.len().checked_sub(PARTS * in_part)?);
        let parts = window.chunks(in_part).map(merge).collect_vec();
        let (first, latest, now) = (parts[0], parts[PARTS - 1], window[window.len() - 1]);
        // A part's floor is near its start, whatever comes and goes above it.
        let rises = parts
            .iter()
            .tuple_windows()
            .map(|(before, part)| part.least - before.least)
            .collect_vec();
        let mean_rise = (latest.least - first.least) / rises.len() as f64;
        let is_rising = mean_rise > 0.0
            && rises.iter().all(|&rise| rise >= STEADY * mean_rise)
            && rises[PARTS - 2] >= UNBROKEN * mean_rise
            && latest.most - parts[PARTS - 2].most >= UNBROKEN * mean_rise
            && now.most > window[window.len() - in_part].most
            // What it has held before and given back is the tooth of a saw.
            && earlier.iter().chain([&first]).all(|point| point.most + mean_rise / 2.0 < latest.most);
        let part_s = (window[(PARTS - 1) * in_part].at_s - window[0].at_s) / rises.len() as f64;
        let left_s =
            (limit as f64 - latest.most).max(0.0) / (mean_rise.max(rises[PARTS - 2]) / part_s);
        is_rising.then_some((left_s, PARTS as f64 * part_s))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The minute of the warning and the minutes that it says are left, for memory in shares of the limit.
    fn warning(minutes: u32, share_at: impl Fn(f64) -> f64) -> Option<(u32, f64)> {
        let mut trend = MemoryTrend::default();
        (1..=minutes).find_map(|minute| {
            trend.push(60.0 * f64::from(minute), (1e9 * share_at(minute.into())) as u64);
            Some((minute, trend.seconds_until(1_000_000_000, 60.0)? / 60.0))
        })
    }

    #[test]
    fn a_steady_leak_is_told_with_a_fifth_of_its_run_to_go_and_the_right_time() {
        for (run, start) in [(20, 0.0), (60, 0.5), (600, 0.1), (6000, 0.9)] {
            let leak = |minute: f64| start + (1.0 - start) * minute / f64::from(run);
            let (minute, left) = warning(run, leak).unwrap();
            assert!((6 * run..=8 * run).contains(&(10 * minute)), "{minute} of {run}");
            assert!(
                (left / f64::from(run - minute) - 1.0).abs() < 0.05,
                "{left} at {minute} of {run}"
            );
        }
    }

    #[test]
    fn a_leak_under_a_sawtooth_is_told_by_its_peaks() {
        let (minute, _) = warning(200, |minute| 0.004 * minute + 0.05 * (minute % 5.0)).unwrap();
        assert!(minute <= 160, "{minute}");
    }

    #[test]
    fn a_leak_that_begins_late_is_told_before_the_limit() {
        let (minute, left) =
            warning(500, |minute| 0.1 + 0.009 * (minute - 400.0).max(0.0)).unwrap();
        assert!(
            minute <= 485 && (left - f64::from(500 - minute)).abs() < 1.0,
            "{left} at {minute}"
        );
    }

    #[test]
    fn a_load_a_jump_a_curve_that_flattens_and_a_sawtooth_are_no_leaks() {
        let shapes: [fn(f64) -> f64; 6] = [
            |minute| (minute / 100.0).min(0.65),
            |minute| (minute / 5.0).min(0.98),
            |minute| if minute < 200.0 { 0.2 } else { 0.95 },
            |minute| 0.97 * (1.0 - (-minute / 40.0).exp()),
            |minute| 0.5 + 0.45 * (minute % 6.0) / 6.0,
            |minute| 0.14 * (minute % 7.0) + minute * 1e-5,
        ];
        assert_eq!(shapes.map(|shape| warning(600, shape)), [None; 6]);
    }
}
