//! Standard Workload Format.

use scull_cluster::State;

use crate::{jobs, rows};

#[test]
fn times_count_from_the_headers_start_and_a_job_killed_at_its_limit_timed_out() {
    let rows = rows(
        "; Version: 2.2\n; UnixStartTime: 1000000000\n\
         1 10 5 100 16 -1 -1 16 3600 -1 1 3 1 -1 -1 -1 -1 -1\n\
         2 20 0  50  8 -1 -1  8 3600 -1 0 4 1 -1 -1 -1 -1 -1\n\
         3 30 0 600  8 -1 -1  8  600 -1 0 4 1 -1 -1 -1 -1 -1\n",
    );
    let read: Vec<_> = jobs(&rows)
        .iter()
        .map(|job| (job.user.as_str(), job.end, job.resources.cpus, job.state))
        .collect();
    let expected = [
        ("3", 1_000_000_115, 16, State::Completed),
        ("4", 1_000_000_070, 8, State::Failed),
        ("4", 1_000_000_630, 8, State::Timeout),
    ];
    assert_eq!(read, expected);
}
