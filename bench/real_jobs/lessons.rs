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

/// How the jobs are seen, each once for every time that it is named here.
const VIEWS: [View; 8] = {
    use View::*;
    [CoreShows, CoreShows, CoreShows, CoreShows, CoreShows, CoreHidden, IdleUnknown, Exact]
};
/// For each hang, so many pauses. They decide how long a lone node must be idle before a hang is
/// the likelier. A few hundred jobs show too few long pauses, so these are longer than theirs.
const PAUSES: usize = 4;
const PAUSE_MINUTES: f32 = 30.0;
const LONG_PAUSES: f32 = 0.03;
const LONG_PAUSE_MINUTES: f32 = 110.0;
/// For each hang, this share of a job that falls to one core for good.
const ON_ONE_CORE: f32 = 0.5;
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
    for (view, job) in VIEWS.into_iter().flat_map(|view| cores.iter().map(move |job| (view, job))) {
        for (cores, ending) in teacher.versions(job, view) {
            lessons.push((jobs::watched(lessons.len(), &teacher.draw(&cores, view))?, ending));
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
    /// The cores in use in each version of a job, and how that version ends.
    fn versions(&mut self, job: &[f32], view: View) -> Vec<(Vec<f32>, Ending)> {
        let working = jobs::working(job);
        // Nobody knows whether a job that idled to its end had hung, so that part teaches nothing.
        let Some(&last) = working.last() else { return Vec::new() };
        let mut all = vec![(job[..=last].to_vec(), Ending::Good)];
        if working.len() <= WORK_BEFORE {
            return all;
        }
        let onset = |dice: &mut Dice| {
            working[dice.count(WORK_BEFORE / 2, working.len().min(MOST_WORK_BEFORE) - 1)]
        };
        if self.dice.chance(ON_ONE_CORE) {
            let (onset, minutes) = (onset(&mut self.dice), self.dice.count(200, 720));
            all.push(([&job[..onset], &vec![1.0; minutes]].concat(), Ending::Good));
        }
        if matches!(view, View::CoreShows | View::Exact) {
            let (hang, minutes) = (onset(&mut self.dice), self.dice.count(360, 720));
            all.push(([&job[..hang], &self.rest(minutes, view)].concat(), Ending::Stalled));
            for _ in 0..PAUSES {
                let is_long = self.dice.chance(LONG_PAUSES);
                let mean = if is_long { LONG_PAUSE_MINUTES } else { PAUSE_MINUTES };
                let (pause, minutes) = (onset(&mut self.dice), self.dice.wait(mean) as usize);
                let later = &job[pause..=last.min(pause + 20)];
                all.push((
                    [&job[..pause], &self.rest(minutes, view), later].concat(),
                    Ending::Good,
                ));
            }
        }
        all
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
    fn draw(&mut self, cores: &[f32], view: View) -> PowerSeries {
        let dice = &mut self.dice;
        let usual_rise = FULL_WATTS / IDLE_WATTS - 1.0;
        let rise = if dice.chance(0.4) { usual_rise } else { dice.scale(1.0, 5.0) };
        let idle_watts = dice.scale(40.0, 300.0);
        let core_watts = idle_watts * rise / CPUS as f32;
        let error = if dice.chance(0.7) { dice.between(-1.0, 1.0) } else { dice.noise(0.8) };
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
