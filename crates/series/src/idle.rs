//! The rule that needs no training: stop a step whose nodes have been near idle for too long.

mod by_idle_power;

use std::{fmt, num::NonZeroU32};

use anyhow::{Result, ensure};
use scull_cluster::{Level, Thresholds};
use serde::{Deserialize, Serialize};

use self::by_idle_power::Rests;
use super::{
    Judgement, PowerSeries, SeriesKind,
    follow::Shared,
    kind::QUIET,
    tracker::{Tracker, typical_busy},
};
use crate::{Memory, Scorer};

/// Which of a step's nodes must be near idle.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Scope {
    All,
    Any,
}

/// For how many readings in a row a step may be near idle.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(
    untagged,
    deny_unknown_fields,
    expecting = "ticks must be a number above 0, or a table of them for cautious, balanced and aggressive"
)]
pub enum IdleTicks {
    /// At every level.
    Same(NonZeroU32),
    /// A level that has none only warns.
    #[allow(missing_docs)]
    ByLevel {
        cautious: Option<NonZeroU32>,
        balanced: Option<NonZeroU32>,
        aggressive: Option<NonZeroU32>,
    },
}

/// The times, in minutes, that keep each level's promise on real jobs. docs/results/dynamic.md has the
/// measurement.
const PROMISED_MINUTES: [i64; 3] = [360, 180, 120];

/// The same by a node's idle power. A meter can't see the faint signs of life that CPU use shows in
/// a long pause, and real jobs have gone on after 26 hours of one. So `cautious` must wait much longer.
const PROMISED_MINUTES_BY_IDLE_POWER: [i64; 3] = [2160, 180, 120];

impl IdleTicks {
    /// Those that keep each level's promise, where readings come so often.
    pub fn promised(tick_s: i64) -> IdleTicks {
        IdleTicks::of_minutes(PROMISED_MINUTES, tick_s)
    }

    fn of_minutes(minutes: [i64; 3], tick_s: i64) -> IdleTicks {
        let [cautious, balanced, aggressive] =
            minutes.map(|it| NonZeroU32::new(((60 * it + tick_s - 1) / tick_s) as u32));
        IdleTicks::ByLevel { cautious, balanced, aggressive }
    }

    /// Those of one level.
    pub fn of(self, level: Level) -> Option<u32> {
        let ticks = match (self, level) {
            (_, Level::Off | Level::Notify) => None,
            (IdleTicks::Same(ticks), _) => Some(ticks),
            (IdleTicks::ByLevel { cautious, .. }, Level::Cautious) => cautious,
            (IdleTicks::ByLevel { balanced, .. }, Level::Balanced) => balanced,
            (IdleTicks::ByLevel { aggressive, .. }, Level::Aggressive) => aggressive,
        };
        ticks.map(NonZeroU32::get)
    }

    fn all(self) -> impl Iterator<Item = u32> {
        Level::STOPPING.into_iter().filter_map(move |level| self.of(level))
    }

    /// So many readings as a share of the most that any level allows.
    fn share(self, ticks: u32) -> f32 {
        (ticks as f32 / self.all().max().unwrap_or(u32::MAX) as f32).min(1.0)
    }
}

impl From<u32> for IdleTicks {
    fn from(ticks: u32) -> IdleTicks {
        IdleTicks::Same(NonZeroU32::new(ticks).unwrap_or(NonZeroU32::MIN))
    }
}

/// As the config has it.
impl fmt::Display for IdleTicks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let pair = |level| Some(format!("{level} = {}", self.of(level)?));
        let pairs: Vec<_> = Level::STOPPING.into_iter().filter_map(pair).collect();
        match self {
            IdleTicks::Same(ticks) => ticks.fmt(f),
            IdleTicks::ByLevel { .. } => write!(f, "{{ {} }}", pairs.join(", ")),
        }
    }
}

/// Less than one busy core of the largest node, which real jobs work on for days.
const NO_USE_PERCENT: f32 = 0.1;
/// A step that ends below this share of its busy reading has an idle tail.
const TAIL_SHARE: f32 = 0.6;

