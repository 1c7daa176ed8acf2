//! Which detectors a site runs, and whether anything at all may stop a job there.

use std::{path::Path, sync::Arc};

use anyhow::Result;
use scull_cluster::{Level, Thresholds};
use scull_engine::{Action, Detector, GpuDetector, SeriesDetector, SiteScorer};
use scull_history_model::StaticModel;
use scull_inference::Model;
use scull_series::Scorer;

use crate::{
    config::{Config, DetectorName},
    dynamic_model,
};

/// What the agent runs on each job: the probes' rule, the GPUs' rule, and these scorers.
pub fn with_rules(config: &Config, scorers: &[SiteScorer]) -> Vec<Box<dyn Detector>> {
    let gpus = GpuDetector { rule: config.gpu, hangs: config.progress };
    let mut all: Vec<Box<dyn Detector>> = vec![Box::new(config.progress), Box::new(gpus)];
    for scorer in scorers {
        all.push(Box::new(SeriesDetector::new(scorer.clone(), config.tick)));
    }
    all
}

/// The scorers in the config's order. With none named they are the CNN, and the idle rule if it has a table.
pub fn of_site(config: &Config, state_dir: &Path) -> Result<Vec<SiteScorer>> {
    let dynamic = &config.dynamic;
    let usual = [DetectorName::Cnn, DetectorName::IdleRule];
    let usual = &usual[..1 + usize::from(dynamic.idle_rule.is_some())];
    let load = |name: &DetectorName| {
        Ok(match name {
            DetectorName::Cnn => set_up(config, dynamic_model::in_force(config, state_dir)?),
            DetectorName::IdleRule => {
                // A threshold set by hand is a probability, which a rule has none of.
                let rule =
                    dynamic.idle_rule.unwrap_or_default().for_tick(config.tick.as_secs() as i64);
                SiteScorer {
                    thresholds: rule.thresholds(),
                    scorer: Arc::new(rule),
                    is_trusted: true,
                }
            }
        })
    };
    dynamic.detectors.as_deref().unwrap_or(usual).iter().map(load).collect()
}

/// The site's, or the model in `file` alone.
pub fn of_site_or(
    file: Option<&Path>,
    config: &Config,
    state_dir: &Path,
) -> Result<Vec<SiteScorer>> {
    match file {
        Some(file) => Ok(vec![set_up(config, Model::load(file)?)]),
        None => of_site(config, state_dir),
    }
}

fn set_up(config: &Config, model: Model) -> SiteScorer {
    let thresholds = config.dynamic.thresholds.or(model.thresholds());
    let is_trusted = config.dynamic.trust_model.as_deref() == Some(model.name());
    SiteScorer { scorer: Arc::new(model), thresholds, is_trusted }
}

/// Its name, and its origin where that is a simulation.
pub fn title(detector: &dyn Scorer) -> String {
    let origin = if detector.is_simulated() { " (trained on simulated power)" } else { "" };
    format!("{}{origin}", detector.name())
}

