//! `scull logs templates`.

use anyhow::{Result, ensure};
use scull_cluster::count;
use scull_log_input::Counts;
use scull_logs::{Miner, PhraseId};
use scull_report::Columns;
use serde::Serialize;

use super::files::Files;
use crate::context::Context;

/// Without `--by-line` no line is kept, so a log may have any length.
const MOST_BY_LINE: usize = 100_000_000;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: Files,
    /// How many of the commonest to show; the JSON has them all
    #[arg(long, value_name = "N", default_value_t = 30)]
    top: usize,
    /// Add the template of each line to the JSON
    #[arg(long)]
    by_line: bool,
}

#[derive(Serialize)]
struct Mined<'a> {
    #[serde(flatten)]
    counts: Counts,
    forgotten: u64,
    templates: Vec<Row<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    by_line: Option<Vec<PhraseId>>,
}

#[derive(Serialize)]
struct Row<'a> {
    id: PhraseId,
    count: u64,
    template: &'a str,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let (mut miner, mut by_line) = (Miner::default(), args.by_line.then(Vec::new));
    let counts = args.files.read(true, |line| {
        let id = miner.add(&line.message);
        if let Some(ids) = &mut by_line {
            ensure!(
                ids.len() < MOST_BY_LINE,
                "--by-line is past its limit of {MOST_BY_LINE} lines"
            );
            ids.push(id);
        }
        Ok(())
    })?;
    let all = miner.templates().iter();
    let mut templates: Vec<_> =
        all.map(|it| Row { id: it.id, count: it.count, template: &it.template }).collect();
    templates.sort_by_key(|it| std::cmp::Reverse(it.count));
    context.print(&Mined { counts, forgotten: miner.forgotten(), templates, by_line }, |mined| {
        let columns = Columns::of(mined.templates.iter().take(args.top))
            .with(">Lines", |it| count(it.count, ""))
            .with("Template", |it| it.template);
        let forgotten = (mined.forgotten > 0)
            .then(|| format!(", and {} rare ones forgotten", count(mined.forgotten, "")));
        format!(
            "{}. {}{}.\n\n{}",
            counts.words(),
            count(mined.templates.len() as u64, "template"),
            forgotten.unwrap_or_default(),
            columns.text()
        )
    })
}