/// "All of a step's nodes, or any one of them, near idle for so many readings."
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct IdleRule {
    /// Which nodes.
    pub nodes: Scope,
    /// For how many readings in a row. `None` for the times that keep each level's promise.
    pub ticks: Option<IdleTicks>,
    /// CPU or GPU use is near idle below this.
    pub below_percent: f32,
    /// Power is near idle below this. With `None` it is when a node draws its idle power.
    pub below_watts: Option<f32>,
    /// Either is near idle also below this share of the node's own busy reading in the step.
    pub below_share: Option<f32>,
    /// The seconds from one reading to the next.
    #[serde(skip)]
    pub tick_s: i64,
}

impl Default for IdleRule {
    fn default() -> Self {
        IdleRule {
            nodes: Scope::All,
            ticks: None,
            below_percent: NO_USE_PERCENT,
            below_watts: None,
            below_share: None,
            tick_s: 60,
        }
    }
}

impl IdleRule {
    /// The same rule where readings come so often, with its times counted in those.
    pub fn for_tick(self, tick_s: i64) -> IdleRule {
        IdleRule { tick_s, ..self }
    }

    /// Its times, which are for a reading each minute until [`IdleRule::for_tick`] says otherwise.
    pub fn ticks(&self) -> IdleTicks {
        self.ticks.unwrap_or_else(|| IdleTicks::promised(self.tick_s))
    }

    /// Whether the config gives it a limit for this kind of series.
    fn has_limit_for(&self, kind: SeriesKind) -> bool {
        kind.is_share() || self.below_watts.or(self.below_share).is_some()
    }

    /// Whether it sets this series against its nodes' idle power. A limit in the config comes first.
    fn goes_by_idle_power(&self, series: &PowerSeries) -> bool {
        series.knows_idle() && !self.has_limit_for(series.kind())
    }

    fn ticks_for(&self, series: &PowerSeries) -> IdleTicks {
        match self.ticks {
            None if self.goes_by_idle_power(series) => {
                IdleTicks::of_minutes(PROMISED_MINUTES_BY_IDLE_POWER, self.tick_s)
            }
            _ => self.ticks(),
        }
    }

    /// Whether a reading is near idle, for a node with this busy reading.
    fn is_idle(&self, kind: SeriesKind, reading: f32, busy: f32) -> bool {
        let own_limit = if kind.is_share() { Some(self.below_percent) } else { self.below_watts };
        let by_share = self.below_share.map(|share| share * kind.value(busy));
        own_limit.into_iter().chain(by_share).any(|limit| kind.value(reading) < limit)
    }

    /// At each tick, for how many readings the step has been near idle.
    pub fn idle_ticks(&self, series: &PowerSeries) -> Vec<u32> {
        if !self.goes_by_idle_power(series) {
            return self.idle_ticks_as(series.kind(), series);
        }
        let mut rests = Rests::default();
        (1..=series.ticks()).map(|age| rests.catch_up(self.nodes, series, age)).collect()
    }

    fn idle_ticks_as(&self, kind: SeriesKind, series: &PowerSeries) -> Vec<u32> {
        let (mut longest, typical) = (vec![0; series.ticks()], typical_busy(series));
        let mut raise = |readings: &[f32]| {
            let mut node = IdleNode::default();
            for ((longest, &reading), &typical) in longest.iter_mut().zip(readings).zip(&typical) {
                node.push(self, kind, reading, typical);
                *longest = node.spell().max(*longest);
            }
        };
        match self.nodes {
            // All are near idle when the busiest is, even if one of them never had work.
            Scope::All => raise(&series.highest(0..series.ticks())),
            Scope::Any => series.rows().for_each(raise),
        }
        longest
    }

    /// Fails if a limit makes no sense.
    pub fn validate(&self) -> Result<()> {
        ensure!(self.ticks().all().next().is_some(), "the idle rule's ticks names no level");
        let share = self.below_share.unwrap_or(0.5);
        ensure!(
            share > 0.0 && share < 1.0,
            "the idle rule's below_share is {share}, not between 0 and 1"
        );
        let watts = self.below_watts.unwrap_or(1.0);
        ensure!(
            watts > 0.0 && watts.is_finite(),
            "the idle rule's below_watts is {watts}, not above 0"
        );
        let percent = self.below_percent;
        ensure!(
            percent > 0.0 && percent <= 100.0 * QUIET,
            "the idle rule's below_percent is {percent}; it must be above 0 and at most 5"
        );
        Ok(())
    }

