//! `scull digest`: a week in an email to the admin.

use anyhow::{Context as _, Result};
use scull_notify::Mailer;
use scull_store::Store;

use crate::{
    context::{Context, now},
    weekly_summary::compose,
};

const WEEK_S: i64 = 7 * 86_400;

#[derive(clap::Args)]
pub struct Args {
    /// Also mail it to mail.admin now
    #[arg(long)]
    send: bool,
}

pub fn run(args: Args, context: &Context) -> Result<()> {
    let (config, store) = (&context.config, Store::open_existing(&context.state_dir)?);
    let email = compose(&store, config, now() - WEEK_S)?;
    if args.send {
        let mail = config.mail.as_ref().filter(|mail| mail.has_admin());
        Mailer::open(mail.context("the config has no mail.admin")?)?.send(&email)?;
    }
    context.print(&email, |email| format!("{}\n\n{}", email.reason, email.message))
}
