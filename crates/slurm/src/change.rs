//! The one place where scull changes anything in Slurm. Each command wants a different spelling of
//! an array task's id, and the wrong one reaches its siblings.

use std::{thread, time::Duration};

use anyhow::{Result, bail, ensure};
use scull_cluster::{Change, JobId, Outcome, Recipient, Timestamp};
use scull_engine::StopOrder;

use crate::{Client, client::time_argument, drain::REASON};

const CHECKS_AFTER_MS: [u64; 5] = [0, 100, 200, 500, 1000];
/// Lets a job of exactly the short limit start though the scheduler takes a moment.
const MARGIN_S: i64 = 30;

impl Client {
    /// Makes a change. Slurm may report success and do nothing.
    pub fn apply(&self, change: &Change) -> Result<()> {
        let update = |what: &str, name: &str, changes: &[&str]| {
            self.run("scontrol", &[&["update", &format!("{what}={name}")], changes].concat())
        };
        let scancel = |options: &[&str], ids: &[String]| {
            self.run(
                "scancel",
                &[options, &ids.iter().map(String::as_str).collect::<Vec<_>>()].concat(),
            )
        };
        match change {
            Change::Tell { job, message } => {
                // Slurm puts "error:" before it, even before good news.
                let message = format!("not an error, but a notice from scull: {message}");
                self.run("scontrol", &["notify", &job.0.to_string(), &message])
            }
            Change::Signal { job, to, signal } => {
                ensure!(
                    !self.is_cron_job(job)?,
                    "a signal would disable its owner's scrontab entry"
                );
                let signal = &format!("--signal={signal}");
                match to {
                    Recipient::Step(ids) => scancel(&[signal], ids),
                    Recipient::Shell => scancel(&[signal, "--batch", job.whole()], &[]),
                    Recipient::Script => scancel(&[signal, "--full", job.whole()], &[]),
                }
            }
            Change::CancelStep(ids) => scancel(&[], ids),
            // A cancel would disable its owner's entry too. This ends one run.
            Change::CancelJob(job) if self.is_cron_job(job)? => {
                self.run("scontrol", &["requeue", job.whole()])
            }
            Change::CancelJob(job) => scancel(&[job.whole()], &[]),
            Change::Requeue { job, hold } => {
                let holds = *hold && !self.is_cron_job(job)?;
                self.run("scontrol", &[if holds { "requeuehold" } else { "requeue" }, job.whole()])
            }
            Change::Exclude { job, nodes } => {
                update("JobId", job, &[&format!("ExcNodeList={nodes}")])
            }
            Change::Delay { job, until: None } => update("JobId", job, &["StartTime=now"]),
            Change::Delay { job, until: Some(time) } => {
                update("JobId", job, &[&time_argument("StartTime", *time)?])
            }
            Change::Hold(job) => self.run("scontrol", &["uhold", job]),
            Change::Release(job) => self.run("scontrol", &["release", job]),
            Change::Depend { job, conditions } => {
                update("JobId", job, &[&format!("Dependency={conditions}")])
            }
            Change::Annotate { job, note } => self.annotate(job, note),
            Change::Drain(node) => {
                update("NodeName", node, &["State=DRAIN", &format!("Reason={REASON}")])
            }
            Change::Undrain(node) => update("NodeName", node, &["State=UNDRAIN"]),
            Change::Weigh { node, weight } => {
                update("NodeName", node, &[&format!("Weight={weight}")])
            }
            Change::Reserve { name, nodes, short_jobs_s, period } => {
                return self.reserve(name, nodes, *short_jobs_s, *period);
            }
            Change::ReserveOthers { name, nodes } => {
                update("ReservationName", name, &[&format!("Nodes={}", nodes.join(","))])
            }
            Change::ReserveUntil { name, end } => {
                update("ReservationName", name, &[&time_argument("EndTime", *end)?])
            }
            Change::Unreserve(name) => {
                self.run("scontrol", &["delete", &format!("ReservationName={name}")])
            }
        }
        .map(drop)
    }

    /// Ends what an order names, and sees that it is gone: `Done`, or `Overtaken` if it had ended
    /// by itself.
    pub fn stop(&self, order: &StopOrder) -> Result<Outcome> {
        let look = || self.allocation_of(&order.run.id);
        let Some(change) = look()?.and_then(|job| order.change(&job)) else {
            return Ok(Outcome::Overtaken);
        };
        // scancel also reports failure after it has killed a step of a heterogeneous job.
        let reported = self.apply(&change);
        for pause in CHECKS_AFTER_MS {
            thread::sleep(Duration::from_millis(pause));
            if !look()?.is_some_and(|job| order.still_runs(&job)) {
                return Ok(Outcome::Done);
            }
        }
        reported?;
        bail!("Slurm agreed, but it still runs")
    }

    /// Whether scrontab submitted it, which makes no arrays and no heterogeneous jobs. squeue has
    /// no field for this.
    fn is_cron_job(&self, id: &JobId) -> Result<bool> {
        let shown = || self.run("scontrol", &["--local", "show", "job", id]);
        Ok(id.submission() == &**id
            && shown()?.lines().any(|line| line.trim_start().starts_with("CronJob=Yes")))
    }

    fn reserve(
        &self,
        name: &str,
        nodes: &[String],
        short_jobs_s: i64,
        [now, end]: [Timestamp; 2],
    ) -> Result<()> {
        let (lead_s, float) =
            if short_jobs_s > 0 { (short_jobs_s + MARGIN_S, ",TIME_FLOAT") } else { (0, "") };
        // scontrol refuses an end before the start when it creates one, but not when it updates it.
        let first_end = end.max(now + lead_s + 2 * MARGIN_S);
        let start =
            if lead_s > 0 { format!("StartTime=now+{lead_s}") } else { "StartTime=now".into() };
        let [named, nodes] =
            [format!("ReservationName={name}"), format!("Nodes={}", nodes.join(","))];
        // With OVERLAP it never stands in the way of an admin's making one.
        let (flags, until) =
            (format!("Flags=IGNORE_JOBS,OVERLAP{float}"), time_argument("EndTime", first_end)?);
        self.run(
            "scontrol",
            &["create", "reservation", &named, &nodes, &start, &until, "Users=root", &flags],
        )?;
        if first_end == end {
            Ok(())
        } else {
            self.apply(&Change::ReserveUntil { name: name.into(), end })
        }
    }
}
