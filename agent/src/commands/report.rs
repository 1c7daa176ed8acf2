//! `scull report`: what the agent's stops saved and cost.

use anyhow::Result;
use itertools::Itertools;
use scull_cluster::Ending;
use scull_engine::Moment;
use scull_history_model::StaticModel;
use scull_hours::StopOutcome;
use scull_report::{
    live::Report,
    page::{Curve, Owner, Scenario},
    waste::{By, Waste},
};
use scull_store::{Policy, Store};

use crate::{
    context::Context,
    detectors,
    filter::Filter,
    report_builder::{self, Files, ReportBuilder},
};

#[derive(clap::Args)]
pub struct Args {
    /// Also add the hours and the stops up for each of these
    #[arg(long, value_enum, ignore_case = true)]
    by: Option<By>,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    files: Files,
}

pub fn run(Args { by, filter, files }: Args, context: &Context) -> Result<()> {
    filter.validate()?;
    files.validate(&[], context)?;
    let store = Store::open_existing(&context.state_dir)?;
    let (report, entries) = report_builder::gather(&store, &filter, context.config.hours)?;
    let in_full = || write_files(&files, (&filter, by), (&report, &entries), &store, context);
    let waste = (files.are_wanted() || by.is_some()).then(in_full).transpose()?;
    let Some(waste) = waste.filter(|_| by.is_some()) else {
        return context.print(&report, Report::text);
    };
    let mut json = serde_json::to_value(&report)?;
    json["groups"] = serde_json::to_value(waste.groups())?;
    context.print(&json, |_| format!("{}\n\n{}", report.text(), waste.groups_text()))
}

fn write_files(
    files: &Files,
    (filter, by): (&Filter, Option<By>),
    (report, entries): (&Report, &[StopOutcome]),
    store: &Store,
    context: &Context,
) -> Result<Waste> {
    let config = &context.config;
    let mut builder = ReportBuilder::new("scull on this cluster".to_owned(), filter);
    builder.by = by;
    let (first, mut good_jobs) = (entries.first().map_or(0, |it| it.decision.at), 0);
    store.each_ending(config.hours, |job, ending| {
        let is_counted = job.end >= first && filter.admits(job.end, Owner::of(job));
        good_jobs += usize::from(is_counted && ending == Ending::Good);
        builder.add_job(job, ending, 1)
    })?;
    builder.page.scenarios = Scenario::live(entries, config.hours.unit, good_jobs);
    builder.page.notes.extend(report.headline.map(|headline| headline.text(config.hours.unit)));
    builder.page.notes.extend(report.hangs.iter().map(|it| it.text(config.hours.unit)));
    builder
        .page
        .notes
        .extend(report.holds.text(config.hours.unit).split("\n\n").skip(1).map(String::from));
    let detectors = detectors::of_site(config, &context.state_dir)?;
    let title = |name| {
        let in_force = detectors.iter().find(|it| it.scorer.name() == name);
        in_force.map_or(String::from(name), |it| detectors::title(&*it.scorer))
    };
    let models = entries.iter().map(|entry| entry.decision.model.as_str()).unique().sorted();
    let models = models.map(title).join(", ");
    builder.page.notes.extend((!models.is_empty()).then(|| format!("Judged by {models}.")));

    let mut flagged = entries.to_vec();
    store.follow_warnings(&mut flagged, config.hours)?;
    let model = store.load_active::<StaticModel>(Policy::Static)?;
    let has_judged = |moment| entries.iter().any(|entry| entry.decision.moment == moment);
    for moment in [Moment::Tick].into_iter().chain(Moment::STATIC).filter(|&it| has_judged(it)) {
        let tuned = match moment {
            Moment::Tick => Some(detectors[0].thresholds),
            _ => model.as_ref().and_then(|(_, it)| Some(it.moments.get(&moment)?.thresholds)),
        };
        let thresholds = config.thresholds(moment).or(tuned.unwrap_or_default());
        let curve = Curve::recorded(moment, &flagged, thresholds, config.hours.unit);
        builder.page.curves.extend(curve);
    }
    builder.page.trees.extend(model.iter().flat_map(report_builder::trees));
    builder.write(files, store, context)
}
