//! `--html` and `--csv`: what a report or a replay needs from the store to become a page.

mod racks;

use std::{
    fs::{self, OpenOptions, Permissions},
    io::Write,
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, Result, ensure};
use scull_cluster::{Accounting, Ending, Job};
use scull_engine::{Decision, hold::Hold};
use scull_history_model::StaticModel;
use scull_hours::StopOutcome;
use scull_progress::State;
use scull_report::{
    live::{HangSavings, Judged, Report},
    page::{NodeWatts, Owner, Page, Rates, Stop, Tree, spreadsheet},
    waste::{By, Waste},
};
use scull_series::{SeriesKind, StepPower};
use scull_store::Store;

use crate::{
    context::{Context, now},
    filter::Filter,
    history_hours::HistoryHours,
};

/// Enough for a mean, and quick to read.
const MOST_STEPS_FOR_WATTS: usize = 1000;

#[derive(clap::Args)]
#[group(id = "files")]
pub struct Files {
    /// Also write one page that works offline
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    /// Also write rows for a spreadsheet: each stop, or for waste each ending, or with --by each group
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
}

impl Files {
    pub fn are_wanted(&self) -> bool {
        self.html.is_some() || self.csv.is_some()
    }

    /// With nothing of scull's stops.
    pub fn write_waste(&self, waste: &Waste, filter: &Filter, simulated: bool) -> Result<()> {
        if let Some(path) = &self.csv {
            save(path, &waste.spreadsheet()?)?;
        }
        let Some(path) = &self.html else { return Ok(()) };
        let (title, hours) = ("This cluster's hours".to_owned(), waste.for_page());
        let page = Page {
            title,
            narrowed: filter.words(),
            made_at: now(),
            simulated,
            hours,
            ..Page::default()
        };
        save(path, page.html(&Rates::default(), None, |_| Ok(None))?.as_bytes())
    }

    /// Refuses to write over the state folder, the config, one of `inputs`, or the other file.
    pub fn validate(&self, inputs: &[PathBuf], context: &Context) -> Result<()> {
        let own = context.config.path.iter().chain([&context.state_dir]);
        let mut taken: Vec<_> = inputs.iter().chain(own).map(|path| resolved(path)).collect();
        for path in self.html.iter().chain(&self.csv) {
            ensure!(path != Path::new("-"), "name a file in place of -; stdout has the text");
            let target = resolved(path);
            ensure!(
                !taken.iter().any(|it| target.starts_with(it)),
                "{} is an input, the other output, or in the state folder; name another file",
                path.display()
            );
            taken.push(target);
        }
        Ok(())
    }
}

/// A page in the making.
pub struct ReportBuilder<'a> {
    pub page: Page<'a>,
    pub by: Option<By>,
    filter: &'a Filter,
    /// The failed jobs whose energy Slurm has: how many, their joules and their node-seconds.
    energy: (u64, f64, f64),
}

