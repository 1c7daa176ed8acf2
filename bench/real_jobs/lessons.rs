//! Adds the real jobs to a simulated history, for the shipped model to be trained on: as they ran,
//! and with hangs, pauses and work on one core put into them.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use scull_cluster::{Ending, Job, State, Timestamp};
use scull_series::{IdlePower, Label, PowerSeries, StepPower, WatchedJob};
use scull_sim::Dice;
use scull_store::Store;

use super::{
    jobs::{self, WORK_BEFORE, WORK_LEFT, WORKING_CORES},
    meter::{self, CPUS, FULL_WATTS, IDLE_ERROR, IDLE_WATTS, Meter, RealPower},
};

/// How the jobs are seen, and how many times in each way.
const VIEWS: [(View, usize); 4] =
    [(View::CoreShows, 14), (View::CoreHidden, 1), (View::IdleUnknown, 3), (View::Exact, 3)];
/// The share of those times in which a job is also taught as it ran.
const AS_RUN: f32 = 0.5;
/// For each hang, so many pauses. They decide how long a lone node must be idle before a hang is
/// the likelier. A few hundred jobs show too few long pauses, so these are longer than theirs.
const PAUSES: usize = 4;
const PAUSE_MINUTES: f32 = 25.0;
/// A job's own use is exact, and the idle rule serves it well, so the model need not hurry there.
const EXACT_PAUSE_MINUTES: f32 = 40.0;
/// This share of the pauses last as long as a hang. Three real jobs in a thousand rest for seven hours
/// or more and go on, and a meter can't tell those from hangs. So a lone node's score must level off
/// below the threshold of `cautious`.
const LONG_PAUSES: f32 = 0.008;
/// A job's own use does show faint life in such a pause. At no use at all, the longest end here.
const LONG_EXACT_PAUSE_MINUTES: [f32; 2] = [200.0, 290.0];
/// Where idle power is of no help, this share of jobs get a pause as long as a hang.
const LONG_UNCLEAR_PAUSES: f32 = 0.3;
/// For each hang, this share of a job that falls to one core for good.
const ON_ONE_CORE: f32 = 0.5;
/// And this share of one that waits for long before it first works.
const WAITS_FIRST: f32 = 0.1;
/// The share of jobs that are put on fewer cores before any of that.
const LIGHTER: f32 = 0.3;
/// What is put in begins within so many minutes, since more work changes no signal.
const MOST_WORK_BEFORE: usize = 300;
const WORK_AFTER: usize = 15;
const USUAL_RISE: f32 = FULL_WATTS / IDLE_WATTS - 1.0;

#[derive(Clone, Copy, PartialEq)]
enum View {
    /// Through a meter, on a node whose idle power is known and on which one core shows.
    CoreShows,
    /// The same on a node of so many cores that one may not show.
    CoreHidden,
    IdleUnknown,
    /// As the job's own CPU use.
    Exact,
}

/// One version of a job.
struct Version {
    cores: Vec<f32>,
    ending: Ending,
    /// By what share its node draws more at full load than when idle.
    rise: f32,
    /// By what share its node's idle power is overstated.
    error: f32,
}

struct Teacher<'a> {
    real: &'a RealPower,
    daemons: Vec<f32>,
    dice: Dice,
}

/// Spreads them over the history's own period, and says how many it added.
pub fn add_to(state_dir: &Path, cores: &[Vec<f32>], real: &RealPower) -> Result<usize> {
    let store = Store::open_existing(state_dir)?;
    ensure!(store.is_simulated()?, "{} holds no simulated history", state_dir.display());
    let submits: Vec<_> = store.history()?.iter().map(|job| job.submit).collect();
    let mut teacher = Teacher { real, daemons: jobs::daemons(cores), dice: Dice::new(1) };
    let mut lessons = Vec::new();
    for (view, times) in VIEWS {
        for job in std::iter::repeat_n(cores, times).flatten() {
            for version in teacher.versions(job, view) {
                let series = teacher.draw(&version, view);
                lessons.push((jobs::watched(lessons.len(), &series)?, version.ending));
            }
        }
    }
    let count = lessons.len();
    store.in_turns(lessons.into_iter().zip(submits.len() + 1..), |((watched, ending), id)| {
        put(&store, watched, ending, (id, *teacher.dice.pick(&submits)))
    })?;
    Ok(count)
}

