//! The hours of stalled jobs that came after a node had gone idle for good, and whose they were.

use std::collections::BTreeMap;

use scull_cluster::Ending;
use scull_series::WatchedJob;
use serde::Serialize;

const MOST_NAMED: usize = 10;

#[derive(Serialize)]
pub struct IdleTails {
    #[serde(rename = "idle_tail_cpu_hours")]
    pub cpu_hours: f64,
    /// Those with the most hours come first.
    #[serde(rename = "idle_tail_jobs")]
    pub jobs: Vec<JobTail>,
    #[serde(rename = "idle_tail_users")]
    pub users: Vec<UserTails>,
}

#[derive(Serialize)]
pub struct JobTail {
    pub job: String,
    pub user: String,
    pub cpu_hours: f64,
}

#[derive(Serialize)]
pub struct UserTails {
    pub user: String,
    pub jobs: usize,
    pub cpu_hours: f64,
}

impl IdleTails {
    pub fn of(jobs: &[&WatchedJob]) -> IdleTails {
        let mut jobs: Vec<_> = (jobs.iter())
            .filter(|watched| watched.ending == Ending::Stalled && watched.idle_tail_s > 0)
            .map(|WatchedJob { job, unit, idle_tail_s, .. }| JobTail {
                job: job.id.to_string(),
                user: job.user.to_string(),
                cpu_hours: job.resources.hours(*unit, *idle_tail_s),
            })
            .collect();
        let mut by_user = BTreeMap::new();
        for JobTail { user, cpu_hours, .. } in &jobs {
            let none = || UserTails { user: user.clone(), jobs: 0, cpu_hours: 0.0 };
            let tails = by_user.entry(user).or_insert_with(none);
            tails.jobs += 1;
            tails.cpu_hours += cpu_hours;
        }
        let mut users: Vec<_> = by_user.into_values().collect();
        let cpu_hours = jobs.iter().fold(0.0, |hours, tail| hours + tail.cpu_hours);
        jobs.sort_by(|a, b| b.cpu_hours.total_cmp(&a.cpu_hours));
        users.sort_by(|a, b| b.cpu_hours.total_cmp(&a.cpu_hours));
        jobs.truncate(MOST_NAMED);
        users.truncate(MOST_NAMED);
        IdleTails { cpu_hours, jobs, users }
    }
}
