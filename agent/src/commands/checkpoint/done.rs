//! How a job says that it has written a checkpoint. These run in the job as its owner, so scull
//! needs no right to read the job's files.

use std::{
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context as _, Result};
use humantime_serde::re::humantime::parse_duration;
use scull_cluster::printable;
use walkdir::WalkDir;

use crate::{commands::user, context::Context, user_commands::Command};

const LOOK_EVERY: Duration = Duration::from_secs(1);
/// Each look asks the file system about every one of them.
const MOST_FILES: usize = 200;

#[derive(clap::Args)]
pub struct Args {
    /// The job, which is the one that this runs in unless it is named
    #[arg(env = "SLURM_JOB_ID")]
    job: Option<String>,
}

#[derive(clap::Args)]
pub struct WatchArgs {
    /// The file that the job writes last, or a folder of them
    path: PathBuf,
    /// How long it must stay unchanged to count as whole; 0s for a file that is renamed into place
    #[arg(long, value_name = "SPAN", default_value = "10s", value_parser = parse_duration)]
    settle: Duration,
    #[command(flatten)]
    job: Args,
}

pub fn run(args: &Args, context: &Context) -> Result<()> {
    say(args, Duration::ZERO, context);
    Ok(())
}

/// Until its job ends.
pub fn watch(args: &WatchArgs, context: &Context) -> Result<()> {
    let (mut seen, mut changed_at) = (Files::at(&args.path), None);
    let mut said = seen;
    loop {
        thread::sleep(LOOK_EVERY);
        let files = Files::at(&args.path);
        if std::mem::replace(&mut seen, files) != files {
            changed_at = files.are_written_since(said).then(Instant::now);
        }
        if let Some(at) = changed_at.take_if(|at| at.elapsed() >= args.settle) {
            say(&args.job, at.elapsed(), context);
            said = files;
        }
    }
}

/// What is watched, at one look.
#[derive(Clone, Copy, PartialEq)]
struct Files {
    /// Of a file or a folder.
    changed: Option<SystemTime>,
    /// Of a file alone, since to delete one changes its folder too.
    written: Option<SystemTime>,
    bytes: u64,
}

impl Files {
    fn at(path: &Path) -> Files {
        let entries = WalkDir::new(path).into_iter().take(MOST_FILES);
        let all: Vec<_> = entries.filter_map(|entry| entry.ok()?.metadata().ok()).collect();
        let files = || all.iter().filter(|it| !it.is_dir());
        let changed = all.iter().filter_map(|it| it.modified().ok()).max();
        let written = files().filter_map(|it| it.modified().ok()).max();
        // The new file may be among those that are not looked at.
        let written = if all.len() == MOST_FILES { changed } else { written };
        Files { changed, written, bytes: files().map(|it| it.len()).sum() }
    }

    /// A file that was always empty is a marker. One that has been emptied is about to be written.
    fn are_written_since(self, earlier: Files) -> bool {
        self.written > earlier.written && (self.bytes > 0 || earlier.bytes == 0)
    }
}

fn say(args: &Args, ago: Duration, context: &Context) {
    let job = args.job.clone().map(user::in_this_task).context("this runs in no Slurm job");
    let ago_s = ago.as_secs().try_into().unwrap_or(u16::MAX);
    if let Err(error) =
        job.and_then(|job| user::print(Command::CheckpointDone { job, ago_s }, context))
    {
        carry_on(&error);
    }
}

/// A script under `set -e` must not end because scull is broken.
pub fn carry_on(error: &anyhow::Error) {
    note!(
        "scull: the checkpoint is not affected, but was not noted: {}",
        printable(&format!("{error:#}"))
    );
}

#[cfg(test)]
mod tests {
    use std::fs::{self, File};

    use super::*;

    #[test]
    fn to_delete_or_empty_a_checkpoint_writes_none() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str, at_s| {
            let path = folder.path().join(name);
            fs::write(&path, text).unwrap();
            let at = SystemTime::UNIX_EPOCH + Duration::from_secs(at_s);
            File::open(path).unwrap().set_modified(at).unwrap();
            Files::at(folder.path())
        };
        let none = Files::at(folder.path());
        let (marked, first) = (write("1", "", 1), write("1", "saved", 2));
        let second = write("2", "saved", 3);
        assert!(marked.are_written_since(none) && second.are_written_since(first));
        fs::remove_file(folder.path().join("1")).unwrap();
        assert!(!Files::at(folder.path()).are_written_since(second));
        assert!(!write("2", "", 4).are_written_since(second));
        assert!(write("2", "saved", 5).are_written_since(second));
    }
}
