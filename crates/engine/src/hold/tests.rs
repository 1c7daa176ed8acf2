use scull_cluster::{Accounting, ActiveJob, Change, ExitCode, Job, Outcome, Resources, State};

use super::*;
use crate::{QueuedJob, Standing};

const HOUR: i64 = 3600;

/// A job of ann's that is submitted at 0, may run for an hour, and does for a minute.
fn job(id: &str, name: &str, start: i64, state: State) -> Job {
    let (resources, time_limit_s) = (Resources { cpus: 4, ..Resources::default() }, Some(HOUR));
    let (id, user, name) = (id.into(), "ann".into(), name.into());
    Job {
        id,
        user,
        name,
        start: Some(start),
        end: start + 60,
        state,
        resources,
        time_limit_s,
        ..Job::default()
    }
}

fn streaks(jobs: &[Job]) -> [u32; 3] {
    let mut all = Streaks::default();
    jobs.iter().fold([0; 3], |_, job| all.observe(&Ended::of(job).unwrap(), Accounting::default()))
}

#[test]
fn failures_count_towards_the_narrowest_thing_that_they_share() {
    let failed =
        |jobs: [(&str, &str); 3]| streaks(&jobs.map(|(id, name)| job(id, name, 0, State::Failed)));
    assert_eq!(failed([("7_1", "a"), ("7_2", "a"), ("7_3", "a")]), [3, 0, 0]);
    assert_eq!(failed([("7", "a"), ("8", "a"), ("9", "a")]), [0, 3, 0]);
    assert_eq!(failed([("7", "a"), ("8", "b"), ("9", "c")]), [0, 1, 0]);
    assert_eq!(failed([("7", "wrap"), ("8", "sbatch"), ("9", "wrap")]), [0, 0, 3]);
    assert_eq!(failed([("7", "a"), ("8", "b"), ("9", "wrap")]), [0, 0, 1]);
    assert_eq!(failed([("7", ""), ("8", ""), ("9", "")]), [0, 0, 3]);
}

#[test]
fn a_success_or_another_exit_code_ends_a_streak_and_a_cancel_does_not() {
    let failed = job("7", "", 0, State::Failed);
    let around = |middle| streaks(&[failed.clone(), middle, failed.clone()])[2];
    let other = Job { exit_code: Some(ExitCode { status: 2, signal: 0 }), ..failed.clone() };
    let others = Job { user: "bob".into(), ..job("8", "", 0, State::Completed) };
    assert_eq!(
        [job("8", "", 0, State::Completed), other, job("8", "", 0, State::Cancelled), others]
            .map(around),
        [1, 1, 2, 2]
    );
}

/// A letter for each job's ending, ten minutes apart: what became of it, or `-` if it ran.
fn replayed(endings: &str, late_from: usize) -> String {
    let job = |place: usize| {
        let state =
            if endings.as_bytes()[place] == b'f' { State::Failed } else { State::Completed };
        let start = 600 * place as i64;
        Ended::of(&Job {
            submit: if place >= late_from { start } else { 0 },
            ..job("7", "", start, state)
        })
        .unwrap()
    };
    let held =
        replay(endings.len(), job, (&HoldRule::default(), Level::Balanced), Accounting::default());
    held.into_iter().map(|it| it.map_or('-', |it| ['s', 'd', 'n'][it as usize])).collect()
}

#[test]
fn a_replay_holds_after_three_and_tries_one_an_hour_later_which_may_release_the_rest() {
    assert_eq!(replayed("ffffcfffffff", 99), "---sdssss-ss");
    assert_eq!(replayed("ffffcffffcff", 99), "---ndnnnn---");
    assert_eq!(replayed("ffffffff", 5), "---ss---");
}

#[test]
fn a_job_with_a_name_of_its_own_is_not_held_for_its_cpus_and_time_limit() {
    let held_after = |names: [&str; 5]| {
        let ended = |place: usize| {
            Ended::of(&job("7", names[place], 100 * place as i64, State::Failed)).unwrap()
        };
        replay(5, ended, (&HoldRule::default(), Level::Cautious), Accounting::default())[4]
    };
    assert_eq!(held_after(["a", "b", "c", "d", "e"]), None);
    assert_eq!(held_after(["wrap", "wrap", "wrap", "wrap", "e"]), None);
    assert_eq!(held_after(["wrap", "sbatch", "", "wrap", "wrap"]), Some(Held::Saved));

    let (shape, mut waiting) = (Like::Shape { cpus: 0, time_limit_s: None }, queued("4", 0));
    assert!(!waiting.is(&shape));
    waiting.job.name = "wrap".into();
    assert!(waiting.is(&shape) && !waiting.is(&Like::Name("wrap".into())));
}

#[test]
fn a_trial_that_works_ends_its_hold_whatever_its_name_is_by_then() {
    let trial = Some(Trial { id: "4".into(), starts_by: 4000, ends_by: 8000 });
    let mut hold = Hold { trial, ..hold() };
    hold.note_ending(&job("4", "renamed", 3700, State::Completed), true);
    assert!(hold.has_worked);
}

fn queued(id: &str, submit: i64) -> QueuedJob {
    QueuedJob {
        job: ActiveJob { id: id.into(), name: "a".into(), submit, ..ActiveJob::default() },
        ..QueuedJob::default()
    }
}

