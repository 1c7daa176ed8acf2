//! Input past a limit of docs/reference/formats.md is refused by name, in little memory.

use std::{
    fs::{self, File},
    process::Command,
};

use crate::Admin;

/// Far less than any of these inputs would take if it were read whole, or expanded.
const MEMORY_CAP: &str = "--data=200000000";

fn refusal(admin: &Admin, line: &str) -> String {
    let output = Command::new("prlimit")
        .current_dir(admin.0.path())
        .args([MEMORY_CAP, env!("CARGO_BIN_EXE_scull"), "--state", "state"])
        .args(line.split(' '))
        .output()
        .unwrap();
    let complaint = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{line}: {complaint}");
    complaint
}

/// These words and then zeros, which take no room on the disk.
fn huge(admin: &Admin, name: &str, head: &str) {
    let file = File::options().write(true).open(admin.write(name, head)).unwrap();
    file.set_len(100 << 30).unwrap();
}

#[test]
fn a_huge_file_is_refused_unread() {
    let admin = Admin::new();
    huge(&admin, "huge", "");
    fs::create_dir(admin.0.path().join("job")).unwrap();
    huge(&admin, "job/data.json", "");
    admin.write("power.csv", "time,node,watts\n0,n1,100\n");
    admin.write("sensors.csv", "node,sensor,value\nn1,Temp,40\n");
    for (line, mebibytes) in [
        ("--config huge jobs", 16),
        ("--config /dev/zero jobs", 16),
        ("score huge", 1024),
        ("score job", 1024),
        ("score power.csv --model huge", 256),
        ("nodes sensors huge", 1024),
        ("nodes sensors sensors.csv --model huge", 256),
        ("nodes failures huge", 1024),
    ] {
        let complaint = refusal(&admin, line);
        assert!(complaint.contains(&format!("limit of {mebibytes} MiB")), "{line}: {complaint}");
    }
}

#[test]
fn a_history_with_an_endless_line_or_endless_nesting_is_refused() {
    let admin = Admin::new();
    huge(&admin, "jobs.txt", &crate::history(20));
    assert!(refusal(&admin, "import jobs.txt").contains("line 22: longer than the limit"));
    admin.write("jobs.json", &format!("{{\"jobs\": [{{\"name\": {}", "[".repeat(10_000_000)));
    assert!(refusal(&admin, "import jobs.json").contains("recursion limit"));
}