/// In enforce mode, why no job can be stopped, if none can.
pub fn why_nothing_can_stop(
    config: &Config,
    detectors: &[SiteScorer],
    static_model: Option<&(String, StaticModel)>,
) -> Option<String> {
    let (rules, Config { brakes, sparing, .. }) = (config.rulebook(), config);
    let highest = rules.possible(|it| it.highest, rules.levels.highest).into_iter().max()?;
    let stops = |thresholds: Thresholds| {
        Level::STOPPING.iter().any(|&it| it <= highest && thresholds.of(it).is_some())
    };
    let running =
        match detectors.iter().filter(|it| stops(it.thresholds)).max_by_key(|it| it.is_armed()) {
            _ if !config.dynamic.enabled => Some("dynamic.enabled is off".to_owned()),
            _ if config.progress.stop && config.listen().is_some() => None,
            _ if config.gpu.idle.stop.is_some()
                && (config.listen().is_some() || config.power.is_some()) =>
            {
                None
            }
            _ if config.power.is_none() => {
                Some("the config has neither [power] nor progress.stop".to_owned())
            }
            None => Some("no dynamic model with a threshold is loaded".to_owned()),
            Some(it) => (!it.is_armed()).then(|| {
                format!("{} only warns until dynamic.trust_model names it", it.scorer.name())
            }),
        };
    let waiting = match static_model {
        _ if !config.static_policy.enabled => Some("static.enabled is off".to_owned()),
        _ if config.plugin.is_none() => Some("the config has no [plugin]".to_owned()),
        None => Some("no static model is in force".to_owned()),
        Some((name, model)) if !config.trusts_static(name, model) => {
            Some(format!("{name} only warns until static.trust_model names it"))
        }
        Some((name, model)) => {
            let mut all =
                model.moments.iter().map(|(&at, it)| config.thresholds(at).or(it.thresholds));
            (!all.any(stops)).then(|| format!("{name} has no threshold"))
        }
    };
    let actions = rules.possible(|it| it.action, rules.action);
    let by_config = [
        (highest <= Level::Notify, "levels.highest, or a rule, allows no level above notify"),
        (actions.iter().all(|&it| it == Action::Notify), "stop.action, or a rule, is notify"),
        (!rules.possible(|it| it.exempt, false).contains(&false), "a rule exempts every job"),
        (brakes.stops_per_hour.min(brakes.stops_per_user_per_hour) == 0, "a cap in [brakes] is 0"),
        (sparing.share >= 1.0, "sparing.share is 1"),
    ];
    let by_config = by_config.into_iter().find(|it| it.0).map(|it| it.1.to_owned());
    by_config
        .or_else(|| Some(format!("{}, and {}", running?, waiting?)))
        .filter(|_| config.enforces())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn site(text: &str) -> (Config, Vec<SiteScorer>) {
        let config: Config = toml::from_str(&format!("power.source = 'slurm'\n{text}")).unwrap();
        let detectors = of_site(&config, Path::new("/nonexistent")).unwrap();
        (config, detectors)
    }

    #[test]
    fn the_idle_rule_runs_beside_the_cnn_unless_it_is_named_alone() {
        let names = |text| {
            site(text).1.iter().map(|site| site.scorer.name().to_owned()).collect::<Vec<_>>()
        };
        assert_eq!(
            [names(""), names("dynamic.detectors = ['idle_rule']")],
            [["shipped-3"], ["idle-rule"]]
        );
        assert_eq!(names("dynamic.idle_rule = {}"), ["shipped-3", "idle-rule"]);
    }

    #[test]
    fn enforce_mode_says_why_it_can_stop_nothing() {
        let why = |text: &str| {
            let (config, detectors) = site(&format!("mode = 'enforce'\n{text}"));
            why_nothing_can_stop(&config, &detectors, None)
        };
        assert_eq!(
            why("").unwrap(),
            "shipped-3 only warns until dynamic.trust_model names it, and the config has no [plugin]"
        );
        assert_eq!(
            [why("dynamic.trust_model = 'shipped-3'"), why("dynamic.idle_rule = {}")],
            [None, None]
        );
        for (setting, named) in [
            ("stop.action = 'notify'", "stop.action"),
            ("rule = [{ action = 'notify' }]", "stop.action"),
            ("levels.highest = 'notify'", "levels.highest"),
            ("rule = [{ highest = 'notify' }, { highest = 'balanced' }]", "levels.highest"),
            ("rule = [{ exempt = true }]", "exempts"),
            ("brakes.stops_per_hour = 0", "cap"),
            ("sparing.share = 1.0", "sparing"),
        ] {
            assert!(why(&format!("dynamic.idle_rule = {{}}\n{setting}")).unwrap().contains(named));
        }
        let but_one = "rule = [{ qos = ['a'], exempt = false }, { exempt = true }]";
        assert_eq!(why(&format!("dynamic.idle_rule = {{}}\n{but_one}")), None);
    }
}
