//! Input past a limit of docs/limits.md is refused by name, in little memory.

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
            .contains("for 1 node is past the limit of 1000000 ticks")
    );
}
