//! sacct's tables, and what spreadsheets make of them.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use jiff::tz::TimeZone;
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use scull_cluster::State;
use scull_input::DateOrder;
use scull_slurm::import::{Options, Row};

use crate::{jobs, options, rows, try_rows};

const SAMPLE: &str = include_str!("sample.sacct");
const HEADER: &str = "JobID|User|JobName|Start|End|Elapsed|AllocCPUS|State\n";

fn rewritten(line: impl Fn(Vec<&str>) -> String) -> String {
    SAMPLE.lines().map(|text| line(text.split('|').collect()) + "\n").collect()
}

#[test]
fn every_kind_of_row_is_read_for_what_it_is() {
    let rows = rows(SAMPLE);
    let read: Vec<_> = jobs(&rows)
        .iter()
        .map(|job| {
            (
                &*job.id,
                job.state,
                job.elapsed_s,
                job.time_limit_s,
                job.resources.nodes,
                job.resources.cpus,
            )
        })
        .collect();
    let expected = [
        ("7", State::Timeout, 7200, Some(7200), 2, 64),
        ("8_2", State::OutOfMemory, 93_600, None, 1024, 1_572_864),
        ("11+1", State::Completed, 1800, None, 1, 8),
        ("13", State::Cancelled, 0, Some(172_800), 4, 0),
        ("14", State::Requeued, 1200, Some(3600), 1, 4),
        ("14", State::Completed, 1800, Some(3600), 1, 4),
    ];
    assert_eq!(read, expected);
    assert_eq!((jobs(&rows)[0].start, jobs(&rows)[3].start), (Some(1_773_479_100), None));
    assert!(
        matches!(&rows[2], Row::Step { job_id, step } if *job_id == "7" && step.number == 1 && step.state == State::Failed)
    );
    assert_eq!(
        [&rows[1], &rows[4], &rows[9]],
        [&Row::ShellStep(None), &Row::Unfinished, &Row::Unfinished]
    );
}

