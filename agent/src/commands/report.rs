//! `scull report`: what the agent's stops saved and cost.

use std::collections::BTreeSet;

use anyhow::Result;
use scull_policy::{
    decision::Moment,
    job::{Accounting, Ending},
    static_policy::StaticModel,
    stop_outcome::StopOutcome,
};
use scull_report::{
    live::{Judged, Report},
    page::{Curve, Owner, Scenario},
};
use scull_store::{Policy, Store};

use crate::{
    context::Context,
    dynamic_model,
    report_builder::{self, Files, Filter, ReportBuilder},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    files: Files,
}

pub fn run(Args { filter, files }: Args, context: &Context) -> Result<()> {
    filter.validate()?;
    files.validate(&[], context)?;
    let store = Store::open_existing(&context.state_dir)?;
    let (report, entries) = gather(&store, &filter, context.config.hours)?;
    if files.are_wanted() {
        write_files(&files, &filter, &entries, &store, context)?;
    }
    context.print(&report, Report::text)
}

/// The report, and the decisions that it is made of.
pub fn gather(
    store: &Store,
    filter: &Filter,
    accounting: Accounting,
) -> Result<(Report, Vec<StopOutcome>)> {
    let (since, user, unit) = (filter.period().start, filter.user.as_deref(), accounting.unit);
    let decisions = store.decisions_since(since)?.into_iter().map(|(_, decision)| decision);
    let admitted = decisions.filter(|it| filter.admits(it.at, Owner::named_in(it)));
    let entries = store.stop_outcomes(admitted.collect(), accounting)?;
    let mut report = Report::of(&entries, unit);
    // These two are kept by user and start alone.
    if filter.account.is_none() && filter.partition.is_none() && filter.until.is_none() {
        report.judged = Judged::new(store.coverage(since, user, unit)?);
        report.checkpoints = Some(store.kept_since(since, user, unit)?);
    }
    Ok((report, entries))
}

fn write_files(
    files: &Files,
    filter: &Filter,
    entries: &[StopOutcome],
    store: &Store,
    context: &Context,
) -> Result<()> {
    let config = &context.config;
    let mut builder = ReportBuilder::new("scull on this cluster".to_owned(), filter);
    let (first, mut good_jobs) = (entries.first().map_or(0, |it| it.decision.at), 0);
    store.each_ending(config.hours, |job, ending| {
        let is_counted = job.end >= first && filter.admits(job.end, Owner::of(job));
        good_jobs += usize::from(is_counted && ending == Ending::Good);
        builder.add_job(job, ending, 1)
    })?;
    builder.page.scenarios = Scenario::live(entries, config.hours.unit, good_jobs);
    let dynamic = dynamic_model::choose(context, None)?;
    let title = |name| {
        if name == dynamic.name() { dynamic_model::title(&dynamic) } else { String::from(name) }
    };
    let models: BTreeSet<_> = entries.iter().map(|entry| entry.decision.model.as_str()).collect();
    let models = models.into_iter().map(title).collect::<Vec<_>>().join(", ");
    builder.page.notes.extend((!models.is_empty()).then(|| format!("Judged by {models}.")));

    let mut flagged = entries.to_vec();
    store.follow_warnings(&mut flagged, config.hours)?;
    let model = store.load_active::<StaticModel>(Policy::Static)?;
    let has_judged = |moment| entries.iter().any(|entry| entry.decision.moment == moment);
    for moment in [Moment::Tick].into_iter().chain(Moment::STATIC).filter(|&it| has_judged(it)) {
        let tuned = match moment {
            Moment::Tick => Some(dynamic.thresholds()),
            _ => model.as_ref().and_then(|(_, it)| Some(it.moments.get(&moment)?.thresholds)),
        };
        let thresholds = config.thresholds(moment).or(tuned.unwrap_or_default());
        builder.page.curves.extend(Curve::recorded(
            moment,
            &flagged,
            thresholds,
            config.hours.unit,
        ));
    }
    builder.page.trees.extend(model.iter().flat_map(report_builder::trees));
    builder.write(files, store, context)
}
