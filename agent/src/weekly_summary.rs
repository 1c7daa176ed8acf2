//! The admin's weekly email.

use anyhow::Result;
use jiff::{ToSpan, ZonedDateTime};
use scull_cluster::{Timestamp, count, hostlist, printable};
use scull_engine::OverBudget;
use scull_nodes::Grade;
use scull_notify::{Email, Kind};
use scull_report::date;
use scull_store::Store;

use crate::{agent_status::Snapshot, config::Config, filter::Filter, report_builder::gather};

const MOST_NODES_NAMED: usize = 50;

/// The start of the latest Monday, in local time.
pub fn week_began() -> Result<Timestamp> {
    let today = ZonedDateTime::now().start_of_day()?;
    Ok(today.checked_sub(today.weekday().to_monday_zero_offset().days())?.timestamp().as_second())
}

/// Of what has happened since a time.
pub fn compose(store: &Store, config: &Config, since: Timestamp) -> Result<Email> {
    let filter = Filter { since: Some(since), ..Filter::default() };
    let (report, entries) = gather(store, &filter, config.hours)?;
    let stops = entries.iter().filter(|entry| entry.decision.stopped()).count();
    let shadow = match entries.iter().filter(|entry| entry.decision.stopped_in_shadow()).count() {
        0 => String::new(),
        noted => format!(", and {} in shadow mode,", count(noted as u64, "")),
    };
    let mut concerns = concerns(store)?;
    concerns.extend(report.complaints());
    let concerns = match concerns.is_empty() {
        true => "Nothing needs your attention.".to_owned(),
        false => format!("For your attention:\n- {}", concerns.join("\n- ")),
    };
    Ok(Email {
        kind: Kind::Digest,
        reason: format!("{}{shadow} since {}", count(stops as u64, "stop"), date(since)),
        message: format!(
            "{concerns}\n\n{}\n\nFor the whole picture: scull report --since {} --html report.html",
            report.text(),
            date(since)
        ),
        ..Email::default()
    })
}

fn concerns(store: &Store) -> Result<Vec<String>> {
    let paused =
        store.paused_since()?.map(|it| format!("scull has been paused since {}.", date(it)));
    let (mut all, tick) = (Vec::from_iter(paused), Snapshot::load(store)?);
    all.extend(
        (!tick.is_fresh()).then(|| "The agent has not looked at the jobs lately.".to_owned()),
    );
    all.extend(tick.warnings());
    all.extend(
        tick.trouble.map(|why| format!("Its last look at the jobs failed: {}", printable(&why))),
    );
    let unread = store.synced_until()?.filter(|&until| until < tick.at - 3600 - 2 * tick.tick_s);
    all.extend(unread.map(|until| format!("sacct has not been read since {}.", date(until))));
    all.extend(store.over_budget()?.iter().map(OverBudget::words));
    all.extend(store.drifting()?.into_iter().map(|(name, drift)| format!("{name}: {drift}")));
    let ranking = store.latest_ranking()?;
    for standing in [Grade::Outlier, Grade::Weak] {
        let ranked = ranking.iter().filter(|(health, _)| health.standing == standing);
        let nodes: Vec<_> = ranked.map(|(health, _)| health.node.clone()).collect();
        let named = match nodes.len() {
            0 => continue,
            1..=MOST_NODES_NAMED => hostlist::fold(&nodes),
            _ => "see `scull nodes rank`".to_owned(),
        };
        all.push(format!(
            "{} ranked {}: {named}.",
            count(nodes.len() as u64, "node"),
            standing.name()
        ));
    }
    Ok(all)
}
