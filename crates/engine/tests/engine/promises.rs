//! Random sequences of events. The site checks the promises at each act, and this after each event.

use std::collections::HashMap;

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use scull_cluster::{Outcome, Verdict};
use scull_engine::{Action, Brakes, Decision, Moment, Rulebook, Script, Settings, Sparing};

use crate::site::{Faults, HUNG, MINUTE, Site, finding, settings};

const SEQUENCES: u64 = 10_000;
const EVENTS: usize = 60;

pub fn random_settings(rng: &mut ChaCha8Rng) -> Settings {
    use Action::*;
    let action = *[CancelJob, CancelJob, CancelJob, CancelJob, CancelStep, Requeue, Hold, Notify]
        .choose(rng)
        .unwrap();
    let brakes = Brakes {
        stops_per_hour: rng.random_range(2..8),
        stops_per_user_per_hour: rng.random_range(1..5),
        sick_jobs: rng.random_range(3..8),
        ..Brakes::default()
    };
    Settings {
        rules: Rulebook { action, exempt_idle_by_design: true, ..Rulebook::default() },
        brakes: Some(brakes),
        grace: rng.random_range(0..4) * MINUTE,
        ..settings()
    }
}

/// One event of those that are the same whatever scull does.
pub fn observe(site: &mut Site, rng: &mut ChaCha8Rng) {
    let job = rng.random_range(0..site.jobs.len().max(1));
    match rng.random_range(0..100) {
        kind if kind < 14 || site.jobs.is_empty() => {
            let (number, user) = (site.jobs.len(), rng.random_range(0..4));
            let id = if rng.random_bool(0.3) {
                format!("100{user}_{number}")
            } else {
                number.to_string()
            };
            let level = ["off", "notify", "cautious", "balanced", "balanced", "aggressive"]
                .choose(rng)
                .unwrap();
            let signal =
                ["", "", "", "scull-signal=USR1", "scull-signal=B:USR1"].choose(rng).unwrap();
            let (name, steps) =
                *[("mesh", 1), ("solve", 1), ("solve", 2), ("stepless", 0)].choose(rng).unwrap();
            let job = site.start(
                &id,
                (&format!("user{user}"), name),
                &format!("scull={level} {signal}"),
                steps,
            );
            site.score(job, *[0.1, HUNG].choose(rng).unwrap());
            let scripts = [Script::Unread, Script::IdleByDesign("a head job")];
            site.jobs[job].script =
                scripts.get(rng.random_range(0..12)).copied().unwrap_or(Script::Ordinary);
        }
        14..24 => site.score(job, *[0.1, 0.6, 0.8, HUNG, HUNG].choose(rng).unwrap()),
        24..26 => {
            site.jobs[job].findings =
                Some(vec![finding("cnn", HUNG, false), finding("rule", rng.random(), true)])
        }
        26..28 => site.jobs[job].findings = None,
        28..30 => site.keep(job, rng.random()),
        30..32 => site.call_wrong(job),
        32..36 => site.instructions.is_paused = rng.random_bool(0.25),
        36..38 => site.jobs[job].ending = Some("COMPLETED"),
        38 => site.jobs[job].now.steps.clear(),
        39 => site.jobs[job].now.components[0].comment = "scull=notify".to_owned(),
        40 => site.now.time += rng.random_range(0..600),
        41..46 => {
            let which = rng.random_range(0..3);
            (site.faults.slurm_is_down, site.faults.slurm_is_slow, site.faults.power_is_down) =
                (which == 0, which == 1, which == 2);
            site.ticks(rng.random_range(1..4));
            site.faults = Faults::default();
        }
        _ => site.tick(),
    }
}

fn disturb(site: &mut Site, rng: &mut ChaCha8Rng) {
    let job = rng.random_range(0..site.jobs.len());
    match rng.random_range(0..12) {
        0 => return site.restart(),
        1 => return site.shut_down(),
        2 => site.faults.disk_is_full = true,
        3 => site.faults.messages_are_lost = true,
        4 => site.faults.cancels_fail = true,
        5 => site.faults.killed_after = Some(rng.random_range(0..4)),
        6 => site.faults.keeps_at_last_look = true,
        7 => site.jobs.iter_mut().for_each(|it| it.dies_of_signals = true),
        8 => site.now.time -= rng.random_range(0..600),
        _ if site.jobs[job].ending.is_none() => {
            site.ask(job, *Moment::STATIC.choose(rng).unwrap(), rng.random_range(0.5..1.0))
        }
        _ => {}
    }
    site.ticks(rng.random_range(1..3));
    site.faults = Faults::default();
}

fn check_caps(site: &Site) {
    let brakes = site.settings.brakes.unwrap();
    let counts = |it: &&Decision| {
        it.verdict == Verdict::Stop
            && matches!(it.outcome, Outcome::Grace | Outcome::Acting | Outcome::Done)
    };
    let stops: Vec<_> = site.disk.iter().filter(counts).collect();
    let Some(last) = stops.last() else { return };
    let this_hour = || stops.iter().filter(|it| (last.at - 3599..=last.at).contains(&it.at));
    assert!(
        this_hour().filter(|it| it.user == last.user).count() <= brakes.stops_per_user_per_hour
    );
    assert!(
        this_hour().filter(|it| it.job.is_some() == last.job.is_some()).count()
            <= brakes.stops_per_hour
    );
    let mut by_target = HashMap::new();
    for stop in stops.iter().filter(|it| it.moment == Moment::Tick) {
        assert!(by_target.insert(stop.target(), ()).is_none(), "stopped twice: {stop:?}");
    }
}

/// Whether a job was stopped.
fn live_through(seed: u64) -> bool {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let sparing = Some(Sparing { share: 0.1, secret: rng.random() });
    let site = &mut Site::new(Settings { sparing, ..random_settings(rng) }, true);
    for event in 0..EVENTS {
        if event > 0 && rng.random_bool(0.15) {
            disturb(site, rng)
        } else {
            observe(site, rng)
        }
        check_caps(site);
    }
    // Once all is well again, nothing is left half done.
    site.jobs.iter_mut().for_each(|job| job.findings = Some(Vec::new()));
    site.instructions.is_paused = false;
    site.ticks(16);
    assert!(site.disk.iter().all(|it| !matches!(it.outcome, Outcome::Grace | Outcome::Acting)));
    assert!(
        site.jobs.iter().all(|job| job.ending.is_some() || !job.is_shell_paused),
        "a script stays paused"
    );
    site.stops > 0
}

#[test]
fn the_promises_hold_through_any_sequence_of_ticks_faults_restarts_and_objections() {
    let live = |seed: &u64| {
        std::panic::catch_unwind(|| live_through(*seed))
            .unwrap_or_else(|_| panic!("with seed {seed}"))
    };
    let with_a_stop = (0..SEQUENCES).filter(live).count() as u64;
    println!("{with_a_stop} of {SEQUENCES} sequences reached a stop");
    assert!(with_a_stop >= SEQUENCES / 2, "only {with_a_stop} reached a stop");
}
