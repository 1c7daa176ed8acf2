//! The config file.

use crate::Admin;

#[test]
fn a_wrong_key_or_value_is_an_error_that_names_it() {
    let admin = Admin::new();
    for (config, named) in [
        ("[stop]\ngrase = '5m'", "grase"),
        ("levels.default = 'bold'", "bold"),
        ("levels.highest = 'off'", "levels.default"),
        ("dynamic.thresholds.cautious = 90", "dynamic.thresholds.cautious"),
        ("slurm.node_group_pattern = '('", "slurm.node_group_pattern"),
    ] {
        admin.write("scull.toml", config);
        let complaint = admin.complaint("agent --config scull.toml", 1);
        assert!(complaint.contains(named) && complaint.contains("scull.toml"), "{complaint}");
    }
}

#[test]
fn a_broken_config_does_not_disable_the_pause() {
    let admin = Admin::new();
    admin.write("jobs.txt", &crate::history(1));
    admin.text("import jobs.txt");
    admin.write("scull.toml", "mode = 'enfo");
    admin.text("pause --config scull.toml");
    assert!(admin.complaint("status --config scull.toml", 1).contains("a reload is refused"));
    assert_eq!(admin.json("status")["paused"], true);
}

#[test]
fn a_missing_slurm_conf_is_named() {
    let output = Admin::new().command("import").env("SLURM_CONF", "absent.conf").output().unwrap();
    let complaint = String::from_utf8(output.stderr).unwrap();
    assert!(complaint.contains("there is no slurm.conf at absent.conf"), "{complaint}");
}

#[test]
fn bad_usage_exits_with_2_and_a_mistyped_state_folder_with_1() {
    let admin = Admin::new();
    assert!(admin.complaint("replay static --at noon", 2).contains("submit, launch, step"));
    assert!(admin.complaint("report", 1).contains("holds no scull data"));
}
