//! Tells whether two jobs do the same work, by their script or their command.

use std::hash::Hasher;

use siphasher::sip::SipHasher13;

/// The lines of a script that the shell runs, without their indentation.
pub fn commands_of(script: &str) -> impl Iterator<Item = &str> {
    script.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'))
}

/// A digest of a script's commands and of its arguments. It leaves out the `#SBATCH` lines, since
/// more time or memory makes no other work. An interactive job's command line counts as a script.
pub fn work_digest(script: &str, arguments: &str) -> String {
    let mut hasher = SipHasher13::new();
    for part in commands_of(script).chain([""]).chain(arguments.split_whitespace()) {
        hasher.write(part.as_bytes());
        hasher.write(b"\n");
    }
    format!("{:016x}", hasher.finish())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn other_commands_or_arguments_are_other_work_but_other_options_are_not() {
        let wrapped = "#!/bin/sh\n# This script was created by sbatch --wrap.\n\n./solve a\n";
        let digest = work_digest("./solve a", "");
        assert_eq!(work_digest(wrapped, ""), digest);
        assert_eq!(work_digest("#!/bin/bash\n#SBATCH -t 9\n  ./solve a", ""), digest);
        assert_ne!(work_digest("./solve b", ""), digest);
        assert_ne!(work_digest("./solve $1", "a"), work_digest("./solve $1", "b"));
    }
}
