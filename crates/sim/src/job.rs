//! Runs one request: its accounting records, and its steps' power.

use scull_cluster::{Job, Resources, State, Step, Timestamp};
use scull_series::{Label, PackedSeries, PowerSeries, StepPower};

use crate::{
    TICK_S,
    dice::Dice,
    fate::{Course, Fate},
    hardware::Measured,
    load,
    user::Request,
};

/// The time limits that users ask for, in ticks.
const LIMITS: [usize; 9] = [15, 30, 60, 120, 240, 480, 720, 1440, 2880];
const PARTITION_NODES: usize = 4096;
const MEAN_QUEUE_WAIT_S: f32 = 900.0;

/// A simulated job, with all that only a simulator can know of it.
#[derive(Debug, Clone, PartialEq)]
pub struct SimulatedJob {
    /// As sacct would show it.
    pub job: Job,
    /// The power of each step.
    pub steps: Vec<StepPower>,
    /// How it really ended.
    pub label: Label,
}

pub fn run(id: usize, submit: Timestamp, request: &Request, dice: &mut Dice) -> SimulatedJob {
    let Request { family, hardware, nodes, .. } = *request;
    let (courses, limit) = plan(request, dice);
    let first = 1 + dice.below(PARTITION_NODES - nodes);
    let names: Vec<_> =
        (first..first + nodes).map(|n| format!("{}{n:04}", hardware.name)).collect();
    let node_list = match nodes {
        1 => names[0].clone(),
        _ => format!("{}[{first:04}-{:04}]", hardware.name, first + nodes - 1),
    };
    let cpus = nodes as u32 * hardware.cpus;
    let start = submit + dice.wait(MEAN_QUEUE_WAIT_S) as i64;
    let (mut records, mut steps, mut now) = (Vec::new(), Vec::new(), start);
    for (course, number) in courses.iter().zip(0..) {
        let Measured { rows, idle } = power(request, course, dice);
        let mut idle = idle.into_iter();
        let series = PowerSeries::from_rows(names.iter().cloned().zip(rows));
        let series = PackedSeries::new(&series.with_idle(|_| idle.next().flatten()));
        steps.push(StepPower { step: Some(number), start: now, tick_s: TICK_S, series });
        let end = now + course.ticks as i64 * TICK_S;
        records.push(Step {
            number,
            name: family.name.into(),
            start: now,
            end,
            nodes: nodes as u32,
            tasks: Some(cpus),
            node_list: node_list.as_str().into(),
            state: course.step_state(),
            ..Step::default()
        });
        now = end;
    }
    let last = &courses[courses.len() - 1];
    let gpus = nodes as u32 * hardware.gpus;
    let job = Job {
        id: id.to_string().into(),
        user: request.user.as_str().into(),
        name: family.name.into(),
        account: family.name.into(),
        partition: hardware.name.into(),
        submit,
        start: Some(start),
        end: now,
        elapsed_s: now - start,
        time_limit_s: Some(limit as i64 * TICK_S),
        resources: Resources { nodes: nodes as u32, cpus, gpus, billing: None },
        requested_cpus: Some(cpus),
        node_list: node_list.into(),
        state: last.state,
        steps: records,
        ..Job::default()
    };
    let is_recorded = request.recording.is_some_and(|it| it.is_hang);
    let cause = if is_recorded { "recorded hang" } else { last.fate.cause() };
    let label = Label { ending: last.ending(), cause: cause.to_owned() };
    SimulatedJob { job, steps, label }
}

/// The course of each step, and the job's time limit. Only the last step meets the job's fate.
fn plan(request: &Request, dice: &mut Dice) -> (Vec<Course>, usize) {
    let wanted = request.ticks as f32 * if request.open_ended { 1.0 } else { dice.scale(1.2, 4.0) };
    let longest = LIMITS[LIMITS.len() - 1];
    let limit = LIMITS.into_iter().find(|&limit| limit as f32 >= wanted).unwrap_or(longest);
    let (mut courses, mut used) = (Vec::new(), 0);
    while request.ticks - used >= 10 && dice.chance(0.2) {
        let ticks = dice.count(1, (request.ticks - used) / 3);
        courses.push(Fate::Completes.course(ticks, ticks, dice));
        used += ticks;
    }
    courses.push(request.fate.course(request.ticks - used, limit - used, dice));
    (courses, limit)
}

fn power(request: &Request, course: &Course, dice: &mut Dice) -> Measured {
    let finishes = course.state == State::Completed;
    let mut load = match request.recording {
        Some(recording) => recording.healthy(request.nodes, course.ticks, dice),
        None => load::healthy(request, course.ticks, finishes, dice),
    };
    match request.recording.filter(|it| it.is_hang && course.fate.is_hang()) {
        Some(recording) => recording.play_phase(&mut load, course.onset..course.ticks),
        None => course.afflict(&mut load, dice),
    }
    if request.pauses {
        load::blur(&mut load, request.hardware.cpus, dice);
    }
    request.hardware.measure(&load, dice)
}
