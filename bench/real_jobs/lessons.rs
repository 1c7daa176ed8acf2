//! Adds the real jobs to a simulated history, for the shipped model to be trained on: as they ran,
//! and with hangs, pauses and work on one core put into them.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use scull_cluster::{Ending, Job, State, Timestamp};
use scull_series::{IdlePower, Label, PowerSeries, StepPower, WatchedJob};
use scull_sim::Dice;
use scull_store::Store;

use super::{
    jobs::{self, WORK_BEFORE, WORKING_CORES},
    meter::{self, CPUS, FULL_WATTS, IDLE_ERROR, IDLE_WATTS, Meter, RealPower},
};

/// How the jobs are seen, and how many times in each way.
const VIEWS: [(View, usize); 4] =
    [(View::CoreShows, 12), (View::CoreHidden, 1), (View::IdleUnknown, 2), (View::Exact, 2)];
/// For each hang, so many pauses. They decide how long a lone node must be idle before a hang is
/// the likelier. A few hundred jobs show too few long pauses, so these are longer than theirs.
const PAUSES: usize = 4;
const PAUSE_MINUTES: f32 = 25.0;
const LONG_PAUSES: f32 = 0.015;
const LONG_PAUSE_MINUTES: f32 = 110.0;
/// For each hang, this share of a job that falls to one core for good.
const ON_ONE_CORE: f32 = 0.5;
/// The share of jobs that are put on fewer cores before any of that.
const LIGHTER: f32 = 0.3;
/// What is put in begins within so many minutes of work, since more work changes no signal.
const MOST_WORK_BEFORE: usize = 200;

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
            for Version { cores, ending, rise } in teacher.versions(job, view) {
                let series = teacher.draw(&cores, view, rise);
                lessons.push((jobs::watched(lessons.len(), &series)?, ending));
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
        // Nobody knows whether a job that idled to its end had hung, so that part teaches nothing.
        let Some(&last) = working.last() else { return Vec::new() };
        let mut all = vec![self.version(&[&job[..=last]], Ending::Good)];
        if working.len() <= WORK_BEFORE {
            return all;
        }
        // Few of the jobs use some of their cores, and a hang in one of those must be known too.
        let share = if self.dice.chance(LIGHTER) { self.dice.between(0.1, 0.8) } else { 1.0 };
        let job: Vec<_> = job.iter().map(|&cores| cores.min(1.0).max(share * cores)).collect();
        let before = |dice: &mut Dice| {
            &job[..working[dice.count(WORK_BEFORE / 2, working.len().min(MOST_WORK_BEFORE) - 1)]]
        };
        if self.dice.chance(ON_ONE_CORE) {
            let (work, minutes) = (before(&mut self.dice), self.dice.count(200, 720));
            let mut version = self.version(&[work, &vec![1.0; minutes]], Ending::Good);
            // It is hardest to tell from none where a node's power rises least.
            version.rise = version.rise.min(self.dice.scale(0.8, 5.0));
            all.push(version);
        }
        if matches!(view, View::CoreShows | View::Exact) {
            let (work, minutes) = (before(&mut self.dice), self.dice.count(300, 720));
            let hang = self.rest(minutes, view);
            all.push(self.version(&[work, &hang], Ending::Stalled));
            for _ in 0..PAUSES {
                let is_long = self.dice.chance(LONG_PAUSES);
                let mean = if is_long { LONG_PAUSE_MINUTES } else { PAUSE_MINUTES };
                let (work, minutes) = (before(&mut self.dice), self.dice.wait(mean) as usize);
                let pause = self.rest(minutes, view);
                let later = &job[work.len()..=last.min(work.len() + 20)];
                all.push(self.version(&[work, &pause, later], Ending::Good));
            }
        }
        all
    }

    fn version(&mut self, parts: &[&[f32]], ending: Ending) -> Version {
        let usual_rise = FULL_WATTS / IDLE_WATTS - 1.0;
        let rise = if self.dice.chance(0.5) { usual_rise } else { self.dice.scale(1.0, 5.0) };
        Version { cores: parts.concat(), ending, rise }
    }

    /// A spell of no work. A job's own CPU use leaves out the daemons.
    fn rest(&mut self, minutes: usize, view: View) -> Vec<f32> {
        if view == View::Exact || self.dice.chance(0.5) {
            return vec![0.0; minutes];
        }
        let from = self.dice.below(self.daemons.len());
        self.daemons.iter().copied().cycle().skip(from).take(minutes).collect()
    }

    /// On any hardware, through any meter.
    fn draw(&mut self, cores: &[f32], view: View, rise: f32) -> PowerSeries {
        let dice = &mut self.dice;
        // The signals of CPU use take a reading of 50 for no use, whatever it measures.
        let idle_watts = if dice.chance(0.3) { IDLE_WATTS } else { dice.scale(40.0, 300.0) };
        let core_watts = idle_watts * rise / CPUS as f32;
        let error = if dice.chance(0.8) { dice.between(-1.0, 1.0) } else { dice.noise(0.8) };
        let stated = IdlePower::stated(idle_watts * (1.0 + IDLE_ERROR * error));
        let mut meter = Meter {
            idle_watts,
            full_watts: idle_watts * (1.0 + rise),
            step_watts: if dice.chance(0.35) { core_watts * dice.between(0.1, 1.1) } else { 0.01 },
            known: Some(stated),
            ..Meter::draw(dice)
        };
        let mut cores = cores.to_vec();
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
