//! Random sequences of events. The site checks the promises at each act, and this after each event.

use std::collections::{BTreeMap, HashMap};

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_chacha::ChaCha8Rng;
use scull_checkpoint::Kind;
use scull_cluster::{NodeState, Outcome, Verdict};
use scull_engine::{
    Action, Brakes, Decision, Entry, Moment, Rulebook, Settings, Sparing, SubmitRecord,
};
use scull_nodes::Failure;

use crate::{
    predictions::acting_on_nodes,
    site::{Counts, Faults, HUNG, MINUTE, NODES, OnSignal, Site, finding, plain, settings, stuck},
};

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

/// Most are plain. The rest can't be read, exempt their job, hold an opt-out, may hide one, or trap USR1.
fn random_record(rng: &mut ChaCha8Rng) -> Option<SubmitRecord> {
    let mut record =
        SubmitRecord { work: Some(rng.random_range(0..3).to_string().into()), ..plain() };
    match rng.random_range(0..24) {
        0 => return None,
        1 => record.script.idle_by_design = Some("a head job"),
        2 => record.flag = Some("off".into()),
        3 => record.may_hide_level = true,
        4..8 => record.script.handles = vec!["USR1"],
        _ => {}
    }
    Some(record)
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
            let signal = ["", "", "scull-signal=USR1", "scull-signal=USR1", "scull-signal=B:USR1"]
                .choose(rng)
                .unwrap();
            let (name, steps) =
                *[("mesh", 1), ("solve", 1), ("solve", 2), ("stepless", 0)].choose(rng).unwrap();
            let job = site.start(
                &id,
                (&format!("user{user}"), name),
                &format!("scull={level} {signal}"),
                steps,
            );
            site.score(job, *[0.1, HUNG].choose(rng).unwrap());
            site.jobs[job].record = random_record(rng);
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
        36..38 => _ = site.jobs[job].ending.get_or_insert("COMPLETED"),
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

/// One event of those that lead to a hold, a checkpoint, a requeue, a drain or a quarantine.
fn stir(site: &mut Site, rng: &mut ChaCha8Rng) {
    let (job, user) =
        (rng.random_range(0..site.jobs.len()), format!("user{}", rng.random_range(0..4)));
    let node = format!("n{}", rng.random_range(0..NODES));
    match rng.random_range(0..20) {
        0..4 => (0..site.jobs.len()).for_each(|job| {
            site.jobs[job].on_signal =
                *[OnSignal::GoesOn, OnSignal::EndsStep, OnSignal::EndsJob].choose(rng).unwrap();
            site.follow(job);
        }),
        4..6 => site.jobs[job].findings = Some(vec![stuck()]),
        6 => site.jobs[job].now.components[0].comment += " scull-stop=requeue",
        7..10 => {
            for _ in 0..3 {
                let place = site.submit(&user, ["sweep", "sweep", "other"].choose(rng).unwrap());
                let (queued, record) = &mut site.queue[place];
                *record =
                    random_record(rng).filter(|record| record.script.idle_by_design.is_none());
                queued.job.has_deadline = rng.random_bool(0.15);
                if place > 0
                    && rng.random_bool(0.3)
                    && !site.is_delayed(place - 1)
                    && site.queue[place - 1].0.job.user == user
                {
                    site.queue[place].0.conditions =
                        format!("afterok:{}(unfulfilled)", site.queue[place - 1].0.job.id);
                }
            }
            site.fail(&user, 3);
        }
        10 if !site.queue.is_empty() => {
            let job = site.queue.choose(rng).unwrap().0.job.clone();
            site.keep_id(&job.user, &job.id);
        }
        11..16 => {
            let leader = &mut site.jobs[job].now.components[0];
            leader.comment +=
                if leader.comment == "scull=notify" { "" } else { " scull-checkpoint=USR2" };
            leader.has_deadline = rng.random_bool(0.1);
            let node = leader.node_list.clone();
            site.predict(&node);
        }
        16 => _ = site.nodes.insert(node, NodeState::DrainedByOther),
        17..19 => site.node_failures.push(Failure { at: site.now.time, node, kind: "".into() }),
        _ => site.reservations.clear(),
    }
}

fn disturb(site: &mut Site, rng: &mut ChaCha8Rng) {
    let job = rng.random_range(0..site.jobs.len());
    match rng.random_range(0..13) {
        0 => return site.restart(),
        12 if rng.random_bool(0.3) => return site.restore(),
        1 => return site.shut_down(),
        2 => site.faults.disk_is_full = true,
        3 => site.faults.messages_are_lost = true,
        4 => site.faults.cancels_fail = true,
        5 => site.faults.killed_after = Some(rng.random_range(0..8)),
        6 => site.faults.keeps_at_last_look = true,
        7 => site.faults.changes_fail = true,
        8 => site.now.time -= rng.random_range(0..600),
        _ if site.jobs[job].ending.is_none() => {
            site.ask(job, *Moment::STATIC.choose(rng).unwrap(), rng.random_range(0.5..1.0))
        }
        _ => {}
    }
    site.ticks(rng.random_range(1..3));
    site.faults = Faults::default();
}

fn check_caps(site: &Site, has_gone_back: bool) {
    let brakes = site.settings.brakes.unwrap();
    let counts = |it: &&Decision| {
        it.verdict == Verdict::Stop
            && matches!(it.outcome, Outcome::Grace | Outcome::Acting | Outcome::Done)
    };
    let stops: Vec<_> = site.disk.iter().filter(counts).collect();
    // A hold and a requeue off a failing node each count as a stop.
    let others = site.acts.iter().filter_map(|entry| match entry {
        Entry::Hold(hold) if hold.outcome == Outcome::InForce && hold.has_held => {
            Some((&hold.user, hold.at))
        }
        Entry::Intervention(act) if act.kind == Kind::Requeue && act.outcome.is_live() => {
            Some((&act.job.as_ref()?.user, act.at))
        }
        _ => None,
    });
    let all: Vec<_> = others.chain(stops.iter().map(|stop| (&stop.user, stop.at))).collect();
    for (user, _) in all.iter().filter(|_| !has_gone_back) {
        let lately = all.iter().filter(|(owner, at)| owner == user && site.now.time - at < 3600);
        assert!(lately.count() <= brakes.stops_per_user_per_hour);
    }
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

fn live_through(seed: u64) -> Counts {
    let rng = &mut ChaCha8Rng::seed_from_u64(seed);
    let sparing = Some(Sparing { share: 0.1, secret: rng.random() });
    let mut settings = Settings { sparing, ..acting_on_nodes(random_settings(rng)) };
    settings.hold.enabled = rng.random_bool(0.9);
    let (site, mut has_gone_back) = (&mut Site::new(settings, true), false);
    for event in 0..EVENTS {
        let before = site.now.time;
        match rng.random_range(0..100) {
            0..15 if event > 0 => disturb(site, rng),
            15..33 if event > 0 => stir(site, rng),
            _ => observe(site, rng),
        }
        has_gone_back |= site.now.time < before + 60 && site.now.time != before;
        check_caps(site, has_gone_back);
    }
    // Once all is well again, nothing is left half done.
    site.jobs.iter_mut().for_each(|job| job.findings = Some(Vec::new()));
    site.instructions.is_paused = false;
    site.ticks(6);
    site.now.time += 7200;
    (site.settings.hold.enabled, site.settings.checkpoint.enabled) = (false, false);
    site.restart();
    site.ticks(6);
    assert!(site.disk.iter().all(|stop| !matches!(stop.outcome, Outcome::Grace | Outcome::Acting)));
    assert!(
        site.jobs.iter().all(|job| job.ending.is_some() || !job.is_shell_paused),
        "a script stays paused"
    );
    let is_touched = |job: usize| {
        site.jobs[job].was_cut_short
            || site.decisions(job).any(|stop| stop.signalled || stop.stopped())
    };
    assert!(
        site.followers.iter().all(|follower| !follower.is_held || is_touched(follower.awaits)),
        "a job stays held for nothing"
    );
    assert!(!site.withholds_nodes() && (0..site.queue.len()).all(|place| !site.is_delayed(place)));
    site.counts
}

#[test]
fn the_promises_hold_through_any_sequence_of_ticks_faults_restarts_and_objections() {
    let (mut all, mut broken) = (Vec::new(), BTreeMap::new());
    for seed in 0..SEQUENCES {
        match std::panic::catch_unwind(|| live_through(seed)) {
            Ok(counts) => all.push(counts),
            Err(panic) => {
                let message = panic
                    .downcast_ref::<String>()
                    .map(String::as_str)
                    .or(panic.downcast_ref().copied());
                let promise: String = message.unwrap_or_default().chars().take(60).collect();
                broken.entry(promise).or_insert(seed);
            }
        }
    }
    assert!(broken.is_empty(), "each with its first seed: {broken:#?}");
    let reached =
        |count: fn(&Counts) -> usize| all.iter().filter(|counts| count(counts) > 0).count() as u64;
    for (what, sequences, one_in) in [
        ("a stop", reached(|counts| counts.stops), 3),
        ("a signal for a stop", reached(|counts| counts.signals), 5),
        ("a hold on dependents", reached(|counts| counts.held_dependents), 20),
        ("a hold on like jobs", reached(|counts| counts.holds), 5),
        ("a checkpoint", reached(|counts| counts.checkpoints), 5),
        ("a requeue off a node", reached(|counts| counts.requeues), 100),
        ("a drain", reached(|counts| counts.drains), 5),
        ("a quarantine", reached(|counts| counts.reservations), 10),
    ] {
        println!("{sequences} of {SEQUENCES} sequences reached {what}");
        assert!(sequences >= SEQUENCES / one_in, "only {sequences} reached {what}");
    }
}
