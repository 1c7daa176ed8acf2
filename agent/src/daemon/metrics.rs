//! What the agent tells Prometheus. No label holds anything of a user's or a job's.

use std::sync::LazyLock;

use prometheus::{
    GaugeVec, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, Opts, Registry,
    core::Collector,
};
use scull_cluster::{Outcome, Verdict};
use scull_engine::{Cap, Decision, Moment};

use crate::agent_status::Snapshot;

pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics::new().expect("constant names"));
const NO_LABELS: [&str; 0] = [];

/// Each gauge's name after `scull_`, its labels and its help.
const GAUGES: [(&str, &[&str], &str); 20] = [
    ("build_info", &["version"], "Always 1."),
    ("enforcing", &[], "1 in enforce mode, 0 in shadow mode."),
    ("paused", &[], "1 while an admin has paused all acts."),
    ("can_stop", &[], "0 in enforce mode with nothing that is allowed to stop a job, else 1."),
    ("reload_refused", &[], "1 from a refused reload until one is taken."),
    ("cap_reached", &["cap"], "1 for an hour after this cap has held a stop back."),
    ("many_sick", &[], "1 while so many jobs look hung that none is stopped."),
    ("last_tick_timestamp_seconds", &[], "When the latest tick began."),
    ("tick_period_seconds", &[], "The time from one tick to the next."),
    ("steps", &["state"], "Running steps at the latest tick: scored, skipped, or under notice."),
    ("probes", &[], "Nodes whose probe has reported in time for the latest tick."),
    ("jobs", &["progress"], "Running jobs on those nodes, by whether they make progress."),
    ("failing", &["task"], "1 while this part of the agent's work fails."),
    ("history_timestamp_seconds", &[], "Up to when finished jobs have been read from sacct."),
    ("levels_over_budget", &[], "Levels that only notify, since they overran their budget."),
    ("models_drifting", &[], "Models in force that have drifted."),
    ("nodes", &["standing"], "Nodes by their health."),
    ("nodes_withheld", &[], "Nodes that scull has reserved or drained."),
    ("store_bytes", &[], "The size of the store."),
    (
        "recent_usage",
        &["mode", "figure", "bound"],
        "Bounds on the hours saved, lost and denied in the last 30 days, in the site's unit.",
    ),
];

pub struct Metrics {
    pub registry: Registry,
    gauges: Vec<GaugeVec>,
    decisions: IntCounterVec,
    skipped_ticks: IntCounter,
    tick_seconds: HistogramVec,
    verdict_seconds: HistogramVec,
}

impl Metrics {
    fn new() -> prometheus::Result<Metrics> {
        let registry = Registry::new_custom(Some("scull".to_owned()), None)?;
        let gauge = |&(name, labels, help): &(&str, _, &str)| {
            enrol(&registry, GaugeVec::new(Opts::new(name, help), labels)?)
        };
        let histogram = |name, labels: &[&str], help, buckets: &[f64]| {
            let options = HistogramOpts::new(name, help).buckets(buckets.to_vec());
            enrol(&registry, HistogramVec::new(options, labels)?)
        };
        let decisions =
            Opts::new("decisions_total", "Warnings and stops, at each outcome reached.");
        let metrics = Metrics {
            gauges: GAUGES.iter().map(gauge).collect::<Result<_, _>>()?,
            decisions: enrol(
                &registry,
                IntCounterVec::new(decisions, &["moment", "verdict", "outcome"])?,
            )?,
            skipped_ticks: enrol(
                &registry,
                IntCounter::new("ticks_skipped_total", "Ticks that the one before ran into.")?,
            )?,
            tick_seconds: histogram(
                "tick_duration_seconds",
                &[],
                "The time that a tick took.",
                &[0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 60.0],
            )?,
            verdict_seconds: histogram(
                "verdict_duration_seconds",
                &[],
                "The time to judge a request from the plugin.",
                &[0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0],
            )?,
            registry,
        };
        metrics.set("build_info", &[env!("CARGO_PKG_VERSION")], 1.0);
        // A counter that first appears at 1 shows no increase, and so would hide the first stop.
        for moment in Moment::STATIC.into_iter().chain([Moment::Tick]) {
            for verdict in [Verdict::Warn, Verdict::Stop] {
                Outcome::OF_DECISIONS
                    .into_iter()
                    .for_each(|it| metrics.count_by(moment, verdict, it, 0));
            }
        }
        Ok(metrics)
    }

    fn gauge(&self, name: &str) -> &GaugeVec {
        &self.gauges[GAUGES.iter().position(|gauge| gauge.0 == name).expect("a name in GAUGES")]
    }

    pub fn set(&self, name: &str, labels: &[&str], value: impl Into<f64>) {
        self.gauge(name).with_label_values(labels).set(value.into());
    }

    pub fn count(&self, decision: &Decision) {
        self.count_by(decision.moment, decision.verdict, decision.outcome, 1);
    }

    fn count_by(&self, moment: Moment, verdict: Verdict, outcome: Outcome, by: u64) {
        let [verdict, outcome] = [format!("{verdict:?}"), format!("{outcome:?}")];
        let labels = [moment.name().to_owned(), verdict.to_lowercase(), outcome.to_lowercase()];
        self.decisions.with_label_values(&labels).inc_by(by);
    }

    pub fn count_skipped(&self, ticks: u64) {
        self.skipped_ticks.inc_by(ticks);
    }

    pub fn note_verdict(&self, seconds: f64) {
        self.verdict_seconds.with_label_values(&NO_LABELS).observe(seconds);
    }

    pub fn note_tick(&self, snapshot: &Snapshot, seconds: f64) {
        self.tick_seconds.with_label_values(&NO_LABELS).observe(seconds);
        self.set("last_tick_timestamp_seconds", &[], snapshot.at as f64);
        self.set("tick_period_seconds", &[], snapshot.tick_s as f64);
        self.set("enforcing", &[], snapshot.enforces);
        self.set("can_stop", &[], snapshot.cannot_stop.is_none());
        self.set("reload_refused", &[], snapshot.reload_refused.is_some());
        for cap in Cap::ALL {
            self.set("cap_reached", &[cap.key()], snapshot.caps_reached.contains(&cap));
        }
        self.set("many_sick", &[], snapshot.many_sick);
        let rows = || snapshot.watched.iter();
        for (state, steps) in [
            ("scored", rows().filter(|row| row.skipped.is_none()).count()),
            ("skipped", rows().filter(|row| row.skipped.is_some()).count()),
            ("under_notice", rows().filter(|row| row.has_notice).count()),
        ] {
            self.set("steps", &[state], steps as f64);
        }
    }

    /// What is wrong, in words that name no job.
    pub fn problems(&self) -> Vec<String> {
        let values = |name| {
            let families = self.gauge(name).collect();
            families.into_iter().flat_map(|mut family| family.take_metric())
        };
        let value = |name| values(name).next().map_or(0, |it| it.get_gauge().get_value() as i64);
        let (at, tick_s) = (value("last_tick_timestamp_seconds"), value("tick_period_seconds"));
        let is_fresh = Snapshot { at, tick_s, ..Snapshot::default() }.is_fresh();
        let failing = values("failing").filter(|it| it.get_gauge().get_value() > 0.0);
        let mut all: Vec<_> =
            failing.map(|it| format!("failing: {}", it.get_label()[0].value())).collect();
        all.extend((!is_fresh).then(|| "no recent tick".to_owned()));
        all.sort();
        all
    }
}

fn enrol<C: Collector + Clone + 'static>(registry: &Registry, it: C) -> prometheus::Result<C> {
    registry.register(Box::new(it.clone())).map(|()| it)
}
