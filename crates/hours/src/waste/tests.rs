use scull_cluster::{Job, Polled, Step, Usage};

use super::{Finding::*, *};

const HOUR: i64 = 3600;

/// Of ann's, on 4 CPUs for the second and third hours.
fn job(id: &str, state: State, cpu_s: Option<f64>) -> Job {
    let (resources, usage) = (
        Resources { nodes: 1, cpus: 4, ..Resources::default() },
        Usage { cpu_s, ..Usage::default() },
    );
    let (id, user, start) = (id.into(), "ann".into(), Some(HOUR));
    Job {
        id,
        user,
        start,
        end: 3 * HOUR,
        elapsed_s: 2 * HOUR,
        state,
        resources,
        usage,
        ..Job::default()
    }
}

fn batch(cpu_s: f64, gpu_percent: Option<f64>) -> Polled {
    Polled { step: "batch".into(), start: HOUR, cpu_s: Some(cpu_s), gpu_percent }
}

fn analysis(jobs: &[Job], more: impl FnOnce(&mut JobTable)) -> Analysis {
    let mut table = JobTable::default();
    jobs.iter().for_each(|job| table.add_job(job).unwrap());
    more(&mut table);
    Analysis::of(table, &HoldRule::default(), Accounting::default()).unwrap()
}

/// Each job's findings, with their minutes.
fn found(jobs: &[Job], more: impl FnOnce(&mut JobTable)) -> Vec<Vec<(Finding, i64)>> {
    let of_job = |job: JobHours<'_>| {
        assert_eq!(job.parts.iter().map(|it| it.1).sum::<i64>(), 2 * HOUR);
        job.parts
            .into_iter()
            .filter(|it| it.1 > 0)
            .filter_map(|it| Some((it.0?, it.1 / 60)))
            .collect()
    };
    analysis(jobs, more).jobs().map(of_job).collect()
}

#[test]
fn a_killed_job_used_no_cpu_only_if_slurms_polls_say_so() {
    let states = [State::Completed, State::Timeout, State::Timeout, State::Timeout];
    let jobs: Vec<_> =
        (1..).zip(states).map(|(id, state)| job(&id.to_string(), state, Some(1.0))).collect();
    let all = found(&jobs, |table| {
        table.add_polled("3", &batch(2.0, None)).unwrap();
        table.add_polled("4", &batch(20_000.0, None)).unwrap();
    });
    assert_eq!(all, [vec![(NoCpuUse, 120)], vec![], vec![(NoCpuUse, 120)], vec![]]);
    assert_eq!(
        found(&[job("1", State::Completed, Some(0.0))], |_| {}),
        [[]],
        "sacct -X gives 0 for all"
    );
}

#[test]
fn gpus_are_unused_only_where_another_job_shows_that_they_are_measured() {
    let mut jobs = ["1", "2"].map(|id| job(id, State::Completed, Some(5000.0)));
    jobs.iter_mut().for_each(|it| it.resources.gpus = 1);
    let with = |second| {
        found(&jobs, |table| {
            [("1", 0.0), ("2", second)]
                .iter()
                .for_each(|it| table.add_polled(it.0, &batch(5000.0, Some(it.1))).unwrap())
        })
    };
    assert_eq!([with(80.0), with(0.0)], [[vec![(NoGpuUse, 120)], vec![]], [vec![], vec![]]]);
}

#[test]
fn the_time_after_a_failed_last_step_counts_once_and_not_if_the_script_worked_on() {
    let jobs = ["1", "2", "3", "3"].map(|id| job(id, State::Timeout, None));
    let step = |state, end| Step { start: HOUR, end, state, ..Step::default() };
    let all = found(&jobs, |table| {
        ["3", "2", "1"]
            .iter()
            .for_each(|id| table.add_step(id, &step(State::Failed, 2 * HOUR)).unwrap());
        table.add_polled("2", &batch(3000.0, None)).unwrap();
        table.add_step("3", &step(State::Completed, 2 * HOUR + 60)).unwrap();
        table.sort();
        table.add_hang("1", HOUR, HOUR + 600, false);
    });
    assert_eq!(all, [vec![(AfterFailedStep, 60), (Idle, 10)], vec![], vec![]]);
}

