//! `scull backup`.

use std::fs;

use scull_store::{ModelRecord, ModelState, Policy, Store};

use crate::{Admin, history};

#[test]
fn a_backup_is_a_state_folder_with_the_model_in_force_and_is_whole_or_absent() {
    let admin = Admin::new();
    let path = |name| admin.0.path().join(name);
    admin.write("jobs.txt", &history(20));
    admin.text("import jobs.txt");
    let record = ModelRecord {
        name: "site-1".into(),
        policy: Policy::Dynamic,
        trained_at: 0,
        knows_until: 0,
        state: ModelState::Active,
        validated_auc: None,
        note: String::new(),
        drift: None,
    };
    Store::open(&path("state")).unwrap().put_model_record(&record).unwrap();
    assert!(admin.complaint("backup copy", 1).contains("can't copy state/models/site-1.onnx"));
    assert_eq!(fs::read_dir(path("")).unwrap().count(), 2);

    fs::create_dir(path("state/models")).unwrap();
    admin.write("state/models/site-1.onnx", "weights");
    assert_eq!(admin.json("backup copy")["model_files"], 1);
    assert!(admin.complaint("backup copy", 1).contains("it is not empty"));
    let jobs = admin.json("jobs");
    fs::remove_dir_all(path("state")).unwrap();
    fs::rename(path("copy"), path("state")).unwrap();
    assert_eq!(admin.json("jobs"), jobs);
    assert_eq!(fs::read_to_string(path("state/dynamic.onnx")).unwrap(), "weights");
}
