//! The paper's tables: how well each final state can be told, as feature sets are added.

use anyhow::Result;
use itertools::Itertools;
use scull_engine::Moment;
use scull_hours::metrics::ClassScore;
use serde::Serialize;

use super::{
    dataset::Dataset, feature::FeatureSet, learner::Learner, replay::KNOWN_SHARE,
    settings::Settings, site::Site, track::Class,
};

/// The scores of one combination of feature sets.
#[derive(Debug, Clone, Serialize)]
pub struct StateTable {
    /// The sets that the model could read.
    pub features: Vec<FeatureSet>,
    /// Whether the last of them had nothing that varies in this history.
    pub adds_nothing: bool,
    /// One for each of a job's five states, or a step's three.
    pub states: Vec<StateScore>,
}

#[derive(Debug, Clone, Serialize)]
pub struct StateScore {
    pub state: Class,
    #[serde(flatten)]
    pub score: ClassScore,
}

/// A table for the first set, the first two, and so on. One model is fitted for each state on the
/// first 80% of the history, and each later job is given the state that scores highest.
pub fn state_tables(
    site: Site<'_>,
    moment: Moment,
    settings: &Settings,
) -> Result<Vec<StateTable>> {
    let data = Dataset::of_history(site, moment, settings);
    let (known, test) = data.cut(&data.by_submission(), KNOWN_SHARE);
    data.ensure_enough(&known)?;
    let classes: &[Class] = if moment == Moment::Step { &Class::OF_STEPS } else { &Class::OF_JOBS };
    let varies = |place: usize| !known.iter().map(|&it| data.row(it)[place].to_bits()).all_equal();

    let table = |count: usize| {
        let sets = &settings.sets[..count];
        let mut learner = Learner::new(&data, settings.kind);
        learner.features.retain(|&place| sets.contains(&data.features[place].set()));
        let mut likeliest = vec![(f32::MIN, Class::Completed); test.len()];
        for &class in classes {
            learner.class = class;
            let scores = learner.scores(&learner.fit(&known), &test);
            for (best, (score, _)) in likeliest.iter_mut().zip(scores) {
                if score > best.0 {
                    *best = (score, class);
                }
            }
        }
        let score = |&state: &Class| {
            let said = likeliest.iter().map(|best| best.1 == state);
            let actual = test.iter().map(|&sample| data.samples[sample].class == state);
            StateScore { state, score: ClassScore::of(said.zip(actual)) }
        };
        let adds = |&place: &usize| data.features[place].set() == sets[count - 1] && varies(place);
        let adds_nothing = !learner.features.iter().any(adds);
        StateTable {
            features: sets.to_vec(),
            adds_nothing,
            states: classes.iter().map(score).collect(),
        }
    };
    Ok((1..=settings.sets.len()).map(table).collect())
}
