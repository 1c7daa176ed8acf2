//! The one or two reasons that matter in a verdict, in its owner's terms.

use itertools::Itertools;
use scull_cluster::span;

use super::{
    feature::Feature,
    history::{Kin, Relatives},
    track::{Measure, Track},
};

/// A second reason is given if it raised the score by this share of what the first did.
const WORTH_SAYING: f32 = 0.3;
const LATEST: u8 = 10;

/// `credits` says how far each feature raised the score.
pub(crate) fn in_words(
    features: &[Feature],
    row: &[f32],
    credits: &[f32],
    past: Option<&Relatives<'_>>,
) -> String {
    let most = credits.iter().copied().fold(f32::MIN_POSITIVE, f32::max);
    let raised = (0..features.len()).filter(|&place| credits[place] >= WORTH_SAYING * most);
    let raised = raised.sorted_by(|&a, &b| credits[b].total_cmp(&credits[a]));
    // Every measure of the past comes down to the same thing, which is said once.
    let chosen =
        raised.unique_by(|&place| kin_of(&features[place]).map_or(Some(place), |_| None)).take(2);
    let (mut failures, mut traits) = (None, Vec::new());
    for place in chosen {
        let tell = |kin| failures_of(kin, past?.track(kin)?);
        let kins = kin_of(&features[place])
            .into_iter()
            .flat_map(|own| [own, Kin::Name, Kin::Shape, Kin::User]);
        match kins.filter_map(tell).next() {
            Some(words) => failures = Some(words),
            None => traits.push(features[place].statement(row[place])),
        }
    }
    let traits = (!traits.is_empty())
        .then(|| format!("{}, and such jobs have often failed here", traits.join(" and ")));
    let all = failures.into_iter().chain(traits).join("; ");
    match past {
        _ if all.is_empty() => "that is the share of all jobs here that fail".to_owned(),
        Some(_) => all.replace("the user's", "your").replace("the user has", "you have"),
        None => all,
    }
}

fn kin_of(feature: &Feature) -> Option<Kin> {
    match feature {
        Feature::Past(kin, _) => Some(*kin),
        Feature::JobShare(..) | Feature::Beside(_) => Some(Kin::User),
        Feature::StepShare(..) => Some(Kin::UserSteps),
        _ => None,
    }
}

/// `None` if none of the latest failed.
fn failures_of(kin: Kin, track: &Track) -> Option<String> {
    let ((whose, noun, which), of) = (kin.words(), |measure| track.measure(measure, 0, 0));
    let known = of(Measure::Count).min(LATEST.into());
    let (in_a_row, failed) =
        (of(Measure::FailuresInARow), (of(Measure::FailedInLast(LATEST)) * known).round());
    let ran = || span(of(Measure::LastRan).into());
    match in_a_row {
        2.0.. => Some(format!(
            "{whose} last {in_a_row} {noun}s{which} failed, the latest after {}",
            ran()
        )),
        1.0.. if failed < 2.0 => Some(format!("{whose} last {noun}{which} failed after {}", ran())),
        _ => (failed >= 1.0)
            .then(|| format!("{failed} of {whose} last {known} {noun}s{which} failed")),
    }
}

#[cfg(test)]
mod tests {
    use scull_cluster::{Job, State};
    use scull_engine::Moment;

    use super::{
        super::{history::History, subject::Subject},
        *,
    };

    #[test]
    fn many_measures_of_the_past_are_one_reason_and_a_slight_one_is_left_out() {
        let job = Job {
            user: "ann".into(),
            name: "fit".into(),
            start: Some(0),
            end: 9,
            elapsed_s: 9,
            state: State::Failed,
            ..Job::default()
        };
        let mut history = History::default();
        (0..10).for_each(|_| history.observe(&job));
        let past = history.relatives(&Subject::recall(&job, Moment::Launch, None));
        let features = [
            Feature::Past(Kin::Name, Measure::LastShareOfLimit),
            Feature::Past(Kin::User, Measure::SlowRate),
            Feature::TimeLimit,
        ];
        let said =
            |credits: [f32; 3]| in_words(&features, &[0.001, 0.9, 10_800.0], &credits, Some(&past));
        assert_eq!(
            said([0.4, 0.3, 0.05]),
            "your last 10 jobs of this name failed, the latest after 9 s"
        );
        assert_eq!(
            said([-0.1, 0.0, 0.5]),
            "the time limit is 3 h, and such jobs have often failed here"
        );
    }
}
