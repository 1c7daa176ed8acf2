//! Scores jobs with a stored model, as the agent would have.

use scull_cluster::Timestamp;
use scull_engine::Moment;
use scull_hours::{Exposure, Tally, promotion::Showing};

use super::{dataset::Dataset, model::MomentModel, settings::Settings, site::Site};

/// How a model does on the finished jobs that were submitted after `since`.
pub fn showing(
    site: Site<'_>,
    moment: Moment,
    settings: &Settings,
    model: &MomentModel,
    since: Timestamp,
) -> Showing {
    let is_later = |job: usize| site.jobs[job].submit > since;
    let data = Dataset::of_jobs(site, moment, model.features().to_vec(), settings, is_later);
    let later = data.by_submission();
    let score = |sample| model.score(data.row(sample));
    let stoppable = |sample: usize| {
        Some(score(sample)).filter(|&p| data.samples[sample].stake.is_worth_stopping(p))
    };
    let scored = data.exposures(&later, settings.accounting, |sample| Some(score(sample)));
    let highest =
        |job: &Exposure| (job.ending, job.chances.iter().map(|it| it.p_failed).fold(0.0, f32::max));
    let stoppable = data.exposures(&later, settings.accounting, stoppable);
    let stops_of =
        |level| Tally::at(&stoppable, model.thresholds.of(level).unwrap_or(f32::INFINITY));
    Showing::of(&scored.iter().map(highest).collect::<Vec<_>>(), stops_of)
}