    /// Its score is the threshold of the mildest level whose time has passed.
    fn after(&self, ticks: u32, allowed: IdleTicks) -> Judgement {
        let has_passed = |level: &Level| allowed.of(*level).is_some_and(|most| ticks >= most);
        let passed = Level::STOPPING.into_iter().filter(has_passed);
        let stop_score = passed.filter_map(|level| self.thresholds().of(level)).fold(0.0, f32::max);
        Judgement::Lasted { ticks, stop_score }
    }
}

/// An admin who sets it up has chosen it, so it needs no trust.
impl Scorer for IdleRule {
    fn name(&self) -> &str {
        "idle-rule"
    }

    fn thresholds(&self) -> Thresholds {
        let [cautious, balanced, aggressive] =
            Level::STOPPING.map(|level| Some(self.ticks().share(self.ticks().of(level)?)));
        Thresholds { cautious, balanced, aggressive }
    }

    fn ticks_allowed(&self, level: Level, series: &PowerSeries) -> Option<u32> {
        self.ticks_for(series).of(level)
    }

    /// A job's own use shows lighter work than a meter can, so idle power comes last.
    fn choose(&self, all: &[&PowerSeries]) -> Option<usize> {
        let by_limit = all.iter().position(|series| self.has_limit_for(series.kind()));
        by_limit.or_else(|| all.iter().position(|series| series.knows_idle()))
    }

    fn is_validated_for(&self, _: SeriesKind) -> bool {
        true
    }

    fn score_latest(&self, series: &PowerSeries, memory: &mut Memory) -> Result<Judgement> {
        let (rests, spell) = memory.state::<(Rests, IdleSpell)>();
        let ticks = match self.goes_by_idle_power(series) {
            true => rests.catch_up(self.nodes, series, series.ticks()),
            false => spell.catch_up(self, series),
        };
        Ok(self.after(ticks, self.ticks_for(series)))
    }

    fn score_every_tick(&self, series: &PowerSeries) -> Result<Vec<Judgement>> {
        let allowed = self.ticks_for(series);
        Ok(self.idle_ticks(series).into_iter().map(|ticks| self.after(ticks, allowed)).collect())
    }
}

/// The idle rule's count.
#[derive(Default)]
struct IdleSpell {
    shared: Shared,
    nodes: Vec<IdleNode>,
}

impl IdleSpell {
    /// For how many readings the step has been near idle at its latest tick.
    fn catch_up(&mut self, rule: &IdleRule, series: &PowerSeries) -> u32 {
        let is_any = rule.nodes == Scope::Any;
        self.nodes.resize(if is_any { series.nodes().len() } else { 1 }, IdleNode::default());
        while let Some((tick, highest, typical)) = self.shared.next(series) {
            for (node, row) in self.nodes.iter_mut().zip(series.rows()) {
                node.push(rule, series.kind(), if is_any { row[tick] } else { highest }, typical);
            }
        }
        self.nodes.iter().map(IdleNode::spell).max().unwrap_or(0)
    }
}

/// One node under a rule.
#[derive(Clone, Default)]
struct IdleNode {
    tracker: Tracker,
    spell: u32,
}

impl IdleNode {
    pub fn push(&mut self, rule: &IdleRule, kind: SeriesKind, reading: f32, typical_busy: f32) {
        self.tracker.push(reading, typical_busy);
        if !reading.is_nan() {
            let is_idle = rule.is_idle(kind, reading, self.tracker.busy_watts);
            self.spell = if is_idle { self.spell + 1 } else { 0 };
        }
    }

    /// Nothing while it is masked.
    pub fn spell(&self) -> u32 {
        if self.tracker.is_masked() { 0 } else { self.spell }
    }
}

impl IdleRule {
    /// Such as `any node under 60% for 30 min`.
    pub fn words(&self, tick_s: u64) -> String {
        let nodes = if self.nodes == Scope::All { "all nodes" } else { "any node" };
        let share = self.below_share.map(|share| format!("{:.0}%", share * 100.0));
        let watts = self.below_watts.map(|watts| format!("{watts} W"));
        let limits: Vec<_> = share.into_iter().chain(watts).collect();
        let limits = if limits.is_empty() {
            format!("{}% use or at idle power", self.below_percent)
        } else {
            limits.join(" or ")
        };
        let mut times: Vec<_> = self
            .ticks()
            .all()
            .map(|it| scull_cluster::span(f64::from(it) * tick_s as f64))
            .collect();
        times.dedup();
        format!("{nodes} under {limits} for {}", times.join(" / "))
    }
}

