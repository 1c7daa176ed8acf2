//! The record of a warning or a stop, written before scull acts on it.

use std::time::Duration;

use scull_cluster::{
    ActiveJob, Level, Meter, Outcome, RawJobId, Record, Resources, Run, TargetId, Timestamp,
    Verdict,
};
use scull_progress::{Answer, State};
use scull_series::SeriesKind;
use serde::{Deserialize, Serialize};

use crate::{Action, Brake, Cap, Finding, GpuWaste, JobPolicy, Topic, Work};

/// How long after the plugin asks a job may reach the queue.
pub const SUBMIT_DELAY_S: i64 = 10;

/// When a job is judged.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Moment {
    /// In sbatch or salloc, before the job exists.
    Submit,
    /// Just before its script runs.
    Launch,
    /// Just before an srun step runs.
    Step,
    /// While it runs, on its power.
    Tick,
}

impl Moment {
    /// The moments of the static policy.
    pub const STATIC: [Moment; 3] = [Moment::Submit, Moment::Launch, Moment::Step];

    /// Its name in the config and the output.
    pub fn name(self) -> &'static str {
        match self {
            Moment::Submit => "submit",
            Moment::Launch => "launch",
            Moment::Step => "step",
            Moment::Tick => "tick",
        }
    }

    /// The same in a sentence.
    pub fn when(self) -> &'static str {
        ["at submission", "at its start", "before a step", "while it ran"][self as usize]
    }

    /// The policy that decides at this moment.
    pub fn policy(self) -> &'static str {
        if self == Moment::Tick { "dynamic" } else { "static" }
    }
}

/// What a stop ends.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    /// The job, with all its components.
    #[default]
    Job,
    /// The step alone; the allocation stays.
    Step,
}

impl Scope {
    /// Its name in the config and the output.
    pub fn name(self) -> &'static str {
        if self == Scope::Job { "job" } else { "step" }
    }
}

/// The probe's evidence for a decision.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ProbeEvidence {
    /// The job's state, its suspects and its stacks.
    #[serde(flatten)]
    pub answer: Answer,
    /// How long that state may last at the job's level. `None` if it is never stopped for it.
    pub stop_after_s: Option<u64>,
}

/// The GPUs' evidence for a decision.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct GpuEvidence {
    /// What was found.
    pub waste: GpuWaste,
    /// How long that may last at the job's level. `None` if it is never stopped for it.
    pub stop_after_s: Option<u64>,
}

