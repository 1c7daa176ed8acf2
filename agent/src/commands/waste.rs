//! `scull waste`: where a history's hours went.

use anyhow::{Context as _, Result, ensure};
use scull_cluster::{hostlist::DistinctNodes, printable};
use scull_hours::waste::JobTable;
use scull_notify::{Email, Kind, Mailer};
use scull_report::waste::{By, Waste};
use scull_slurm::import::Row;
use scull_store::Store;

use super::{
    import::{Counts, HistoryFiles},
    user,
};
use crate::{
    config::Config, context::Context, filter::Filter, history_hours::HistoryHours,
    report_builder::Files, user_commands::Command,
};

#[derive(clap::Args)]
#[command(
    after_help = "With no FILE, it reads the state folder, or asks the agent for your own jobs."
)]
pub struct Args {
    #[command(flatten)]
    history: HistoryFiles,
    /// Also add the hours up for each of these
    #[arg(long, value_enum, ignore_case = true)]
    by: Option<By>,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    files: Files,
    /// Mail their own figures to so many users, those who wasted the most
    #[arg(long, value_name = "USERS", value_parser = clap::value_parser!(u16).range(1..=1000))]
    mail: Option<u16>,
}

pub fn run(Args { history, by, filter, files, mail }: Args, context: &Context) -> Result<()> {
    let config = &context.config;
    filter.validate()?;
    files.validate(&history.paths, context)?;
    let mailer = mail
        .map(|_| Mailer::open(config.mail.as_ref().context("--mail needs [mail] in the config")?))
        .transpose()?;
    let hours = if !history.paths.is_empty() {
        HistoryHours::of_table(read(&history)?, config)
    } else if (config.access.agent.is_some() || context.state_dir == Config::default().state_dir)
        && !Store::is_writable(&context.state_dir)
    {
        ensure!(
            !files.are_wanted() && mail.is_none(),
            "--html, --csv and --mail need a FILE, or the agent's state folder; --json works here"
        );
        return user::print(Command::Waste { filter, by }, context)
            .context("name a FILE of sacct's output, since there is no answer from an agent");
    } else {
        let store = Store::open_existing(&context.state_dir)
            .context("name a FILE of sacct's output, or the agent's state folder")?;
        HistoryHours::of_store(&store, None, config)?
    };
    let waste = hours.waste(&filter, by);
    files.write_waste(&waste, &filter, hours.simulated)?;
    context.print(&waste, Waste::text)?;

    let (Some(mailer), Some(most)) = (mailer, mail) else { return Ok(()) };
    ensure!(!hours.simulated, "this history is simulated, so nobody was mailed");
    let send = |user: &str| {
        let own = hours
            .waste(&Filter { user: Some(user.into()), ..filter.clone() }, None)
            .for_its_owner();
        let sent = mailer.send(&Email {
            kind: Kind::Waste,
            user: user.into(),
            message: own.text(),
            ..Email::default()
        });
        let outcome = sent
            .as_ref()
            .map_or_else(|error| format!("Not mailed ({error:#})"), |()| "Mailed".into());
        note!("{}", printable(&format!("{outcome}: {user}")));
        sent.is_ok()
    };
    let failed = waste.worst_users().take(most.into()).filter(|user| !send(user)).count();
    ensure!(failed == 0, "{failed} of the emails could not be sent");
    Ok(())
}

fn read(history: &HistoryFiles) -> Result<JobTable> {
    let (mut table, mut counts) = (JobTable::default(), Counts::default());
    let mut nodes = DistinctNodes::default();
    history.read(&mut counts, |row, counts| {
        counts.jobs += u64::from(matches!(row, Row::Job(_)));
        match row {
            Row::Job(job) => nodes.admit_input(&job.node_list).map(|()| table.add_job(&job))?,
            Row::Step { job_id, step } => table.add_step(&job_id, &step),
            Row::ShellStep(Some((job_id, polled))) => table.add_polled(&job_id, &polled),
            _ => {}
        }
        Ok(())
    })?;
    counts.left_out().for_each(|it| note!("{it}"));
    Ok(table)
}
