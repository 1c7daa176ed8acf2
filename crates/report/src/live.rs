//! What the agent's stops saved and cost. Nobody can know how a stopped job would have ended, so
//! each figure is a pair of bounds, which meet where it is known.

mod breakdown;
pub(crate) mod counted;
mod hangs;
mod headline;
mod holds;
mod judged;
pub(crate) mod spared;
mod text;

use std::{collections::BTreeMap, ops::AddAssign};

use scull_cluster::{JobId, Level, Outcome, Timestamp, Unit, Verdict};
use scull_engine::Decision;
use scull_hours::{EndedRun, StopOutcome, Tally};
use serde::Serialize;
use smart_default::SmartDefault;

use self::{
    counted::{Count, Counted},
    spared::Spared,
};

pub use self::{hangs::HangSavings, headline::Headline, holds::Holds, judged::Judged};

/// The live report.
#[derive(Default, Serialize)]
pub struct Report {
    unit: Unit,
    /// The times of the first and last decision.
    period: Option<[Timestamp; 2]>,
    /// It is `None` if there has been no stop.
    pub headline: Option<Headline>,
    /// The estimate for the jobs that were stopped as stuck, and for those stopped as idle.
    pub hangs: Vec<HangSavings>,
    /// The stopped jobs that an owner or admin has labelled wrong. That estimate leaves them out.
    pub called_wrong: Vec<JobId>,
    enforced: Section,
    shadow: Section,
    spared: Spared,
    /// Of jobs that kept failing.
    pub holds: Holds,
    /// `None` until the agent has seen a job run.
    pub judged: Option<Judged>,
    /// What the checkpoints that scull asked for kept and took; `None` under a filter that they
    /// can't follow.
    pub checkpoints: Option<scull_checkpoint::Kept>,
}

#[derive(Default, Serialize)]
struct Section {
    total: Figures,
    by_policy: BTreeMap<&'static str, Figures>,
    by_level: BTreeMap<Level, Figures>,
    by_user: BTreeMap<String, Figures>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
struct Figures {
    stops: u64,
    /// Of those, the ones whose job is known to have failed, and to have been good.
    right: u64,
    wrong: u64,
    warnings: u64,
    /// Stops that were announced and then not made.
    called_off: u64,
    /// Verdicts that never reached their job or its owner, so that it ran on.
    undelivered: u64,
    saved: Bounds,
    lost: Bounds,
    denied: Bounds,
}

#[derive(Debug, Clone, Copy, PartialEq, SmartDefault, Serialize)]
struct Bounds {
    at_least: f64,
    /// `None` where a job had no time limit, or its size isn't known.
    #[default(Some(0.0))]
    at_most: Option<f64>,
}

impl Bounds {
    fn exactly(hours: f64) -> Bounds {
        Bounds { at_least: hours, at_most: Some(hours) }
    }

    fn up_to(at_most: Option<f64>) -> Bounds {
        Bounds { at_least: 0.0, at_most }
    }
}

impl AddAssign for Bounds {
    fn add_assign(&mut self, more: Bounds) {
        self.at_least += more.at_least;
        self.at_most = self.at_most.zip(more.at_most).map(|(own, more)| own + more);
    }
}

impl AddAssign for Figures {
    fn add_assign(&mut self, more: Figures) {
        self.stops += more.stops;
        self.right += more.right;
        self.wrong += more.wrong;
        self.warnings += more.warnings;
        self.called_off += more.called_off;
        self.undelivered += more.undelivered;
        self.saved += more.saved;
        self.lost += more.lost;
        self.denied += more.denied;
    }
}

impl Figures {
    /// A stop of a job whose ending isn't known: it lies between all right and all wrong.
    fn of_unknown_ending(decision: &Decision, unit: Unit) -> Figures {
        let [saved, lost, denied] =
            decision.most_hours(unit).map(|most| Bounds::up_to(most.is_finite().then_some(most)));
        Figures { stops: 1, saved, lost, denied, ..Figures::default() }
    }

    fn of_known_ending(decision: &Decision, ended_runs: &[&EndedRun], unit: Unit) -> Figures {
        let Tally { saved, lost, denied, failed_jobs, good_jobs, .. } =
            ended_runs.iter().map(|ended| ended.tally(decision, unit)).sum();
        let [saved, lost, denied] = [saved, lost, denied].map(Bounds::exactly);
        let (right, wrong) =
            (u64::from(failed_jobs > 0 && good_jobs == 0), u64::from(good_jobs > 0));
        Figures { stops: 1, right, wrong, saved, lost, denied, ..Figures::default() }
    }
}

impl Report {
    /// From decisions in the order in which they were made.
    pub fn of(entries: &[StopOutcome], unit: Unit) -> Report {
        let ends = entries.first().zip(entries.last());
        let period = ends.map(|(first, last)| [first.decision.at, last.decision.at]);
        let mut report =
            Report { unit, period, spared: Spared::of(entries, unit), ..Report::default() };
        let mut counted = Counted::default();
        for entry in entries {
            let decision = &entry.decision;
            let none = Figures::default();
            let figures = match (decision.verdict, decision.outcome) {
                (Verdict::Stop, Outcome::Withdrawn | Outcome::Overtaken | Outcome::Failed) => {
                    Figures { called_off: 1, ..none }
                }
                (Verdict::Stop, Outcome::Shadow | Outcome::Acting | Outcome::Done) => {
                    match counted.stop(entry) {
                        Some(Count::Repeat) => Figures { stops: 1, ..none },
                        Some(Count::Unknown) => Figures::of_unknown_ending(decision, unit),
                        Some(Count::Known(ran)) => Figures::of_known_ending(decision, &ran, unit),
                        None => none,
                    }
                }
                (_, Outcome::Undelivered) => Figures { undelivered: 1, ..none },
                (_, Outcome::Spared) => continue,
                _ => Figures { warnings: 1, ..none },
            };
            let is_shadow = decision.outcome == Outcome::Shadow;
            let section = if is_shadow { &mut report.shadow } else { &mut report.enforced };
            section.total += figures;
            *section.by_policy.entry(decision.moment.policy()).or_default() += figures;
            *section.by_level.entry(decision.level).or_default() += figures;
            *section.by_user.entry(decision.user.clone()).or_default() += figures;
        }
        report
    }

