//! `scull waste`: where a history's hours went.

use anyhow::{Context as _, Result, ensure};
use scull_cluster::{count, hostlist::DistinctNodes, number, printable};
use scull_hours::waste::{JobTable, LeftOut};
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

/// Once a file has given so many jobs, the number in all of it is worked out from its size.
const JOBS_FOR_ESTIMATE: u64 = 200_000;
/// The rest of a file may have longer rows than its start, so only this share of the estimate counts.
const SURE_SHARE: f64 = 0.8;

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
        HistoryHours::of_table(read(&history)?, config)?
    } else if (config.access.agent.is_some() || context.state_dir == Config::default().state_dir)
        && !Store::is_writable(&context.state_dir)
    {
        ensure!(
            !files.are_wanted() && mail.is_none(),
            "--html, --csv and --mail need a FILE, or the agent's state folder; --json works here"
        );
        return user::print(Command::Waste { filter, by }, context)
            .context("name a FILE of sacct's output, since the agent gave no figures");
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
    history.read(&mut counts, |row, counts| match row {
        Row::Job(job) => {
            counts.jobs += 1;
            if counts.jobs % JOBS_FOR_ESTIMATE == 0 {
                refuse_if_too_large(&table, counts)?;
            }
            nodes.admit_input(&job.node_list)?;
            table.add_job(&job)
        }
        Row::Step { job_id, step } => table.add_step(&job_id, &step),
        Row::ShellStep(Some((job_id, polled))) => table.add_polled(&job_id, &polled),
        _ => Ok(()),
    })?;
    table.sort();
    let LeftOut { repeated_jobs, steps_without_job } = table.left_out();
    (counts.repeated, counts.steps_without_job) = (repeated_jobs, steps_without_job);
    counts.left_out().for_each(|sentence| note!("{sentence}"));
    Ok(table)
}

/// Saves the minutes that it would take to read as far as the limit.
fn refuse_if_too_large(table: &JobTable, counts: &Counts) -> Result<()> {
    let Some(share_read) = counts.share_read else { return Ok(()) };
    let expected = counts.jobs as f64 / share_read;
    table.ensure_room_for((SURE_SHARE * expected) as usize).with_context(|| {
        format!(
            "going by its first {}, the input holds about {} (if that is far off, give it on stdin)",
            count(counts.jobs, "job"),
            number(expected)
        )
    })
}