impl<'a> ReportBuilder<'a> {
    pub fn new(title: String, filter: &'a Filter) -> ReportBuilder<'a> {
        ReportBuilder {
            page: Page { title, narrowed: filter.words(), ..Page::default() },
            by: None,
            filter,
            energy: (0, 0.0, 0.0),
        }
    }

    /// Counts a job of the period so many times.
    pub fn add_job(&mut self, job: &Job, ending: Ending, times: u32) {
        if self.filter.admits(job.end, Owner::of(job)) {
            self.page.ended.add(job, ending, times);
        }
        // Every job counts here, so that a filter doesn't change what a node-hour stands for.
        let joules = job.usage.energy_joules.filter(|&it| it > 0.0 && ending.is_failure());
        let node_s = f64::from(job.resources.nodes) * job.elapsed_s as f64;
        if let Some(joules) = joules.filter(|_| node_s > 0.0) {
            self.energy = (self.energy.0 + 1, self.energy.1 + joules, self.energy.2 + node_s);
        }
    }

    pub fn write(mut self, files: &Files, store: &Store, context: &Context) -> Result<Waste> {
        let hours = HistoryHours::of_store(store, None, &context.config)?;
        let (mut rates, unit) = (context.config.rates.clone(), context.config.hours.unit);
        rates.shared_node_cpus = hours.history().shared_node_cpus();
        let (rates, mut waste) = (&rates, hours.waste(self.filter, self.by));
        drop(hours);
        let watts = self.node_watts(store, context)?;
        for scenario in &mut self.page.scenarios {
            scenario.stops.retain(|stop| self.filter.admits(stop.at, stop.owner));
        }
        if self.page.is_empty() && self.filter.words().is_some() {
            self.page.notes.push("No job of this page's period passes that filter.".to_owned());
        }
        if rates.needs_energy() && watts.is_none() {
            note!("No energy is on record, so what rests on it is left out; set rates.node_watts.");
        }
        waste.add_stops(&self.page.scenarios, rates, watts);
        let (simulated, hours) = (store.is_simulated()?, waste.for_page());
        let page = Page { made_at: now(), simulated, unit, hours, ..self.page };
        match &files.csv {
            Some(path) if self.by.is_some() => save(path, &waste.spreadsheet()?)?,
            Some(path) => {
                save(path, &spreadsheet(&page.scenarios, simulated, rates, (unit, watts))?)?
            }
            None => {}
        }
        if let Some(path) = &files.html {
            let page = Page { racks: racks::of(store, &context.config)?, ..page };
            save(path, page.html(rates, watts, |stop| power_of(store, stop))?.as_bytes())?;
        }
        Ok(waste)
    }

    fn node_watts(&self, store: &Store, context: &Context) -> Result<Option<NodeWatts>> {
        let (config, (jobs, joules, node_s)) = (&context.config, self.energy);
        let accounted = (jobs > 0).then(|| NodeWatts::Accounted(joules / node_s, jobs));
        let known = config.rates.node_watts.map(NodeWatts::Stated).or(accounted);
        if known.is_some() || config.power.as_ref().is_some_and(|it| !it.reads_whole_watts()) {
            return Ok(known);
        }
        let most_stops = self.page.scenarios.iter().map(|it| &it.stops).max_by_key(|it| it.len());
        let (mut steps, mut watts, mut readings) = (0, 0.0, 0.0);
        for stop in most_stops.into_iter().flatten().rev().take(MOST_STEPS_FOR_WATTS) {
            let is_power = |it: &StepPower| it.series.kind() <= SeriesKind::Watts;
            let Some(power) = power_of(store, stop)?.filter(is_power) else { continue };
            steps += 1;
            for &reading in power.series.unpack()?.rows().flatten().filter(|it| !it.is_nan()) {
                (watts, readings) = (watts + f64::from(reading), readings + 1.0);
            }
        }
        Ok((readings > 0.0).then(|| NodeWatts::Read(watts / readings, steps)))
    }
}

/// The report, and the decisions that it is made of.
pub fn gather(
    store: &Store,
    filter: &Filter,
    accounting: Accounting,
) -> Result<(Report, Vec<StopOutcome>)> {
    let (since, user, unit) = (filter.period().start, filter.user.as_deref(), accounting.unit);
    let decisions = store.acts_since::<Decision>(since)?.into_iter();
    let admitted = decisions.filter(|it| filter.admits(it.at, Owner::named_in(it)));
    let entries = store.stop_outcomes(admitted.collect(), accounting)?;
    let mut report = Report::of(&entries, unit);
    let mut undisputed = Vec::new();
    for stop in entries.iter().map(|it| &it.decision).filter(|it| it.stopped()) {
        match &stop.job {
            Some(run) if store.opinions_of(run)?.iter().any(|it| !it.was_right) => {
                report.called_wrong.push(run.id.clone());
            }
            _ => undisputed.push(stop),
        }
    }
    for state in [State::Stuck, State::Idle] {
        report.hangs.extend(HangSavings::of(
            &undisputed,
            state,
            &store.hangs_left_alone(state)?,
            unit,
        ));
    }
    report.add_headline(&entries);
    for hold in store.acts_since::<Hold>(since)? {
        if filter.admits(
            hold.at,
            Owner { user: &hold.user, account: &hold.account, partition: &hold.partition },
        ) {
            report.holds.add(&hold, &store.jobs_after(&hold)?, accounting);
        }
    }
    // These two are kept by user and start alone.
    if filter.account.is_none() && filter.partition.is_none() && filter.until.is_none() {
        report.judged = Judged::new(store.coverage(since, user, unit)?);
        report.checkpoints = Some(store.kept_since(since, user, unit)?);
    }
    Ok((report, entries))
}

/// Its trees.
pub fn trees((name, model): &(String, StaticModel)) -> Vec<Tree> {
    let trees = model.moments.iter().map(|(moment, model)| Tree {
        title: format!("{name}, in force at {}", moment.name()),
        branches: model.outline(),
    });
    trees.collect()
}

/// The stopped step's readings, or for a whole job those of its last step.
fn power_of(store: &Store, stop: &Stop<'_>) -> Result<Option<StepPower>> {
    let Some([from, until]) = stop.run else { return Ok(None) };
    let kept = store.step_power(stop.job, from, until)?.into_iter();
    let own = kept.filter(|power| stop.step.is_none() || power.step == stop.step);
    Ok(own.max_by_key(|power| (power.step == stop.step, power.start)))
}

fn resolved(path: &Path) -> PathBuf {
    fs::canonicalize(path).or_else(|_| std::path::absolute(path)).unwrap_or_else(|_| path.into())
}

/// For its owner alone, since it names every user's jobs.
fn save(path: &Path, bytes: &[u8]) -> Result<()> {
    let file = OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path);
    let saved = file.and_then(|mut file| {
        if file.metadata()?.is_file() {
            file.set_permissions(Permissions::from_mode(0o600))?;
        }
        file.write_all(bytes)
    });
    saved.with_context(|| format!("can't write {}", path.display()))?;
    note!("Wrote {}", path.display());
    Ok(())
}
