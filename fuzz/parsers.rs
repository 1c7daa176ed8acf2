//! Feeds the same bytes to each parser that scull has of its own. None may panic or hang.

#![no_main]
#![allow(dead_code, reason = "only part of the plugin is compiled in")]

#[path = "../spank-plugin/src/options.rs"]
mod options;
#[path = "../spank-plugin/src/script.rs"]
mod script;
#[path = "../spank-plugin/src/submission.rs"]
mod submission;

use jiff::tz::TimeZone;
use options::{Command, Options};
use scull_policy::{dynamic::{PackedSeries, contract::Contract}, hostlist, Levels, idle_by_design};
use scull_slurm::import;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let text = String::from_utf8_lossy(bytes);
    let plain = import::Options {
        fields: Vec::new(),
        delimiter: None,
        zone: TimeZone::UTC,
        date_order: None,
    };
    import::read(bytes, &plain, &mut |_| Ok(())).ok();
    // Longer lists are legal, and only slow.
    if hostlist::count(&text) < 1000 {
        hostlist::expand(&text).ok();
    }
    Levels::default().resolve(None, &text, None);
    scull_signal::SignalRequest::parse(&text).ok();
    idle_by_design(&text);
    Contract::from_json(&text).ok();
    PackedSeries(bytes.to_vec()).unpack().ok();

    let words: Vec<_> = text.split(' ').take(100).map(str::to_owned).collect();
    for command in [Command::Sbatch, Command::Salloc, Command::Srun] {
        submission::describe(command, &Options::parse(command, &words).0, None);
    }
});