/// Which of these failed jobs are repeats. Each has an id, a name and the hour of its start.
fn repeats(jobs: &[(&str, &str, i64)]) -> Vec<bool> {
    let failed = |&(id, name, hour): &(&str, &str, i64)| Job {
        name: name.into(),
        start: Some(hour * HOUR),
        end: (hour + 2) * HOUR,
        ..job(id, State::Failed, None)
    };
    let findings = found(&jobs.iter().map(failed).collect::<Vec<_>>(), |_| {});
    findings.into_iter().map(|own| own == [(Repeat, 120)]).collect()
}

#[test]
fn a_failure_is_a_repeat_only_if_it_started_after_a_like_job_had_failed() {
    assert_eq!(repeats(&[("1", "a", 1), ("2", "a", 3)]), [false, true]);
    assert_eq!(repeats(&[("1+0", "a", 1), ("1+1", "a", 1)]), [false, false]);
    assert_eq!(repeats(&[("1", "a", 1), ("2", "a", 2), ("3", "a", 3)]), [false, false, true]);
    assert_eq!(repeats(&[("1", "a", 1), ("2_1", "a", 3), ("2_2", "a", 3)]), [false, true, true]);
    assert_eq!(repeats(&[("1", "a", 1), ("2", "b", 3)]), [false, false]);
}

#[test]
fn a_job_takes_120_bytes_and_a_history_past_the_limit_is_refused() {
    assert_eq!(size_of::<Entry>(), 120);
    let refusal = JobTable::default().ensure_room_for(50_000_001).unwrap_err().to_string();
    assert!(refusal.contains("the limit of 50,000,000 jobs"), "{refusal}");
}

#[test]
fn jobs_that_share_a_node_have_one_node_between_them() {
    let on = |id, cpus, nodes: &str| {
        let job = job(id, State::Completed, None);
        Job { resources: Resources { cpus, ..job.resources }, node_list: nodes.into(), ..job }
    };
    let all = analysis(
        &[on("1", 4, "r1n01"), on("2", 12, "r[1]n[01]"), on("3", 2, "r1n02"), on("4", 2, "")],
        |_| {},
    );
    assert_eq!(all.jobs().map(|it| it.own_nodes).collect::<Vec<_>>(), [0.25, 0.75, 1.0, 1.0]);
}

#[test]
fn a_timeout_is_split_at_its_last_write_unless_it_could_have_saved_on_a_signal() {
    let split = |state, may_save_on_signal, holds_until| {
        let unsaved = scull_usage::Unsaved {
            since: 2 * HOUR + 1800,
            has_written: true,
            may_save_on_signal,
            holds_until,
        };
        let probed =
            Probed { cores: Some(4.0), gpus: None, measured_s: 7100.0, unsaved: Some(unsaved) };
        found(&[job("1", state, None)], |table| {
            table.sort();
            table.add_use("1", HOUR, probed);
        })
        .remove(0)
    };
    assert_eq!(split(State::Timeout, false, 3 * HOUR), [(Unsaved, 30), (Saved, 90)]);
    assert_eq!(split(State::Timeout, true, 3 * HOUR), [(Saved, 90)]);
    assert_eq!(split(State::Timeout, false, 3 * HOUR - 1), []);
    assert_eq!(split(State::Completed, false, 3 * HOUR), []);
}

#[test]
fn unused_cores_are_not_known_of_a_killed_job_that_no_probe_saw() {
    let jobs = [job("1", State::Completed, Some(7200.0)), job("2", State::Timeout, Some(1.0))];
    let unused: Vec<_> = analysis(&jobs, |_| {}).jobs().map(|job| job.unused[0]).collect();
    assert_eq!(unused, [Some(0.75), None]);
}
