//! The `scull` command: it wires the crates together and holds no method of its own.

#[macro_use]
mod output;

mod agent_status;
mod cli;
mod commands;
mod config;
mod context;
mod daemon;
mod detectors;
mod dynamic_model;
mod filter;
mod gathered;
mod history_hours;
mod log_site;
mod logging;
mod model_registry;
mod node_site;
mod notify;
mod report_builder;
mod static_site;
mod user_commands;
mod weekly_summary;

use std::{io, process::ExitCode};

use scull_cluster::printable;

fn main() -> ExitCode {
    scull_probe::serve_if_reader();
    match cli::Cli::read().run() {
        Ok(()) => ExitCode::SUCCESS,
        // `scull jobs | head` is no failure.
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|e| e.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            let lines: Vec<_> =
                scull_store::in_plain_words(&error).lines().map(printable).collect();
            note!("scull: {}", lines.join("\n"));
            ExitCode::FAILURE
        }
    }
}