#[test]
fn a_job_in_json_may_have_many_steps_but_no_endless_entry() {
    let (admin, mebibyte) = (Admin::new(), "x".repeat(1 << 20));
    let export = |name: &str, steps: &str| {
        let job = format!(r#""steps": [{steps}], "name": "{name}", "job_id": 1"#);
        admin.write("jobs.json", &format!(r#"{{"jobs": [{{{job}, "state": {{}}}}]}}"#));
        refusal(&admin, "import jobs.json")
    };
    assert!(export(&mebibyte.repeat(17), "").contains("limit of 16 MiB"));
    let steps = vec![format!(r#"{{"step": {{"id": "batch", "name": "{mebibyte}"}}}}"#); 20];
    assert!(export("", &steps.join(",")).contains(r#"entry 1 (job 1): state """#));
}

#[test]
fn a_history_with_more_jobs_than_fit_in_memory_is_refused_by_its_size_or_as_it_is_read() {
    let admin = Admin::new();
    let rows: String = (0..1_200_000).map(|id| format!("{id}|1700000000|1|1|CD\n")).collect();
    let history = format!("JobID|Start|Elapsed|AllocCPUS|State\n{rows}");
    huge(&admin, "huge.txt", &history);
    let by_size = refusal(&admin, "waste huge.txt");
    assert!(
        by_size.contains("its first 200,000 jobs") && by_size.contains("limit of 50,000,000 jobs"),
        "{by_size}"
    );
    admin.write("large.txt", &history);
    assert!(refusal(&admin, "waste large.txt").contains("doesn't fit in the memory"));
}

#[test]
fn a_host_list_is_counted_and_not_expanded() {
    let admin = Admin::new();
    admin.write("jobs.txt", &crate::history(1).replace("rack2n1", "r[1-99999]n[1-99999]"));
    assert!(refusal(&admin, "import jobs.txt").contains("more than 1000000 nodes"));
}

#[test]
fn two_readings_that_are_decades_apart_make_no_grid() {
    let admin = Admin::new();
    admin.write("power.csv", "time,node,watts\n1000000000,n1,100\n4000000000,n1,100\n");
    assert!(
        refusal(&admin, "score power.csv")
            .contains("for 1 node is past the limit of 1000000 minutes")
    );
}

#[test]
fn small_files_that_stand_for_millions_of_nodes_or_cells_are_refused() {
    let admin = Admin::new();
    let jobs = crate::history(60).replace("n1|", "n[1-999999]|").replace("n2|", "m[1-999999]|");
    admin.write("jobs.txt", &jobs);
    for line in ["import jobs.txt", "waste jobs.txt"] {
        assert!(refusal(&admin, line).contains("limit of 1000000 different nodes"));
    }
    let overlapping = (1..=60).fold(crate::history(60), |jobs, it| {
        (0..4).fold(jobs, |jobs, rack| {
            jobs.replace(&format!("rack{rack}n{it}|"), &format!("n[{it}-999999]|"))
        })
    });
    admin.write("jobs.txt", &overlapping);
    assert!(
        refusal(&admin, "import jobs.txt").contains("average more than the limit of 20000 nodes")
    );
    for header in ["time,node", "TimeStart,NodeName,State"] {
        admin
            .write("failures.csv", &format!("{header}\n{}", "1700000000,n[1-999999]\n".repeat(60)));
        assert!(
            refusal(&admin, "nodes failures failures.csv")
                .contains("failures.csv:2: the host lists")
        );
    }
    let titles: String = (0..10_100).map(|it| format!(",s{it}")).collect();
    let rows: String = (0..10_100).map(|it| format!("1700000000,n{it},1\n")).collect();
    admin.write("wide.csv", &format!("time,node{titles}\n{rows}"));
    assert!(
        refusal(&admin, "nodes sensors wide.csv").contains("nodes × sensors is past the limit")
    );
    let rows: String = (0..10_100).map(|it| format!("n{it},s{it},1\n")).collect();
    admin.write("sensors.csv", &format!("node,sensor,value\n{rows}"));
    assert!(
        refusal(&admin, "nodes sensors sensors.csv").contains("nodes × sensors is past the limit")
    );
}

#[test]
fn an_import_that_takes_the_store_past_the_limit_of_nodes_stores_nothing() {
    let admin = Admin::new();
    admin.write("first.txt", &crate::history(1).replace("n1|", "n[1-999999]|"));
    admin.write("second.txt", &crate::history(2).replace("n2|", "m[1-30]|"));
    admin.text("import first.txt");
    assert!(refusal(&admin, "import second.txt").contains("limit of 1000000 different nodes"));
    assert_eq!(admin.json("jobs").as_array().unwrap().len(), 1);
}

#[test]
fn a_record_of_failures_with_a_mistyped_year_is_refused_by_its_dates() {
    let admin = Admin::new();
    admin.write("f.csv", "time,node\n2026-03-01 10:00,a\n2026-03-05 10:00,b\n2206-03-09 10:00,c\n");
    for line in ["nodes failures f.csv", "checkpoint replay f.csv --nodes 400 --cost 5m"] {
        let complaint = refusal(&admin, line);
        assert!(
            complaint.contains("2206-03-09") && complaint.contains("limit of 50 years"),
            "{complaint}"
        );
    }
}

#[test]
fn a_log_that_never_ends_is_refused() {
    let admin = Admin::new();
    assert!(
        refusal(&admin, "logs templates /dev/zero").contains("limit of 256 MiB without a line")
    );
    assert!(refusal(&admin, "logs templates /dev/urandom").contains("not UTF-8"));
}

#[test]
fn a_store_that_was_cut_short_is_not_taken_for_a_new_one() {
    let admin = Admin::new();
    admin.write("jobs.txt", &crate::history(5));
    admin.text("import jobs.txt");
    let path = admin.0.path().join("state/scull.db");
    let whole = std::fs::read(&path).unwrap();
    std::fs::write(&path, &whole[..4096]).unwrap();
    let complaint = admin.complaint("jobs", 1);
    assert_eq!(complaint.matches("is damaged; restore a backup").count(), 1, "{complaint}");
    for left in [0, 1, whole.len() - 2000] {
        std::fs::write(&path, &whole[..left]).unwrap();
        for line in ["jobs", "import jobs.txt"] {
            assert!(admin.complaint(line, 1).contains("empty or cut short"));
        }
    }
}

#[test]
fn a_closed_pipe_loses_no_work() {
    let admin = Admin::new();
    admin.write("jobs.txt", &(crate::history(2000) + "a bad|row\n"));
    for line in
        ["import jobs.txt", "train static", "jobs", "jobs --json", "--help", "completions bash"]
    {
        let (_, pipe) = std::io::pipe().unwrap();
        let status = admin.command(line).stdout(pipe.try_clone().unwrap()).stderr(pipe).status();
        assert!(status.unwrap().success(), "{line}");
    }
    assert_eq!(admin.json("models")[0]["standing"], "active");
    assert_eq!(admin.text("jobs").lines().count(), 2001);
}
