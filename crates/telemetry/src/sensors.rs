//! The nodes' sensors: from `ipmitool` output and tables, in files, folders and archives, or from
//! Prometheus.

mod ipmitool;
mod server;
mod table;

use std::{
    collections::HashMap,
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use scull_input::{DateOrder, LARGEST_TEXT, text_at, text_of};
use scull_nodes::sensors::Snapshot;
pub use server::{SensorServer, ServerConfig};
use walkdir::WalkDir;

const MOST_ARCHIVE_BYTES: u64 = 8 << 30;
const MOST_FOLDERS_DEEP: usize = 16;

#[derive(Default)]
struct Reader {
    snapshot: Snapshot,
    order: Option<DateOrder>,
    /// For each node, the last of its files by name, which with dates in the names is the latest.
    latest: HashMap<String, (PathBuf, String)>,
}

/// The latest reading of each sensor in these files, folders and tar archives.
pub fn read_files(paths: &[PathBuf], order: Option<DateOrder>) -> Result<Snapshot> {
    let mut reader = Reader { order, ..Reader::default() };
    for root in paths {
        let root = if root == Path::new("-") { Path::new("/dev/stdin") } else { root };
        root.metadata().with_context(|| format!("reading {}", root.display()))?;
        let walk = WalkDir::new(root).follow_links(true).sort_by_file_name().into_iter();
        for entry in walk.filter_entry(|entry| entry.depth() == 0 || !is_aside(entry.path())) {
            let entry = entry?;
            let path = entry.path();
            ensure!(
                entry.depth() <= MOST_FOLDERS_DEEP,
                "{} is more than {MOST_FOLDERS_DEEP} folders deep",
                path.display()
            );
            if entry.file_type().is_file() || (entry.depth() == 0 && !entry.file_type().is_dir()) {
                reader.add_file(path).with_context(|| format!("reading {}", path.display()))?;
            }
        }
    }
    reader.finish()
}

/// The same for the text of one file of this name.
pub fn parse(text: &str, name: &str) -> Result<Snapshot> {
    let mut reader = Reader::default();
    reader.add_text(Path::new(name), text_of(text.as_bytes())?)?;
    reader.finish()
}

/// Hidden files and notes, which would be taken for nodes that say nothing.
fn is_aside(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.starts_with('.') || name.starts_with("readme") || name.ends_with(".md")
}

impl Reader {
    fn finish(mut self) -> Result<Snapshot> {
        let mut latest: Vec<_> = self.latest.into_iter().collect();
        latest.sort();
        for (node, (_, text)) in latest {
            ipmitool::add(&mut self.snapshot, &node, &text)?;
        }
        ensure!(
            !self.snapshot.is_empty(),
            "no sensor reading was found; give `ipmitool sdr` output with one file for each node, \
             a table with the columns node, sensor and value, or an archive named .tar, .tar.gz or .tgz"
        );
        Ok(self.snapshot)
    }

    fn add_file(&mut self, path: &Path) -> Result<()> {
        let name = path.to_string_lossy().to_lowercase();
        if ![".tar", ".tar.gz", ".tgz"].iter().any(|ending| name.ends_with(ending)) {
            return self.add_text(path, text_at(path)?);
        }
        let (mut archive, mut bytes) =
            (tar::Archive::new(scull_input::unpacked(File::open(path)?)?), 0u64);
        for entry in archive.entries()? {
            let entry = entry?;
            bytes = bytes.saturating_add(entry.size());
            ensure!(bytes <= MOST_ARCHIVE_BYTES, "it unpacks to more than the limit of 8 GiB");
            let member = entry.path()?.into_owned();
            if entry.header().entry_type().is_file() && !is_aside(&member) {
                let add = |bytes: Vec<_>| self.add_text(&member, text_of(&*bytes)?);
                LARGEST_TEXT
                    .read(entry)
                    .and_then(add)
                    .with_context(|| member.display().to_string())?;
            }
        }
        Ok(())
    }

    fn add_text(&mut self, path: &Path, mut text: String) -> Result<()> {
        let name = Path::new(path.file_name().unwrap_or_default());
        if !table::add(&mut self.snapshot, &text, &name.to_string_lossy(), self.order)? {
            // Ten thousand such files are held at once.
            text.shrink_to_fit();
            let kept = self.latest.entry(ipmitool::node_at(path)).or_default();
            if kept.0.as_path() <= name {
                *kept = (name.to_owned(), text);
            }
        }
        Ok(())
    }
}

/// Some BMCs give several sensors one name. They come in the same order on every node.
fn tell_apart<'a>(seen: &mut HashMap<&'a str, u32>, name: &'a str) -> String {
    match *seen.entry(name).and_modify(|times| *times += 1).or_insert(1) {
        1 => name.to_owned(),
        times => format!("{name} #{times}"),
    }
}
