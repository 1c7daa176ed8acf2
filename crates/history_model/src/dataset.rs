//! A history as rows of features, with what became of each job.

use std::hash::Hash;

use anyhow::{Result, ensure};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use scull_cluster::{Accounting, Job, Level, Map, Thresholds, Timestamp};
use scull_engine::{Engine, Finding, Moment};
use scull_hours::{Crossing, Exposure};

use super::{
    feature::{Feature, FeatureSet},
    feature_inputs::FeatureInputs,
    settings::Settings,
    site::Site,
    stakes::Stake,
    sweep::{Case, Fate, sweep},
    track::Class,
};

/// An array, or a job with many steps, weighs no more in a fit than this many lone jobs.
const HEAVIEST_SUBMISSION: f32 = 25.0;
/// Nor does all that one user submits in a day weigh more than this: a loop of sbatch is an array too.
const HEAVIEST_USER_DAY: f32 = 200.0;

pub(crate) struct Sample {
    pub case: Case,
    pub class: Class,
    pub stake: Stake,
}

/// Subsets are lists of sample numbers, in order of submission.
pub(crate) struct Dataset<'a> {
    pub jobs: &'a [Job],
    moment: Moment,
    pub settings: &'a Settings,
    pub features: Vec<Feature>,
    pub samples: Vec<Sample>,
    values: Vec<f32>,
    /// For each job, once the engine has been asked.
    may_stop: Vec<Option<bool>>,
}