#[test]
fn the_same_table_saved_another_way_gives_the_same_rows() {
    let quoted = |fields: Vec<&str>| {
        fields.iter().map(|field| format!("\"{field}\"")).collect::<Vec<_>>().join(";")
    };
    let (header, body) = SAMPLE.split_once('\n').unwrap();
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(SAMPLE.as_bytes()).unwrap();
    let variants: [Vec<u8>; 11] = [
        SAMPLE.replace('\n', "\r").into(),
        rewritten(|fields| fields.join("|") + "|").into(),
        rewritten(|fields| fields.join("@@")).into(),
        rewritten(|fields| fields.into_iter().rev().collect::<Vec<_>>().join("\t")).into(),
        rewritten(quoted).replace('\n', "\r\n").into(),
        format!("\u{feff}Jobs in March\n\n{}\n|||\n{body}\n\n", header.to_uppercase()).into(),
        SAMPLE.replacen("\n8_2", &format!("\n{header}\n8_2"), 1).into(),
        SAMPLE.replace("2026-03-14T", "3/14/2026 ").replace("2026-03-15T", "3/15/2026 ").into(),
        SAMPLE.replace("2026-03-14T", "14.03.2026 ").replace("2026-03-15T", "15.03.2026 ").into(),
        format!("\u{feff}{SAMPLE}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        gzip.finish().unwrap(),
    ];
    for variant in variants {
        assert_eq!(rows(&variant), rows(SAMPLE), "{}", String::from_utf8_lossy(&variant));
    }
}

#[test]
fn a_file_with_no_header_needs_its_fields_named() {
    let (header, body) = SAMPLE.split_once('\n').unwrap();
    assert!(try_rows(body, &options()).unwrap_err().contains("--fields"));
    let fields = header.split('|').map(str::to_owned).collect();
    assert_eq!(try_rows(body, &Options { fields, ..options() }).unwrap(), rows(SAMPLE));
}

#[test]
fn job_ids_that_a_data_frame_saved_as_decimals_are_not_taken_for_steps() {
    let file = format!("{HEADER}7.0|alice|x|1700000000|1700000060|60|4.0|FAILED\n");
    assert_eq!(rows(&file), rows(file.replace(".0", "")));
}

#[test]
fn a_missing_column_is_named_with_the_command_that_supplies_it() {
    let error = try_rows(SAMPLE.replacen("State", "Other", 1), &options()).unwrap_err();
    assert!(error.contains("no State column") && error.contains("sacct --allusers"), "{error}");
}

#[test]
fn a_bad_row_is_reported_with_its_line_and_costs_no_other() {
    let rows = rows(SAMPLE.replace("2026-03-15T12", "2026-13-15T12"));
    assert!(
        matches!(&rows[3], Row::Bad { place, why } if place == "line 5" && why.contains("End \"2026-13-15T12:00:00\"")),
        "{:?}",
        rows[3]
    );
    assert_eq!(jobs(&rows).len(), 5);
}

#[test]
fn a_name_may_hold_the_delimiter_or_a_newline() {
    let rows = rows(SAMPLE.replacen("mesh", "a|b", 1).replace("coupled", "two\nlines"));
    let names: Vec<_> = jobs(&rows).iter().map(|job| job.name.as_str()).collect();
    assert_eq!(names, ["a|b", "sweep", "two\nlines", "mesh", "retry", "retry"]);
}

#[test]
fn dates_that_could_run_either_way_are_refused_until_the_order_is_given() {
    let file = format!("{HEADER}1|a|x|02/03/2026 10:00|02/03/2026 11:00|01:00:00|1|FAILED\n");
    assert!(try_rows(&file, &options()).unwrap_err().contains("--date-order"));
    let rows =
        try_rows(&file, &Options { date_order: Some(DateOrder::DayFirst), ..options() }).unwrap();
    assert_eq!(jobs(&rows)[0].start, Some(1_772_445_600));
}

#[test]
fn a_job_that_ends_before_it_starts_when_the_clocks_go_back_is_read_right() {
    let file = format!("{HEADER}1|a|x|2025-10-26T02:50:00|2025-10-26T02:10:00|00:20:00|1|FAILED\n");
    let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
    let rows = try_rows(&file, &Options { zone, ..options() }).unwrap();
    assert_eq!((jobs(&rows)[0].start, jobs(&rows)[0].end), (Some(1_761_439_800), 1_761_441_000));
}

#[test]
fn two_clusters_an_archive_and_a_limit_that_lost_its_seconds_are_each_named() {
    let row = |cluster, limit| format!("1|{cluster}|1700000000|1700010800|{limit}|4|FAILED\n");
    let file = |rows: &str| format!("JobID|Cluster|Start|End|Timelimit|AllocCPUS|State\n{rows}");
    let error = |file: String| try_rows(file, &options()).unwrap_err();
    assert!(
        error(file(&(row("a", "") + &row("b", ""))))
            .contains(r#"line 3: it holds jobs of the clusters "a" and "b""#)
    );
    assert!(error(format!("jobs.txt\0\0\0{SAMPLE}")).contains("unpack it"));
    assert!(
        matches!(&rows(file(&row("a", "05:00")))[0], Row::Bad { why, .. } if why.contains("cut the seconds off"))
    );
}

#[test]
fn a_line_past_the_limit_is_refused() {
    let error = try_rows(format!("{HEADER}{}", "x".repeat(2 << 20)), &options()).unwrap_err();
    assert!(error.contains("line 2: longer than the limit"), "{error}");
}

proptest! {
    #![proptest_config(Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn damage_to_one_row_never_panics_or_changes_an_earlier_one(place in 0..90usize, cut in 0..9usize, junk in "[|\\[\\]:\\-_+.\"é0-9A-Z ]{0,12}") {
        let place = SAMPLE.find("14|dave").unwrap() + place;
        let damaged = rows(format!("{}{junk}{}", &SAMPLE[..place], &SAMPLE[place + cut..]));
        prop_assert_eq!(&damaged[..7], &rows(SAMPLE)[..7]);
    }
}