    /// The least and the most hours, by mode and figure. The most is infinite where nothing bounds it.
    pub fn totals(&self) -> impl Iterator<Item = ([&'static str; 2], [f64; 2])> {
        let modes = [("enforce", self.enforced.total), ("shadow", self.shadow.total)];
        modes.into_iter().flat_map(|(mode, Figures { saved, lost, denied, .. })| {
            [("saved", saved), ("lost", lost), ("denied", denied)].map(|(figure, hours)| {
                ([mode, figure], [hours.at_least, hours.at_most.unwrap_or(f64::INFINITY)])
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use scull_cluster::{Ending, Job, Level, Resources, Run};
    use scull_engine::{Action, Moment, Scope};

    use super::*;

    const HOUR: i64 = 3600;
    const TEN_CPUS: Resources = Resources { nodes: 1, cpus: 10, gpus: 0, billing: None };

    /// A stop, `hour` hours into a job of 10 CPUs with a limit of 8 hours.
    fn stop(id: &str, hour: i64, outcome: Outcome, ending: Option<Ending>) -> StopOutcome {
        let decision = Decision {
            at: hour * HOUR,
            moment: Moment::Tick,
            job: Some(Run { id: id.into(), start: 0 }),
            raw_id: None,
            lasted_s: None,
            stop_after_s: None,
            series: Default::default(),
            progress: None,
            gpus: None,
            excluded: None,
            cap: None,
            script_paused: false,
            step: None,
            user: "alice".into(),
            name: "sim".into(),
            account: String::new(),
            partition: String::new(),
            resources: TEN_CPUS,
            time_limit_s: Some(8 * HOUR),
            level: Level::Balanced,
            model: "m".into(),
            p_failed: Some(0.9),
            is_uncalibrated: false,
            work: None,
            threshold: Some(0.8),
            verdict: Verdict::Stop,
            scope: Scope::Job,
            reason: String::new(),
            inputs: Vec::new(),
            held: None,
            called_off: None,
            action: Action::CancelJob,
            spare_chance: Some(0.5),
            signalled: false,
            outcome,
            outcome_at: hour * HOUR,
        };
        let job = Job {
            id: id.into(),
            start: Some(0),
            end: 5 * HOUR,
            elapsed_s: 5 * HOUR,
            resources: TEN_CPUS,
            ..Job::default()
        };
        StopOutcome {
            rerun: None,
            decision,
            ended_runs: ending.map(|ending| EndedRun { job, ending }).into_iter().collect(),
        }
    }

    #[test]
    fn an_enforced_stop_claims_nothing_and_is_bounded_by_the_time_limit() {
        let mut entries =
            vec![stop("1", 2, Outcome::Done, None), stop("2", 1, Outcome::Withdrawn, None)];
        let total = Report::of(&entries, Unit::Cpu).enforced.total;
        assert_eq!((total.stops, total.called_off), (1, 1));
        assert_eq!(
            [total.saved, total.lost, total.denied],
            [60.0, 20.0, 80.0].map(|most| Bounds::up_to(Some(most)))
        );

        entries[0].decision.time_limit_s = None;
        assert_eq!(Report::of(&entries, Unit::Cpu).enforced.total.saved, Bounds::up_to(None));
    }

    #[test]
    fn in_shadow_mode_each_job_counts_once_and_by_its_real_ending() {
        let entries = [
            stop("1", 1, Outcome::Shadow, Some(Ending::Failed)),
            stop("1", 3, Outcome::Shadow, Some(Ending::Failed)),
            stop("2", 2, Outcome::Shadow, Some(Ending::Good)),
        ];
        let report = Report::of(&entries, Unit::Cpu);
        let total = report.shadow.total;
        assert_eq!((total.stops, report.enforced.total.stops), (2, 0));
        assert_eq!(
            [total.saved, total.lost, total.denied],
            [40.0, 20.0, 50.0].map(Bounds::exactly)
        );
    }

    #[test]
    fn the_estimate_comes_from_the_spared_jobs_and_is_net_of_reruns_that_failed() {
        let failing = |id: usize| stop(&id.to_string(), 1, Outcome::Spared, Some(Ending::Failed));
        let mut entries: Vec<_> = (0..9).map(failing).collect();
        entries.push(StopOutcome {
            rerun: failing(51).ended_runs.pop(),
            ..stop("50", 1, Outcome::Done, None)
        });
        let spared = |entries: &[StopOutcome]| {
            serde_json::to_value(Report::of(entries, Unit::Cpu)).unwrap()["spared"].take()
        };
        assert!(spared(&entries)["estimate"].is_null());
        assert!(Report::of(&entries, Unit::Cpu).text().contains("too few"));

        entries.push(failing(9));
        let spared = spared(&entries);
        assert_eq!([&spared["cost_hours"], &spared["estimate"]["saved"]["hours"]], [400.0, 400.0]);
        assert_eq!(
            [&spared["reruns"]["burned_hours"], &spared["estimate"]["net_saved"]["hours"]],
            [50.0, 350.0]
        );
    }
}