/// A warning or a stop, with all that is needed to explain it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Decision {
    /// When it was made.
    pub at: Timestamp,
    /// At which moment of the job's life.
    pub moment: Moment,
    /// `None` at submit, when no job exists yet.
    pub job: Option<Run>,
    /// The job's own number, which its script sees.
    pub raw_id: Option<RawJobId>,
    /// `None` for a job that was judged as a whole.
    pub step: Option<u32>,
    /// The job's owner.
    pub user: String,
    /// The job's name.
    pub name: String,
    /// A digest of its script or command, where that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub work: Option<String>,
    /// Empty if it isn't known, as at submit where Slurm will choose it.
    #[serde(default)]
    pub account: String,
    /// The same.
    #[serde(default)]
    pub partition: String,
    /// What the job holds. At submit, what it asked for, with 0 for what it didn't say.
    pub resources: Resources,
    /// `None` if there is none, or it isn't known.
    pub time_limit_s: Option<i64>,
    /// The level that applied.
    pub level: Level,
    /// The name of the model or the rule.
    pub model: String,
    /// The model's score. A rule has none.
    pub p_failed: Option<f32>,
    /// Whether that score only ranks jobs, and is no chance.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_uncalibrated: bool,
    /// For a rule, how long what it looks for had lasted.
    pub lasted_s: Option<i64>,
    /// For the idle rule, the time that the level allows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop_after_s: Option<u64>,
    /// The level's threshold; `None` for a rule, and for a level that only notifies.
    pub threshold: Option<f32>,
    /// Never `Pass`: those aren't recorded.
    pub verdict: Verdict,
    /// What a stop ends.
    pub scope: Scope,
    /// What a stop of the job is.
    #[serde(default)]
    pub action: Action,
    /// The evidence in plain words.
    pub reason: String,
    /// What the model saw: each feature's value, or the quietest nodes' readings at their last 30
    /// ticks, after up to 20 means over the time before. `None` is a gap.
    pub inputs: Vec<(String, Vec<Option<f32>>)>,
    /// What those readings measure. A share of full load is on the model's scale here.
    #[serde(default)]
    pub series: SeriesKind,
    /// What the probes saw, with the stacks, where it rests on that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub progress: Option<Box<ProbeEvidence>>,
    /// What its GPUs showed, where it rests on that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpus: Option<GpuEvidence>,
    /// For a requeue, the suspect node that the job was then kept off.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub excluded: Option<String>,
    /// Why a score that reached the threshold only got a warning.
    pub held: Option<Brake>,
    /// Which cap that was, if it was one.
    pub cap: Option<Cap>,
    /// Why a stop that was announced was not made.
    pub called_off: Option<String>,
    /// For a stop, the chance that it had of being spared.
    pub spare_chance: Option<f32>,
    /// Whether the job was sent the warning signal that it asked for.
    #[serde(default)]
    pub signalled: bool,
    /// Whether its batch shell was paused for that, since the signal would have killed it.
    #[serde(default)]
    pub script_paused: bool,
    /// How far it got.
    pub outcome: Outcome,
    /// When the outcome last changed.
    pub outcome_at: Timestamp,
}

impl Record for Decision {
    const KIND: &str = "decision";
}

impl Decision {
    /// What a finding calls for on the whole job, before any brake.
    pub fn new(
        at: Timestamp,
        moment: Moment,
        job: &ActiveJob,
        step: Option<u32>,
        policy: &JobPolicy,
        finding: Finding,
    ) -> Decision {
        let (exists, strength) = (moment != Moment::Submit, finding.strength);
        let verdict = strength.verdict(policy.level);
        // An owner is not threatened with a stop that a brake already rules out.
        let stop_after = strength
            .stop_after(policy.level)
            .filter(|_| finding.held.is_none() || verdict == Verdict::Stop);
        let stop_after_s = stop_after.map(|time| time.as_secs());
        Decision {
            at,
            moment,
            job: exists.then(|| job.run()),
            raw_id: exists.then_some(job.raw_id),
            step,
            user: job.user.clone(),
            name: job.name.clone(),
            work: policy.work.as_deref().map(str::to_owned),
            account: job.account.clone(),
            partition: job.partition.clone(),
            resources: job.resources,
            time_limit_s: job.time_limit_s,
            level: policy.level,
            model: finding.detector.to_string(),
            p_failed: strength.p_failed(),
            is_uncalibrated: finding.is_uncalibrated,
            lasted_s: strength.lasted_s(),
            stop_after_s: stop_after_s.filter(|_| finding.topic() == Topic::default()),
            threshold: strength.threshold(policy.level),
            verdict,
            scope: Scope::Job,
            action: policy.action,
            reason: finding.reason,
            inputs: finding.inputs,
            series: finding.series,
            progress: finding
                .progress
                .map(|answer| Box::new(ProbeEvidence { answer: *answer, stop_after_s })),
            gpus: finding.gpus.map(|waste| GpuEvidence { waste, stop_after_s }),
            excluded: None,
            held: None,
            cap: None,
            called_off: None,
            spare_chance: None,
            signalled: false,
            script_paused: false,
            outcome: Outcome::Acting,
            outcome_at: at,
        }
    }

    /// The state in which the probes found its job, where it rests on that.
    pub fn state(&self) -> Option<State> {
        self.progress.as_ref().map(|it| it.answer.state)
    }

