use scull_cluster::{
    Level,
    Verdict::{self, *},
};

use super::*;

const JOB: GpuJob<'static> = GpuJob { id: "7", is_interactive: false, progress: None };
const WORKS: (f32, f32) = (97.0, 600.0);
const IDLES: (f32, f32) = (0.0, 70.0);
const SPINS: (f32, f32) = (100.0, 120.0);

/// Spells of so many minutes, with each GPU's use and power; none for a gap.
fn watched(unopened: u32, spells: &[(usize, &[(f32, f32)])]) -> GpuWatch {
    let mut watch = GpuWatch::new(true);
    for gpus in spells.iter().flat_map(|&(length, gpus)| std::iter::repeat_n(gpus, length)) {
        let reading = |(index, &(percent, watts)): (usize, &(f32, f32))| GpuReading {
            memory_percent: None,
            node: "n3".into(),
            name: index.to_string(),
            percent,
            watts: Some(watts),
        };
        let readings = gpus.iter().enumerate().map(reading).collect();
        let all = JobGpus { readings, unopened, has_busy_cpus: true };
        watch.push(Some(all).filter(|_| !gpus.is_empty() || unopened > 0), minutes(1));
    }
    watch
}

fn finding(stop: Option<u64>, watch: &GpuWatch, job: GpuJob<'_>) -> Option<Finding> {
    let idle = IdleGpuTimes { stop: stop.map(minutes), ..IdleGpuTimes::default() };
    GpuRule { idle, ..GpuRule::default() }.finding(watch, job, &ProgressRule::default())
}

fn verdict(stop: Option<u64>, watch: &GpuWatch) -> Verdict {
    finding(stop, watch, JOB).map_or(Pass, |it| it.verdict(Level::Aggressive))
}

#[test]
fn idle_gpus_get_a_warning_after_an_hour_and_a_stop_only_at_the_sites_time() {
    let after =
        |idle: usize, stop| verdict(stop, &watched(0, &[(9, &[WORKS]), (idle + 1, &[IDLES])]));
    assert_eq!([after(59, None), after(60, None), after(9999, None)], [Pass, Warn, Warn]);
    assert_eq!([after(119, Some(120)), after(120, Some(120))], [Warn, Stop]);
}

#[test]
fn each_kind_of_waste_has_its_own_words() {
    let reason = |watch| finding(None, &watch, JOB).unwrap().reason;
    assert_eq!(
        [
            reason(watched(2, &[(61, &[])])),
            reason(watched(0, &[(1, &[WORKS]), (71, &[IDLES])])),
            reason(watched(2, &[(61, &[WORKS, IDLES])])),
            reason(watched(0, &[(9, &[WORKS; 3]), (6, &[SPINS, IDLES, SPINS])])),
        ],
        [
            "Job 7 has not used its 2 GPUs since it began, 60 minutes ago, while its CPUs are busy.",
            "Job 7 has not used its GPU for 70 minutes, while its CPUs are busy.",
            "Job 7 has not used 3 of its 4 GPUs for 60 minutes (GPU 1 on n3, …), while others work.",
            "Job 7 may have been hung for 5 minutes. 2 GPUs are at full use with no sign of work. GPU 1 on n3 is idle.",
        ]
    );
}

#[test]
fn a_job_with_a_gpu_at_work_or_spinning_is_never_stopped_for_its_idle_ones() {
    assert_eq!(verdict(Some(5), &watched(0, &[(999, &[WORKS, IDLES])])), Warn);
    assert_eq!(verdict(Some(5), &watched(0, &[(9, &[WORKS; 2]), (999, &[SPINS, IDLES])])), Warn);
    let in_turns = [(40, &[WORKS, IDLES][..]), (40, &[IDLES, WORKS])];
    assert_eq!(verdict(Some(5), &watched(0, &in_turns.repeat(9))), Pass);
}

#[test]
fn a_gap_is_no_evidence_adds_no_time_and_if_long_starts_the_clock_again() {
    let with_gap =
        |gap, then| verdict(Some(60), &watched(0, &[(60, &[IDLES]), (gap, &[]), (then, &[IDLES])]));
    assert_eq!([with_gap(5, 1), with_gap(6, 60), with_gap(6, 61)], [Stop, Warn, Stop]);
    assert_eq!(verdict(Some(60), &watched(0, &[(99, &[IDLES]), (1, &[])])), Pass);
}

#[test]
fn a_blocked_or_interactive_job_is_only_warned_and_the_probes_overrule_a_spin() {
    let idle = watched(1, &[(99, &[])]);
    let held = |job| finding(Some(60), &idle, job).unwrap().held;
    let probed = |state| GpuJob { progress: Some(state), ..JOB };
    assert_eq!(
        [
            probed(State::Progressing),
            probed(State::Blocked),
            GpuJob { is_interactive: true, ..JOB }
        ]
        .map(held),
        [None, Some(Brake::Blocked), Some(Brake::Interactive)]
    );
    let spinning = watched(0, &[(9, &[WORKS]), (99, &[SPINS])]);
    assert!(finding(None, &spinning, probed(State::Progressing)).is_none());
}
