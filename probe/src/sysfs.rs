//! The small files in which drivers show their devices.

use std::path::{Path, PathBuf};

use crate::process_table::read_lossy;

/// The paths under a folder that match a pattern, sorted.
pub fn find(folder: &Path, pattern: &str) -> impl Iterator<Item = PathBuf> + use<> {
    let folder = glob::Pattern::escape(&folder.to_string_lossy());
    glob::glob(&format!("{folder}/{pattern}")).into_iter().flatten().flatten()
}

pub fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// It is empty if the file can't be read.
pub fn text(path: PathBuf) -> String {
    read_lossy(path).trim().to_owned()
}

/// The first word of a file.
pub fn number(path: PathBuf) -> Option<f64> {
    text(path).split_whitespace().next()?.parse().ok()
}

/// Makes a stand-in for a driver's folder.
#[cfg(test)]
pub fn write(sys: &Path, folder: &str, files: &[(&str, &str)]) {
    for (name, text) in files {
        let path = sys.join(folder).join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
}
