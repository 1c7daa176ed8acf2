//! The one figure for hours saved, and the one for hours lost, with which the report begins.

use scull_cluster::{Outcome, Unit, count, number};
use scull_engine::{Decision, Scope};
use scull_hours::StopOutcome;
use serde::Serialize;

use super::{Report, spared::Estimates};

/// The best estimate of what the stops came to. In shadow mode it is what they would have.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Headline {
    is_shadow: bool,
    stops: u64,
    /// The stops that the two figures are of. Nothing says yet how the others would have ended.
    counted_stops: u64,
    /// It is `None` if no stop is counted.
    saved_hours: Option<f64>,
    lost_hours: Option<f64>,
}

impl Headline {
    fn add(&mut self, stops: u64, saved: f64, lost: f64) {
        if stops > 0 {
            self.counted_stops += stops;
            *self.saved_hours.get_or_insert(0.0) += saved;
            *self.lost_hours.get_or_insert(0.0) += lost;
        }
    }

    /// One or two sentences.
    pub fn text(&self, unit: Unit) -> String {
        let (stops, unit) = (count(self.stops, "stop"), unit.label());
        let Some((saved, lost)) = self.saved_hours.map(number).zip(self.lost_hours.map(number))
        else {
            let made = if self.is_shadow { "would have made" } else { "made" };
            return format!(
                "scull {made} {stops}. The {unit} saved and lost are not known until more jobs have run to their own end."
            );
        };
        let uncounted = self.stops.saturating_sub(self.counted_stops);
        let rest = if uncounted > 0 {
            format!(" That leaves out {}, whose worth is not yet known.", count(uncounted, "stop"))
        } else {
            String::new()
        };
        match self.is_shadow {
            true => {
                format!("scull's {stops} would have saved {saved} {unit}, and lost {lost}.{rest}")
            }
            false => {
                format!("scull's {stops} saved about {saved} {unit}, and lost about {lost}.{rest}")
            }
        }
    }
}

impl Report {
    /// Counts each stop once: as wrong if it was labelled so, else by the hangs that were left alone,
    /// and else by the spared jobs. Call it once `hangs` and `called_wrong` are set.
    pub fn add_headline(&mut self, entries: &[StopOutcome]) {
        let (made, shadow, unit) = (self.enforced.total, self.shadow.total, self.unit);
        let mut headline = Headline { stops: made.stops, ..Headline::default() };
        if made.stops == 0 {
            headline = Headline { is_shadow: true, stops: shadow.stops, ..headline };
            headline.add(shadow.right + shadow.wrong, shadow.saved.at_least, shadow.lost.at_least);
            self.headline = Some(headline).filter(|_| shadow.stops > 0);
            return;
        }
        let is_wrong = |stop: &Decision| {
            stop.job.as_ref().is_some_and(|run| self.called_wrong.contains(&run.id))
        };
        let of_hang = |stop: &Decision| {
            let hangs = self
                .hangs
                .iter()
                .filter(|hangs| stop.scope == Scope::Job && stop.state() == Some(hangs.state));
            hangs.into_iter().find(|hangs| hangs.saved.is_some())
        };
        let is_made = |stop: &&Decision| stop.stopped() && stop.outcome != Outcome::Shadow;
        let mut others = 0;
        for stop in entries.iter().map(|entry| &entry.decision).filter(is_made) {
            let used =
                Some(stop.most_hours(unit)[1]).filter(|hours| hours.is_finite()).unwrap_or(0.0);
            match of_hang(stop) {
                _ if is_wrong(stop) => headline.add(1, 0.0, used),
                Some(hangs) => {
                    headline.add(1, hangs.saved_by_each(), hangs.recovered_share() * used)
                }
                None => others += 1,
            }
        }
        let rest = entries
            .iter()
            .filter(|entry| !is_wrong(&entry.decision) && of_hang(&entry.decision).is_none());
        if let Some(estimates) = Estimates::of(rest, unit) {
            headline.add(others, estimates.saved.hours, estimates.lost.hours);
        }
        self.headline = Some(headline);
    }
}
