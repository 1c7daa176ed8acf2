//! Running clusters that wait for their next test.

use std::{
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::Mutex,
};

use crate::repository;

/// Each cluster's folder, and a process that removes it once this one has closed its stdin by ending.
static IDLE: Mutex<Vec<(PathBuf, Child)>> = Mutex::new(Vec::new());

pub fn take() -> Option<PathBuf> {
    let (dir, mut remover) = IDLE.lock().unwrap().pop()?;
    remover.kill().unwrap();
    remover.wait().unwrap();
    Some(dir)
}

pub fn put(dir: PathBuf) {
    let remover = Command::new("sh")
        .args(["-c", r#"read _; exec "$0" --dir "$1" stop --remove"#])
        .args([&repository().join("scripts/cluster"), &dir])
        .stdin(Stdio::piped())
        .spawn();
    IDLE.lock().unwrap().push((dir, remover.unwrap()));
}