impl<'a> Dataset<'a> {
    pub fn empty(
        site: Site<'a>,
        moment: Moment,
        features: Vec<Feature>,
        settings: &'a Settings,
    ) -> Dataset<'a> {
        let (jobs, may_stop) = (site.jobs, vec![None; site.jobs.len()]);
        Dataset { jobs, moment, settings, features, samples: vec![], values: vec![], may_stop }
    }

    pub fn of_history(site: Site<'a>, moment: Moment, settings: &'a Settings) -> Dataset<'a> {
        let features = Feature::catalogue(moment, &settings.sets, site);
        Dataset::of_jobs(site, moment, features, settings, |_| true)
    }

    /// The same in bounded memory. A job is in or out with all of its steps.
    pub fn for_training(site: Site<'a>, moment: Moment, settings: &'a Settings) -> Dataset<'a> {
        let features = Feature::catalogue(moment, &settings.sets, site);
        let cases = |job: &Job| if moment == Moment::Step { job.steps.len() } else { 1 };
        let values = features.len() * site.jobs.iter().map(cases).sum::<usize>();
        let share = (settings.most_values as f64 / values.max(1) as f64).min(1.0);
        let mut rng = ChaCha8Rng::seed_from_u64(0);
        let drawn: Vec<_> = site.jobs.iter().map(|_| rng.random_bool(share)).collect();
        Dataset::of_jobs(site, moment, features, settings, |job| drawn[job])
    }

    pub fn of_jobs(
        site: Site<'a>,
        moment: Moment,
        features: Vec<Feature>,
        settings: &'a Settings,
        is_wanted: impl Fn(usize) -> bool,
    ) -> Dataset<'a> {
        let mut data = Dataset::empty(site, moment, features, settings);
        sweep(site, moment, is_wanted, |case, evidence| {
            let wants_hindsight = settings.sets.iter().any(|set| !FeatureSet::LIVE.contains(set));
            evidence.hindsight = wants_hindsight.then(|| case.hindsight(site.jobs));
            data.push(case, evidence);
            Fate::Ran
        });
        data
    }

    pub fn push(&mut self, case: Case, evidence: &FeatureInputs<'_>) {
        let (job, settings) = (&self.jobs[case.job], self.settings);
        let of_step = |step: usize| Class::of_step(job.steps[step].state);
        let class = case.step.map_or_else(|| Class::of_job(job), of_step);
        self.values.extend(evidence.row(&self.features));
        let may_stop = *self.may_stop[case.job].get_or_insert_with(|| {
            let thresholds = Thresholds::all(1.0);
            let sure = Finding::of_score(1.0, thresholds);
            let (mut engine, at) =
                (Engine::new(settings.engine.clone()), (Moment::Launch, case.time));
            engine.replay_request(at, (job, None), Level::Aggressive, sure).is_ok()
        });
        let mut stake = settings.stakes.of(evidence);
        stake.may_stop = may_stop;
        self.samples.push(Sample { case, class, stake });
    }

    pub fn row(&self, sample: usize) -> &[f32] {
        &self.values[sample * self.features.len()..][..self.features.len()]
    }

    pub fn job(&self, sample: usize) -> &'a Job {
        &self.jobs[self.samples[sample].case.job]
    }

    pub fn failed(&self, sample: usize) -> bool {
        self.samples[sample].class == Class::Failed
    }

    /// Fails if a subset is too small to fit a model on.
    pub fn ensure_enough(&self, subset: &[usize]) -> Result<()> {
        let what = if self.moment == Moment::Step { "srun steps" } else { "jobs" };
        let (fewest, fewest_failures) =
            (5 * self.settings.min_leaf, self.settings.min_leaf.div_ceil(2));
        let (count, failures) =
            (subset.len(), subset.iter().filter(|&&it| self.failed(it)).count());
        ensure!(
            count >= fewest,
            "too little history: {count} finished {what} to learn from, and a model needs {fewest}"
        );
        ensure!(
            failures >= fewest_failures,
            "too few failures: {failures} of {count} {what} failed, and a model needs {fewest_failures}"
        );
        let others = count - failures;
        ensure!(
            others >= fewest_failures,
            "too few {what} that didn't fail: {others} of {count}, and a model needs {fewest_failures}"
        );
        Ok(())
    }

    pub fn by_submission(&self) -> Vec<usize> {
        let mut order: Vec<_> = (0..self.samples.len()).collect();
        order.sort_by_key(|&sample| (self.job(sample).submit, self.samples[sample].case.job));
        order
    }

    /// Cuts a subset this share of the way through it.
    pub fn cut(&self, subset: &[usize], share: f64) -> (Vec<usize>, Vec<usize>) {
        let place = self.boundary(subset, (subset.len() as f64 * share) as usize);
        (self.known_before(subset, place), subset[place..].to_vec())
    }

    /// A place in a subset, moved back so that no job's steps lie on both sides.
    pub fn boundary(&self, subset: &[usize], place: usize) -> usize {
        let Some(&first) = subset.get(place) else { return subset.len() };
        let same_job =
            |&&sample: &&usize| self.samples[sample].case.job == self.samples[first].case.job;
        place - subset[..place].iter().rev().take_while(same_job).count()
    }

    /// The samples before a place whose jobs had ended by then; nobody could have trained on the others.
    pub fn known_before(&self, subset: &[usize], place: usize) -> Vec<usize> {
        let time = subset.get(place).map_or(Timestamp::MAX, |&first| self.job(first).submit);
        subset[..place].iter().copied().filter(|&sample| self.job(sample).end < time).collect()
    }

    pub fn weights(&self, subset: &[usize]) -> Vec<f32> {
        let jobs = || subset.iter().map(|&sample| self.job(sample));
        let mut weights: Vec<_> = jobs().map(|job| 1.0 + job.stands_for as f32).collect();
        cap(&mut weights, jobs().map(|job| job.id.submission()), HEAVIEST_SUBMISSION);
        let user_days = jobs().map(|job| (job.user.as_str(), job.submit.div_euclid(86_400)));
        cap(&mut weights, user_days, HEAVIEST_USER_DAY);
        weights
    }

    /// Scores by sample number, with none for the samples that are not worth stopping.
    pub fn actionable(
        &self,
        subset: &[usize],
        scores: impl Iterator<Item = f32>,
    ) -> Vec<Option<f32>> {
        let mut by_sample = vec![None; self.samples.len()];
        for (&sample, score) in subset.iter().zip(scores) {
            by_sample[sample] =
                self.samples[sample].stake.is_worth_stopping(score).then_some(score);
        }
        by_sample
    }

    /// The jobs of a subset, with a chance to stop wherever `score` gives one.
    pub fn exposures(
        &self,
        subset: &[usize],
        accounting: Accounting,
        score: impl Fn(usize) -> Option<f32>,
    ) -> Vec<Exposure> {
        let mut owners = Map::default();
        let by_job = subset.chunk_by(|&a, &b| self.samples[a].case.job == self.samples[b].case.job);
        let expose = |samples: &[usize]| {
            let job = self.job(samples[0]);
            let next_owner = owners.len() as u32;
            let chance = |&sample: &usize| {
                let crossing = crossing(job, self.samples[sample].case, score(sample)?);
                Some(crossing.chance(job, accounting.unit))
            };
            let exposure = Exposure {
                owner: *owners.entry(job.user.as_str()).or_insert(next_owner),
                time: self.samples[samples[0]].case.time,
                ending: job.ending(accounting),
                hours: job.hours(accounting.unit),
                chances: samples.iter().filter_map(chance).collect(),
            };
            std::iter::repeat_n(exposure, 1 + job.stands_for as usize)
        };
        by_job.flat_map(expose).collect()
    }
}

/// Scales down each group whose weights add up to more than `most`.
pub(crate) fn cap<G: Hash + Eq>(weights: &mut [f32], groups: impl Iterator<Item = G>, most: f32) {
    let mut numbers = Map::default();
    let number = |group| {
        let next = numbers.len();
        *numbers.entry(group).or_insert(next)
    };
    let groups: Vec<_> = groups.map(number).collect();
    let mut totals = vec![0f32; numbers.len()];
    groups.iter().zip(&*weights).for_each(|(&group, weight)| totals[group] += weight);
    for (&group, weight) in groups.iter().zip(weights) {
        *weight *= (most / totals[group]).min(1.0);
    }
}

pub(crate) fn crossing(job: &Job, case: Case, p_failed: f32) -> Crossing {
    // While another step runs, only this one is stopped and the allocation stays.
    let has_company = case
        .step
        .is_some_and(|step| job.steps[..step].iter().rev().any(|other| other.end > case.time));
    let step = case.step.map(|step| job.steps[step].number);
    Crossing::of(job, case.time, step, p_failed, !has_company)
}
