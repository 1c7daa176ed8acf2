//! The user, account and partition by which figures are filtered and grouped.

use scull_cluster::Job;
use scull_engine::Decision;

/// Whose a job is, and where it ran.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct Owner<'a> {
    pub user: &'a str,
    pub account: &'a str,
    pub partition: &'a str,
}

impl<'a> Owner<'a> {
    /// Of a finished job.
    pub fn of(job: &'a Job) -> Owner<'a> {
        Owner { user: &job.user, account: &job.account, partition: &job.partition }
    }

    /// Of the job that a decision was about.
    pub fn named_in(it: &'a Decision) -> Owner<'a> {
        Owner { user: &it.user, account: &it.account, partition: &it.partition }
    }
}