    /// What it is about, where that is not a series.
    pub fn topic(&self) -> Topic {
        (self.state(), self.gpus.map(|it| it.waste))
    }

    /// Whether it rests on how long the whole job has been in some state, and not on a score.
    pub fn is_timed(&self) -> bool {
        self.topic() != Topic::default()
    }

    /// For a rule, the time after which its level stops a job.
    pub fn stop_after(&self) -> Option<Duration> {
        let of_probes = self.progress.as_ref().and_then(|evidence| evidence.stop_after_s);
        let of_gpus = self.gpus.and_then(|evidence| evidence.stop_after_s);
        of_probes.or(of_gpus).or(self.stop_after_s).map(Duration::from_secs)
    }

    /// Whose work it is about.
    pub fn work(&self) -> Work<'_> {
        Work { user: &self.user, name: &self.name, digest: self.work.as_deref() }
    }

    /// Whether a policy still calls for its action.
    pub(crate) fn is_allowed_by(&self, policy: &JobPolicy) -> bool {
        self.action == policy.action
            || self.state().is_some_and(|state| self.action == policy.action_for(state))
    }

    /// Whether a stop restarts a stuck job.
    pub fn restarts(&self) -> bool {
        self.state() == Some(State::Stuck)
            && (self.action, self.scope) == (Action::Requeue, Scope::Job)
    }

    /// What it is about; `None` at submit.
    pub fn target(&self) -> Option<TargetId> {
        Some(TargetId { run: self.job.clone()?, step: self.step })
    }

    /// The job into whose output its owner is told. A record from before raw ids were kept has
    /// none for an array task.
    pub fn output_job(&self) -> Option<RawJobId> {
        let id = &self.job.as_ref()?.id;
        id.leader().or(self.raw_id).or(id.parse().ok().map(RawJobId))
    }

    /// As shadow mode keeps it, which is only once it would have been done.
    pub fn in_shadow(&self) -> Option<Decision> {
        let (outcome, signalled, script_paused) = (Outcome::Shadow, false, false);
        (self.outcome == Outcome::Done).then(|| Decision {
            outcome,
            signalled,
            script_paused,
            ..self.clone()
        })
    }

    /// As an engine in this mode recalls it: each mode goes by its own decisions alone.
    pub fn recalled(self, enforces: bool) -> Option<Decision> {
        let is_open = matches!(self.outcome, Outcome::Grace | Outcome::Acting);
        match (self.outcome, enforces) {
            (Outcome::Shadow, false) => Some(Decision { outcome: Outcome::Done, ..self }),
            (Outcome::Shadow, true) => None,
            _ => (enforces || is_open).then_some(self),
        }
    }

    /// Whether scull ended, or may have ended, the work.
    pub fn stopped(&self) -> bool {
        self.verdict == Verdict::Stop && self.outcome.is_live()
    }

    /// Whether only shadow mode kept scull from ending the work.
    pub fn stopped_in_shadow(&self) -> bool {
        self.verdict == Verdict::Stop && self.outcome == Outcome::Shadow
    }
}

impl Decision {
    /// The most seconds that a stop could save, lose and deny: `None` where the job has no time
    /// limit or its size isn't known.
    pub fn most_seconds(&self) -> [Option<i64>; 3] {
        let used_s = self.job.as_ref().map_or(0, |run| self.outcome_at - run.start).max(0);
        let limit_s = self.time_limit_s.filter(|_| self.resources.cpus > 0);
        let whole_s = limit_s.map(|limit_s| limit_s.max(used_s));
        [whole_s.map(|whole_s| whole_s - used_s), Some(used_s), whole_s]
    }

    /// The same in hours, and infinite where there is no bound.
    pub fn most_hours(&self, unit: impl Meter) -> [f64; 3] {
        self.most_seconds()
            .map(|most| most.map_or(f64::INFINITY, |s| self.resources.hours(unit, s)))
    }
}
