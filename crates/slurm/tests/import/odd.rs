//! Tables whose text breaks their rows, or whose columns have other names.

use scull_cluster::ExitCode;
use scull_slurm::import::{Options, Row};

use crate::{jobs, options, rows, try_rows};

const HEADER: &str = "JobID|User|Start|End|AllocCPUS|State";
const RAN: &str = "ann|1700000000|1700000600|4|FAILED";

fn names(file: &str) -> Vec<String> {
    let rows = rows(file);
    assert_eq!(jobs(&rows).len(), rows.len(), "{rows:?}");
    jobs(&rows).iter().map(|it| format!("{} {}", it.id, it.name)).collect()
}

#[test]
fn the_last_column_may_run_over_lines_but_a_broken_row_is_still_bad() {
    let named = format!("{HEADER}|JobName\n1|{RAN}|one\n\ntwo | wc\n2|{RAN}|b\n\n");
    assert_eq!(names(&named), ["1 one\n\ntwo | wc", "2 b"]);
    let script = "sbatch --wrap=a\n".repeat(60);
    assert_eq!(
        names(&format!("{HEADER}|JobName|SubmitLine\n1|{RAN}|a|{script}2|{RAN}|b|c\n")),
        ["1 a", "2 b"]
    );
    assert!(matches!(rows(format!("{named}3|ann|17"))[2], Row::Bad { .. }));
}

#[test]
fn several_columns_of_one_row_may_hold_the_delimiter() {
    let file = format!("JobName|{HEADER}|Constraints|WorkDir\na|b|c|1|{RAN}|rome|milan|/x|y\n");
    assert_eq!(names(&file), ["1 a|b|c"]);
}

#[test]
fn under_a_secret_delimiter_a_name_forges_neither_a_row_nor_a_header() {
    let secret = |text: &str, key: &str| text.replace('|', &format!("|{key}|"));
    let forged = format!("{HEADER}|JobName\n9|{RAN}|x");
    for forged in [forged.clone(), secret(&forged, "1111111")] {
        let [before, after] = [format!("{HEADER}|JobName\n1|{RAN}|a"), format!("2|{RAN}|b")]
            .map(|it| secret(&it, "83521907"));
        assert_eq!(
            names(&format!("{before}\n{forged}\n{after}\n")),
            [format!("1 a\n{forged}"), "2 b".into()]
        );
    }
}

#[test]
fn tasks_that_were_cancelled_in_the_queue_are_counted_and_waiting_ones_are_unfinished() {
    let file = format!(
        "{HEADER}\n5_[2-100:2,103%5]|a|None|1700000600|0|CANCELLED by 7\n6_[1-3]|a|||0|PENDING\n"
    );
    assert_eq!(rows(file), [Row::NeverStarted(51), Row::Unfinished]);
}

#[test]
fn a_map_names_the_columns_and_the_unit_of_a_span() {
    let file = "id;Zustand;Cores;start;End;limit h\n1;failed;4;1700000000;1700000600;1.5\n";
    let read = |map: &str| {
        let map = map
            .split(',')
            .map(|it| it.parse().map_err(|error| format!("{error}")))
            .collect::<Result<_, _>>()?;
        try_rows(file, &Options { map, ..options() }).map(|rows| jobs(&rows)[0].time_limit_s)
    };
    let names = "JobID=id,State=zustand,NCPUS=cores";
    assert_eq!(read(&format!("{names},Timelimit=limit h:h")), Ok(Some(5400)));
    for (more, reason) in [
        ("Timelimit=limit", "--map names a column \"limit\""),
        ("Timelimit=limit h:y", "none of ms, s, m, h and d"),
        ("Start=start:s", "take a unit"),
        ("Colour=id", "reads no column"),
    ] {
        assert!(read(&format!("{names},{more}")).unwrap_err().contains(reason), "{more}");
    }
}

#[test]
fn what_a_job_and_its_batch_step_used_is_read() {
    let used = "cpu=1-00:00:02,energy=0,gres/gpuutil=87,mem=2G";
    let rows = rows(format!(
        "{HEADER}|ExitCode|TotalCPU|TRESUsageInTot\n1|{RAN}|2:9|01:02.345|\n1.batch|{RAN}|0:0||{used}\n"
    ));
    let [Row::Job(job), Row::ShellStep(Some((_, polled)))] = &rows[..] else { panic!("{rows:?}") };
    assert_eq!(
        (job.exit_code, job.usage.cpu_s),
        (Some(ExitCode { status: 2, signal: 9 }), Some(62.0))
    );
    assert_eq!((polled.cpu_s, polled.gpu_percent), (Some(86_402.0), Some(87.0)));
}
