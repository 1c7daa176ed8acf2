//! What `scull train static` prints.

use std::collections::BTreeMap;

use itertools::Itertools;
use scull_cluster::{Level, Thresholds, count, percent};
use scull_engine::Moment;
use scull_history_model::{Branch, Feature, FeatureSet, Fit, Kind, MomentModel, Quality};
use serde::Serialize;

use crate::layout::{Columns, SIMULATED, score};

const MOST_IMPORTANCES_SHOWN: usize = 10;

/// One training.
#[derive(Serialize)]
pub struct Training {
    /// The saved model's name.
    pub name: String,
    /// Whether it was left out of force.
    pub in_shadow: bool,
    /// Whether its history was simulated.
    pub simulated: bool,
    /// The moments that got a model.
    pub moments: BTreeMap<Moment, Trained>,
    /// Why the others didn't.
    pub not_trained: BTreeMap<Moment, String>,
}

/// The model of one moment.
#[derive(Serialize)]
pub struct Trained {
    model: Kind,
    samples: usize,
    failures: usize,
    quality: Vec<Quality>,
    thresholds: Thresholds,
    tree: Vec<String>,
    importances: Vec<Importance>,
    /// `None` if there was no model before.
    changes: Option<Vec<String>>,
}

#[derive(Serialize)]
struct Importance {
    feature: String,
    set: FeatureSet,
    share: f64,
}

impl Trained {
    /// A fit, beside the model that it replaces.
    pub fn of(fit: &Fit, previous: Option<&MomentModel>) -> Trained {
        let importance = |(feature, share): (&Feature, f64)| Importance {
            feature: feature.to_string(),
            set: feature.set(),
            share,
        };
        Trained {
            model: fit.model.kind(),
            samples: fit.samples,
            failures: fit.failures,
            quality: fit.quality.clone(),
            thresholds: fit.model.thresholds,
            tree: fit.model.outline().iter().map(ToString::to_string).collect(),
            importances: fit.model.importances().into_iter().map(importance).collect(),
            changes: previous.map(|previous| fit.model.changes_since(previous)),
        }
    }

    fn text(&self, moment: Moment) -> String {
        let noun = if moment == Moment::Step { "step" } else { "job" };
        let mut parts = vec![format!(
            "== At {}: {} on {}, of which {} failed ==\n",
            moment.name(),
            self.model.name(),
            count(self.samples as u64, noun),
            count(self.failures as u64, "")
        )];
        if !self.tree.is_empty() {
            parts.push(format!("{}\n\n{}\n", self.tree.join("\n"), Branch::WHY_CHANCES_DIFFER));
        }
        if !self.importances.is_empty() {
            let columns = Columns::of(self.importances.iter().take(MOST_IMPORTANCES_SHOWN))
                .with(">Importance", |it| percent(it.share))
                .with("Set", |it| format!("{:?}", it.set))
                .with("Feature", |it| &it.feature);
            parts.push(columns.text());
        }
        parts.push(self.comparison());
        parts.push(Level::STOPPING.map(|level| self.level(level)).concat());
        parts.push(match self.changes.as_deref() {
            None => "There was no previous model to compare with.\n".to_owned(),
            Some([]) => "Nothing changed since the previous model.\n".to_owned(),
            Some(changes) => {
                format!("Changed since the previous model:\n- {}\n", changes.join("\n- "))
            }
        });
        parts.join("\n")
    }

    fn comparison(&self) -> String {
        let words = |it: &Quality| format!("{} {}", it.model.name(), score(it.auc));
        let aucs = self.quality.iter().map(words).join(", ");
        let known = self.quality.iter().filter_map(|it| Some((it.auc?, it.model)));
        let best = known.reduce(|a, b| if b.0 > a.0 + 5e-4 { b } else { a });
        let verdict = match best {
            Some((_, best)) if best != self.model => {
                format!(" The {0} model did better; `--model {0}` uses it.", best.name())
            }
            Some((_, best)) => format!(" The {} model did at least as well.", best.name()),
            None => String::new(),
        };
        format!("AUC on work later than each fit: {aucs}.{verdict}\n")
    }

    fn level(&self, level: Level) -> String {
        match self.thresholds.of(level) {
            Some(threshold) => format!("{level} stops at {}.\n", percent(threshold.into())),
            None => format!(
                "{level} only notifies: no threshold kept its budget, with a margin for chance.\n"
            ),
        }
    }
}

impl Training {
    /// For a terminal.
    pub fn text(&self) -> String {
        let mut parts: Vec<_> =
            self.moments.iter().map(|(&moment, trained)| trained.text(moment)).collect();
        let passes = |(moment, why): (&Moment, &String)| {
            format!("== At {}: no model, so everything passes ==\n\n{why}\n", moment.name())
        };
        parts.extend(self.not_trained.iter().map(passes));
        let next = if self.in_shadow {
            "It runs in shadow."
        } else {
            "A running agent takes it up within a minute."
        };
        parts.push(format!("Saved as {}. {next}", self.name));
        format!("{}{}", if self.simulated { SIMULATED } else { "" }, parts.join("\n"))
    }
}
