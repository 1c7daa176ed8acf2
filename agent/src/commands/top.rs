//! `scull top`: the running jobs, the most wasteful first.

mod list;
mod screen;

use std::io::{IsTerminal, stdin, stdout};

use anyhow::Result;

pub use self::list::Args;
use self::list::{TITLES, cells, choose, fetch, totals, why_none};
use crate::{
    context::Context,
    output::{self, Listing},
};

pub fn run(args: Args, context: &Context) -> Result<()> {
    let jobs = fetch(context)?;
    if !context.json && !args.once && stdout().is_terminal() && stdin().is_terminal() {
        return screen::show(jobs, args, context);
    }
    let shown = choose(&jobs, &args);
    if !context.json && !shown.is_empty() {
        output::line(&format!("{}\n", totals(&shown)))?;
    }
    let mut listing = Listing::with_columns(context.json, &TITLES);
    shown.into_iter().try_for_each(|job| listing.add_row(job, || cells(job).into()))?;
    listing.finish(why_none(&jobs))
}
