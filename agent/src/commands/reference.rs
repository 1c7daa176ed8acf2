//! Man pages and shell completions, both made from the command line's definition.

use std::{
    fs,
    io::{self, Write},
    path::PathBuf,
};

use anyhow::{Context, Result};
use clap::{Command, Subcommand};
use clap_complete::Shell;

#[derive(Subcommand)]
pub enum Args {
    /// Print the completions for a shell
    Completions { shell: Shell },
    /// Write a man page for each command
    Man {
        /// Where they go, such as /usr/local/share/man/man1
        folder: PathBuf,
    },
}

pub fn run(args: Args, mut command: Command) -> Result<()> {
    match args {
        Args::Completions { shell } => {
            // The generator would panic at a closed pipe.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut command, "scull", &mut script);
            Ok(io::stdout().write_all(&script)?)
        }
        Args::Man { folder } => fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(command, &folder))
            .with_context(|| format!("can't write man pages in {}", folder.display())),
    }
}