/// Three jobs named `a` have failed, the last at 60 s.
fn hold() -> Hold {
    let job = job("3", "a", 0, State::Failed);
    let repeat =
        Repeat { ended: Ended::of(&job).unwrap(), job, like: Like::Name("a".into()), failures: 3 };
    Hold::new(60, &repeat, (&HoldRule::default(), Level::Balanced), -1)
}

/// Steps, and has the queue follow, as Slurm would for plain jobs. Gives the changes.
fn step(hold: &mut Hold, queue: &mut [QueuedJob], now: i64) -> Vec<String> {
    let standing = |queued: &QueuedJob| match queued.job.comment.is_empty() {
        true => Standing::At(Level::Balanced),
        false => Standing::LeftAlone,
    };
    let changes = hold.step(&Vec::from_iter(queue.iter()), standing, (now, 60));
    let apply = |change| {
        let Change::Delay { job, until } = change else { panic!("{change:?}") };
        let own = queue.iter_mut().filter(|it| job.split(',').any(|id| it.job.id == id));
        own.for_each(|it| it.begin = until.or(Some(now)));
        format!("{job} {}", until.map_or("now".into(), |it| it.to_string()))
    };
    changes.into_iter().map(apply).collect()
}

#[test]
fn only_like_jobs_that_were_queued_and_that_nobody_else_holds_are_taken() {
    let mut queue =
        [("4", 0), ("5", 61), ("6", 0), ("7", 0), ("8", 0), ("9_1", 0), ("9_2", 0), ("9_4", 0)]
            .map(|(id, at)| queued(id, at));
    (queue[2].is_held, queue[3].begin, queue[4].job.name) = (true, Some(5000), "b".into());
    assert_eq!(step(&mut hold(), &mut queue, 100), ["4 1900", "9_[1-2,4-4] 1900"]);
}

#[test]
fn it_is_renewed_in_time_and_lets_go_for_good_of_what_its_owner_releases_or_keeps() {
    let (mut hold, mut queue) = (hold(), ["4", "5", "6"].map(|id| queued(id, 0)));
    step(&mut hold, &mut queue, 100);
    assert_eq!(step(&mut hold, &mut queue, 900), [""; 0]);
    (queue[0].begin, queue[1].job.comment) = (Some(950), "scull=off".into());
    assert_eq!(step(&mut hold, &mut queue, 1100), ["5 now", "6 2900"]);
    queue[1].job.comment.clear();
    assert_eq!(step(&mut hold, &mut queue, 1200), [""; 0]);
    // The agent was down for longer than the hold lasted.
    assert_eq!((step(&mut hold, &mut queue, 3000), hold.needs_steps(3000)), (vec![], false));
}

#[test]
fn one_trial_goes_at_a_time_and_its_success_releases_the_rest() {
    let (mut hold, mut queue) = (hold(), ["4", "5", "6"].map(|id| queued(id, 0)));
    for now in [100, 1500, 3000] {
        step(&mut hold, &mut queue, now);
    }
    assert_eq!([3660, 3720].map(|now| step(&mut hold, &mut queue, now)), [vec!["4 now"], vec![]]);
    let mut failed = hold.clone();
    failed.note_ending(&job("4", "a", 3700, State::Failed), false);
    assert_eq!(step(&mut failed, &mut queue.clone(), 3780), [""; 0], "the next waits its time");
    hold.note_ending(&job("4", "a", 3700, State::Completed), true);
    assert_eq!(step(&mut hold, &mut queue, 3780), ["5,6 now"]);
    assert!(hold.has_worked && hold.message(true).ends_with("until job 4 worked."));
}

#[test]
fn a_trial_that_never_starts_or_ends_gives_way_to_the_next() {
    let (mut hold, mut queue) = (hold(), Vec::from(["4", "5", "6", "7"].map(|id| queued(id, 0))));
    queue[0].conditions = "afterok:2".into();
    let mut trials = Vec::new();
    for now in (100..200_000).step_by(60) {
        // Job 6 leaves the queue, and no ending is ever seen.
        queue.retain(|it| now < 8000 || it.job.id != "6");
        let released =
            step(&mut hold, &mut queue, now).into_iter().filter(|it| it.ends_with("now"));
        trials.extend(released.map(|it| format!("{it} at {} h", now / HOUR)));
    }
    assert_eq!(trials, ["5 now at 1 h", "6 now at 2 h", "7 now at 51 h", "4 now at 52 h"]);
}

#[test]
fn its_owner_is_told_only_once_slurm_shows_a_job_as_held() {
    for (waiting, wanted) in [(1, (true, false)), (0, (false, true))] {
        let (mut hold, mut queue) = (hold(), [queued("4", 0)]);
        step(&mut hold, &mut queue, 100);
        assert!(!hold.has_news());
        step(&mut hold, &mut queue[..waiting], 160);
        assert_eq!((hold.has_news(), hold.came_too_late()), wanted);
    }
}

#[test]
fn one_that_only_tells_changes_nothing() {
    let mut hold = Hold { outcome: Outcome::HeldBack, ..hold() };
    assert_eq!((step(&mut hold, &mut [queued("4", 0)], 100), hold.jobs), (vec![], 1));
}