/// For how many of its last ticks some node of the step was near idle.
pub fn idle_tail(series: &PowerSeries) -> u32 {
    let rule = IdleRule { nodes: Scope::Any, below_share: Some(TAIL_SHARE), ..IdleRule::default() };
    // On the model's scale, so that a label means the same for every kind.
    rule.idle_ticks_as(SeriesKind::Watts, series).last().copied().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUSY: &[(f32, usize)] = &[(200.0, 20)];
    const HUNG: &[(f32, usize)] = &[(200.0, 12), (50.0, 8)];
    const NEVER_BUSY: &[(f32, usize)] = &[(50.0, 20)];

    fn last(rule: IdleRule, nodes: &[&[(f32, usize)]]) -> u32 {
        rule.idle_ticks(&PowerSeries::of_runs(nodes))[19]
    }

    #[test]
    fn all_needs_every_node_idle_and_any_needs_one_that_fell() {
        let all = IdleRule { below_share: Some(0.6), ..IdleRule::default() };
        let any = IdleRule { nodes: Scope::Any, ..all };
        assert_eq!((last(all, &[BUSY, HUNG]), last(any, &[BUSY, HUNG])), (0, 8));
        assert_eq!(last(all, &[NEVER_BUSY, HUNG]), 8);
        assert_eq!(last(any, &[NEVER_BUSY, BUSY]), 0);
        assert_eq!(last(IdleRule { below_watts: Some(60.0), ..any }, &[NEVER_BUSY, BUSY]), 20);
    }

    #[test]
    fn by_default_only_no_use_at_all_is_idle_and_watts_never_speak_of_use() {
        let of_cpus = |rule: IdleRule, share| {
            let runs = [(200.0, 12), (crate::from_share(share), 8)];
            rule.idle_ticks(&PowerSeries::of_runs(&[&runs]).of_kind(SeriesKind::CpuUse))[19]
        };
        let shipped = IdleRule::default();
        assert_eq!([0.0, 1.0 / 512.0].map(|share| of_cpus(shipped, share)), [8, 0]);
        assert_eq!(of_cpus(IdleRule { below_watts: Some(150.0), ..shipped }, 0.04), 0);
        assert_eq!(last(shipped, &[HUNG]), 0);
        let ticks =
            |tick_s| Level::STOPPING.map(|level| shipped.for_tick(tick_s).ticks().of(level));
        assert_eq!([60, 30].map(ticks), [[360, 180, 120].map(Some), [720, 360, 240].map(Some)]);
    }

    #[test]
    fn with_no_limit_in_watts_it_goes_by_idle_power_where_one_core_would_show() {
        let last = |core_shows_from, nodes: &[&[(f32, usize)]]| {
            let idle = crate::IdlePower { watts: 50.0, core_shows_from };
            let series = PowerSeries::of_runs(nodes).with_idle(|_| Some(idle));
            IdleRule::default().idle_ticks(&series)[19]
        };
        assert_eq!([0.0, 190.0, 210.0].map(|from| last(from, &[HUNG])), [8, 8, 0]);
        assert_eq!(last(0.0, &[HUNG, BUSY]), 0);
        assert_eq!(last(0.0, &[&[(200.0, 12), (59.0, 8)]]), 0, "one core");
        assert_eq!(last(0.0, &[&[(51.0, 1), (50.0, 19)]]), 5, "it never worked");
        assert_eq!(last(0.0, &[NEVER_BUSY]), 0, "a frozen meter");
    }

    #[test]
    fn a_silent_sensor_is_never_idle() {
        let series = PowerSeries::of_runs(&[BUSY, &[(200.0, 5), (50.0, 5), (0.0, 10)]]);
        assert_eq!(idle_tail(&series), 0);
    }

    #[test]
    fn a_limit_in_watts_adds_to_the_share() {
        let (below_watts, below_share, ticks) = (Some(30.0), Some(0.6), Some(30.into()));
        let rule = IdleRule { below_watts, below_share, ticks, ..IdleRule::default() };
        assert_eq!(last(rule, &[HUNG]), 8);
        assert_eq!(rule.words(60), "all nodes under 60% or 30 W for 30 min");
    }
}
