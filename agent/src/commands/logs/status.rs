//! `scull logs status`.

use anyhow::Result;
use scull_cluster::{Timestamp, count};
use scull_logs::{NodeFault, Noted};
use scull_report::{date_and_time, logs::noted};
use scull_store::Store;
use serde::Serialize;

use crate::{
    context::{Context, parse_since},
    daemon::log_prediction::Heard,
    log_site,
};

#[derive(clap::Args)]
pub struct Args {
    /// Predictions since a date, or within a span
    #[arg(long, value_name = "WHEN", default_value = "24h", value_parser = parse_since)]
    since: Timestamp,
}

#[derive(Serialize)]
struct Status {
    heard: Option<Heard>,
    /// Why predictions aren't acted on, if they aren't.
    only_informs: Option<String>,
    predictions: Vec<Row>,
    faults: Vec<NodeFault>,
}

#[derive(Serialize)]
struct Row {
    #[serde(flatten)]
    noted: Noted,
    down_at: Option<Timestamp>,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let store = Store::open_existing(&context.state_dir)?;
    let window_s = log_site::card(&store)?.map_or(0, |card| card.settings.window_s());
    let row = |noted: Noted| {
        let (node, at) = ([noted.prediction.node.clone()], noted.prediction.at);
        Ok(Row { down_at: store.first_down(&node, [at, at + window_s])?, noted })
    };
    let rows = store.predictions_since(args.since)?.into_iter().map(row);
    let status = Status {
        heard: Heard::load(&store)?,
        only_informs: log_site::warrant(&store, &context.config.logs)?.err(),
        predictions: rows.collect::<Result<_>>()?,
        faults: store.faults_since(args.since)?,
    };
    context.print(&status, Status::text)
}

impl Status {
    fn text(&self) -> String {
        let mut text = self.heard.as_ref().map_or("No agent has read logs here.\n".to_owned(), |heard| {
            format!(
                "From its start until {} the agent read {}.\nOf those, {} may be acted on, {} came too late for that, and {} name no node.\n",
                date_and_time(heard.at),
                heard.counts.words(),
                count(heard.vouched, ""),
                count(heard.stale, ""),
                count(heard.of_no_node, "")
            )
        });
        text += &match &self.only_informs {
            Some(why) => format!("Predictions only inform: {why}.\n"),
            None => "Predictions are acted on; `scull checkpoint acts` shows how.\n".to_owned(),
        };
        for it in &self.faults {
            let weight = match (it.counts, it.vouched) {
                (true, _) => "It counts as a failure of the node.",
                (_, true) => "It only informs.",
                _ => "It only informs, since a user could have written the line.",
            };
            text += &format!(
                "\n{}: node {} reported {}. {weight}",
                date_and_time(it.at),
                it.node,
                it.fault
            );
        }
        text += "\n";
        for row in &self.predictions {
            text += &format!("\n{}", noted(&row.noted));
            text.extend(
                row.down_at.map(date_and_time).map(|at| format!("  It went down at {at}.\n")),
            );
        }
        text
    }
}
