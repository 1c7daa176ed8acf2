//! Feeds the same bytes to each parser that scull has of its own. None may panic or hang.

#![allow(dead_code, reason = "only part of the plugin is compiled in")]

#[path = "../spank-plugin/src/options.rs"]
mod options;
#[path = "../spank-plugin/src/script.rs"]
mod script;
#[path = "../spank-plugin/src/submission.rs"]
mod submission;

use std::path::Path;

use jiff::tz::TimeZone;
use options::{Command, Options};
use scull_cluster::hostlist;
use scull_engine::{Levels, idle_by_design};
use scull_log_input::{Counts, Layout};
use scull_logs::{Miner, known_fault};
use scull_nodes::sensors::{Model, Recipe};
use scull_progress::{NodeLook, Recording, Report, judge};
use scull_protocol::{Munge, Request};
use scull_series::{PackedSeries, contract::Contract};
use scull_slurm::import;
use scull_telemetry::{failure_file, power_file, sensors};

/// Tries them all.
pub fn parse_every_way(bytes: &[u8]) {
    let text = &String::from_utf8_lossy(bytes);
    histories(bytes, text);
    requests(bytes, text);
    tables(text);
    logs(bytes);
    reports(bytes);
    recordings(text);
    Contract::from_json(text).ok();
    PackedSeries(bytes.to_vec()).unpack().ok();
}

fn histories(bytes: &[u8], text: &str) {
    let plain = import::Options {
        fields: Vec::new(),
        map: Vec::new(),
        delimiter: None,
        zone: TimeZone::UTC,
        date_order: None,
    };
    import::read(bytes, &plain, &mut |_| Ok(())).ok();
    // Longer lists are legal, and only slow.
    if hostlist::count(text) < 1000 {
        hostlist::expand(text).ok();
    }
}

fn requests(bytes: &[u8], text: &str) {
    Munge::credential_in(bytes).ok();
    Munge::opened_in(bytes).ok();
    serde_json::from_slice::<Request>(bytes).ok();
    Levels::default().resolve(scull_engine::named_level(None, text));
    scull_submission::SignalRequest::parse(text).ok();
    idle_by_design(text);
    let words: Vec<_> = text.split(' ').take(100).map(str::to_owned).collect();
    for command in [Command::Sbatch, Command::Salloc, Command::Srun] {
        submission::describe(command, &Options::parse(command, &words).0, None);
    }
}

fn tables(text: &str) {
    // At a tick of a day, the longest grid that is legal is soon made.
    power_file::parse_table(text, "power.csv", 86_400, None).ok();
    failure_file::parse(text, "failures.csv", TimeZone::UTC, None).ok();
    if let Ok(snapshot) = sensors::parse(text, "n1.txt")
        && let Ok(model) = Model::learn(&snapshot, Recipe { min_peers: 3, ..Recipe::default() })
    {
        model.monitor(&snapshot, 1.0);
    }
}

fn logs(bytes: &[u8]) {
    let named = ["console", "bgl", "thunderbird", "hpc"].map(|name| name.parse::<Layout>().ok());
    for layout in named.into_iter().chain([None]) {
        let options =
            scull_log_input::Options { layout, zone: Some(TimeZone::UTC), ..Default::default() };
        let (input, mut miner) = ((bytes, 1_800_000_000), Miner::default());
        let read = scull_log_input::read_from(
            input,
            Path::new("log"),
            &options,
            &mut Counts::default(),
            |line| {
                miner.add(&line.message);
                known_fault(&line.message);
                Ok(())
            },
        );
        read.ok();
    }
}

fn reports(bytes: &[u8]) {
    let Ok(mut report) = serde_json::from_slice::<Report>(bytes) else { return };
    let looks = report.jobs.iter().map(|job| NodeLook {
        node: &report.node,
        look: Ok(&job.look),
        has_step: job.cores().is_some(),
    });
    let answer = judge(&looks.collect::<Vec<_>>());
    answer.summary("Job 1", "a minute");
    answer.stack_lines();
    report.shorten();
}

fn recordings(text: &str) {
    let answers = Recording::parse(text).and_then(|recording| recording.replay());
    for answer in answers.into_iter().flatten() {
        answer.summary("Job 1", "a minute");
        answer.stack_lines();
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_seeds_of_the_judge_reach_it() {
        let report: super::Report = serde_json::from_str(include_str!("seeds/report")).unwrap();
        assert_eq!(report.jobs[0].look.method, scull_progress::METHOD);
        let recording = super::Recording::parse(include_str!("seeds/recording")).unwrap();
        assert_eq!(recording.replay().unwrap().len(), 2);
    }

    #[test]
    fn no_seed_panics_wherever_it_is_cut() {
        let seeds: Vec<_> = std::fs::read_dir("seeds").unwrap().flatten().collect();
        assert!(seeds.len() > 5);
        for seed in seeds.iter().map(|it| std::fs::read(it.path()).unwrap()) {
            (0..=seed.len()).for_each(|end| super::parse_every_way(&seed[..end]));
        }
    }
}