fn put(
    store: &Store,
    WatchedJob { job, mut steps, .. }: WatchedJob,
    ending: Ending,
    (id, start): (usize, Timestamp),
) -> Result<()> {
    let state = if ending == Ending::Good { State::Completed } else { State::Timeout };
    let (id, user) = (id.to_string().into(), format!("real{:03}", id % 100).as_str().into());
    let job =
        Job { id, user, submit: start, start: Some(start), end: start + job.end, state, ..job };
    store.put_job(&job)?;
    store.put_label(
        &job.id,
        start,
        &Label { ending, cause: "drawn from a real job".to_owned() },
    )?;
    let power = steps.pop().context("a job has no power")?;
    store.put_step_power(&job.id, &StepPower { start, ..power })
}

impl Teacher<'_> {
    fn versions(&mut self, job: &[f32], view: View) -> Vec<Version> {
        let working = jobs::working(job);
        // Nobody knows whether a job with next to no work left had hung, so that part is left out.
        let Some(sure) = working.len().checked_sub(WORK_LEFT) else { return Vec::new() };
        let (working, last) = (&working[..=sure], working[sure] + WORK_LEFT - 1);
        let mut all = Vec::new();
        if self.dice.chance(AS_RUN) {
            all.push(self.version(&[&job[..=last]], Ending::Good));
        }
        if self.dice.chance(WAITS_FIRST) {
            let minutes = self.dice.count(60, 720);
            let wait = self.rest(minutes, view);
            all.push(self.version(&[&wait, &job[working[0]..][..WORK_LEFT]], Ending::Good));
        }
        // Few of the jobs use some of their cores, and a hang in one of those must be known too.
        let share = if self.dice.chance(LIGHTER) { self.dice.between(0.1, 0.8) } else { 1.0 };
        // A short job's work is repeated, so that long work of every kind is seen to hang.
        let work = job[working[0]..=last].iter().cycle().take(MOST_WORK_BEFORE + WORK_AFTER);
        let job: Vec<_> = work.map(|&cores| cores.min(1.0).max(share * cores)).collect();
        let before = |dice: &mut Dice| &job[..dice.count(WORK_BEFORE, MOST_WORK_BEFORE)];
        if self.dice.chance(ON_ONE_CORE) || matches!(view, View::CoreHidden | View::IdleUnknown) {
            let (work, minutes) = (before(&mut self.dice), self.dice.count(200, 720));
            // A job's own use shows one core of a much larger node too.
            let core = if view == View::Exact { self.dice.scale(0.04, 1.0) } else { 1.0 };
            let mut version = self.version(&[work, &vec![core; minutes]], Ending::Good);
            // It is hardest to tell from none where power rises least and idle is overstated.
            let was_busy = work.iter().any(|&cores| cores > CPUS as f32 / 2.0);
            if view == View::CoreShows && was_busy && self.dice.chance(0.6) {
                version.rise = self.dice.scale(0.85, 1.6);
                version.error = IDLE_ERROR * self.dice.between(0.0, 1.0).sqrt();
            }
            all.push(version);
        }
        if view != View::CoreShows && self.dice.chance(LONG_UNCLEAR_PAUSES) {
            let (work, minutes) = (before(&mut self.dice), self.hang_minutes());
            let pause = self.daemons_alone(minutes);
            all.push(self.version(&[work, &pause], Ending::Good));
        }
        if matches!(view, View::CoreShows | View::Exact) {
            let (work, minutes) = (before(&mut self.dice), self.hang_minutes());
            let hang = self.rest(minutes, view);
            all.push(self.version(&[work, &hang], Ending::Stalled));
            for _ in 0..PAUSES {
                let [shortest, longest] = LONG_EXACT_PAUSE_MINUTES;
                let minutes = match (view, self.dice.chance(LONG_PAUSES)) {
                    (View::Exact, true) => self.dice.between(shortest, longest) as usize,
                    (View::Exact, false) => self.dice.wait(EXACT_PAUSE_MINUTES) as usize,
                    (_, true) => self.hang_minutes(),
                    (_, false) => self.dice.wait(PAUSE_MINUTES) as usize,
                };
                let work = before(&mut self.dice);
                let pause = self.rest(minutes, view);
                let later = &job[work.len()..][..WORK_AFTER];
                all.push(self.version(&[work, &pause, later], Ending::Good));
            }
        }
        all
    }

    fn version(&mut self, parts: &[&[f32]], ending: Ending) -> Version {
        let rise = if self.dice.chance(0.5) { USUAL_RISE } else { self.dice.scale(1.0, 4.0) };
        // Where one core stands out well, a larger error must do no harm either.
        let is_rough = rise > 2.0 && self.dice.chance(0.2);
        let error = if is_rough { self.dice.noise(1.0) } else { self.dice.between(-1.0, 1.0) };
        Version { cores: parts.concat(), ending, rise, error: IDLE_ERROR * error }
    }

    fn hang_minutes(&mut self) -> usize {
        if self.dice.chance(0.12) { self.dice.count(720, 2900) } else { self.dice.count(240, 720) }
    }

    /// A spell of no work. A job's own CPU use leaves out the daemons.
    fn rest(&mut self, minutes: usize, view: View) -> Vec<f32> {
        if view == View::Exact || self.dice.chance(0.7) {
            return vec![0.0; minutes];
        }
        self.daemons_alone(minutes)
    }

    fn daemons_alone(&mut self, minutes: usize) -> Vec<f32> {
        let from = self.dice.below(self.daemons.len());
        self.daemons.iter().copied().cycle().skip(from).take(minutes).collect()
    }

    /// On any hardware, through any meter.
    fn draw(&mut self, version: &Version, view: View) -> PowerSeries {
        let (dice, rise) = (&mut self.dice, version.rise);
        // The signals of CPU use take a reading of 50 for no use, whatever it measures.
        let idle_watts = if dice.chance(0.3) { IDLE_WATTS } else { dice.scale(40.0, 300.0) };
        let core_watts = idle_watts * rise / CPUS as f32;
        let stated = IdlePower::stated(idle_watts * (1.0 + version.error));
        let mut meter = Meter {
            idle_watts,
            full_watts: idle_watts * (1.0 + rise),
            step_watts: if dice.chance(0.35) { core_watts * dice.between(0.1, 1.1) } else { 0.01 },
            known: Some(stated),
            ..Meter::draw(dice)
        };
        let mut cores = version.cores.clone();
        match view {
            View::Exact => return meter::exact(&cores),
            View::CoreShows => {}
            View::IdleUnknown => meter.known = None,
            View::CoreHidden => {
                // A few busy cores are a smaller share of a larger node.
                let share = dice.scale(0.06, 0.4);
                cores
                    .iter_mut()
                    .filter(|it| **it < 4.0 * WORKING_CORES)
                    .for_each(|it| *it *= share);
                meter.known = Some(IdlePower { core_shows_from: f32::INFINITY, ..stated });
            }
        }
        if dice.chance(0.6) {
            return meter.read(&cores, self.real.noise(dice));
        }
        let noise = if dice.chance(0.1) { 0.0 } else { dice.scale(0.003, 0.06) };
        meter.read(&cores, std::iter::repeat_with(|| 1.0 + dice.noise(noise)))
    }
}
