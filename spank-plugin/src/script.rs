//! A batch script, and its `#SBATCH` lines.

use std::{
    fs::{self, File},
    io::Read,
};

/// Slurm's default limit on a whole script.
const MAX_BYTES: u64 = 4 << 20;

/// Only a regular file can be read again: a pipe is spent, and opening one may block.
fn open(path: &str) -> Option<File> {
    fs::metadata(path).ok().filter(fs::Metadata::is_file).and_then(|_| File::open(path).ok())
}

pub fn exists(path: &str) -> bool {
    let mut start = [0; 2];
    open(path).is_some_and(|mut file| file.read_exact(&mut start).is_ok() && start == *b"#!")
}

/// The script at `path` or on stdin, if it can be read.
pub fn read(path: Option<&str>) -> Option<String> {
    let mut bytes = Vec::new();
    open(path.unwrap_or("/dev/stdin"))?.take(MAX_BYTES).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

/// The options in a script, as words.
pub fn directives(script: &str) -> Vec<String> {
    let mut words = Vec::new();
    for line in script.lines() {
        if let Some(options) = line.strip_prefix("#SBATCH") {
            words.extend(shlex::Shlex::new(options));
        } else if line.trim_start().starts_with(|first| first != '#') {
            break;
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn directives_end_at_the_first_command() {
        let script = "#!/bin/sh\n#SBATCH -N 2 -J 'a b' # it's big\n\n  # note\n##SBATCH -N 3\n \
            #SBATCH -N 4\n#SBATCH\t--time=5\nmodule load x\n#SBATCH -N 5\n";
        assert_eq!(directives(script), ["-N", "2", "-J", "a b", "--time=5"]);
    }
}
