//! Simulated probes, each of which reports once a tick through a real munged.

use std::{
    io,
    sync::LazyLock,
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use scull_progress::{
    Activity, Facilities, Group, JobReport, Kind, Look, Member, Observation, Process, Report,
    StepUse, Usage, World,
};
use serde_json::{Value, json};

use crate::verdicts::AgentArgs;

const SENDERS: usize = 20;
const RANKS_OF_A_NODE: u32 = 64;
const OBSERVATION_BYTES: usize = 5000;

/// The nodes come as JSON on stdin: for each its name, its job, its place in that job, the job's
/// number of nodes, and whether that is stuck.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    to: AgentArgs,
    #[arg(long)]
    tick_s: u32,
    #[arg(long)]
    ticks: u32,
}

type Node = (String, u32, u32, u32, bool);

/// As many processes as make the packed observation as large as a real node's.
static OBSERVATION: LazyLock<String> = LazyLock::new(|| {
    let mut observation = Observation { seconds: Some(60.0), ..Observation::default() };
    loop {
        let packed = scull_progress::pack(&observation).expect("plain data can be packed");
        if packed.len() >= OBSERVATION_BYTES {
            return packed;
        }
        let pid = 100_000 + observation.processes.len() as u32;
        let cpu_s = 59.0 + (pid as f32).sin();
        let used = Some(Usage { cpu_s, ..Usage::default() });
        let command = "solve".into();
        observation.processes.push(Process {
            pid,
            command,
            state: 'R',
            used,
            ..Process::default()
        });
    }
});

fn report((node, id, place, nodes, is_stuck): &Node, tick: u32, tick_s: u32) -> Report {
    let ranks = place * RANKS_OF_A_NODE..(place + 1) * RANKS_OF_A_NODE;
    let waiting = Group {
        activity: Activity {
            kind: Kind::Waiting("MPI_Allreduce".into()),
            words: "waiting in MPI_Allreduce".into(),
            line: Some("level0.cpp:100".into()),
            more: None,
        },
        program: "solve".into(),
        stack: (0..16)
            .map(|depth| format!("solver::Level{depth}::advance (level{depth}.cpp:100)"))
            .collect(),
        others: Vec::new(),
        members: ranks
            .map(|rank| Member { rank: Some(rank), pid: Some(100_000 + rank), parent: None })
            .collect(),
    };
    let stuck = Look {
        quiet_s: ((tick + 1) * tick_s) as f32,
        parts: vec![waiting],
        worlds: vec![World { size: nodes * RANKS_OF_A_NODE, is_tracked: true }],
        observation: is_stuck.then(|| OBSERVATION.clone()),
        ..Look::empty()
    };
    let look = if *is_stuck { stuck } else { Look::working("process 100000 (solve) computes") };
    let steps = [("0", 63.9), ("batch", 0.0), ("extern", 0.0)]
        .map(|(step, cores)| StepUse { step: step.into(), cores: Some(cores) });
    let cpu_s = f64::from((1 + id % 64) * (tick + 1) * tick_s);
    let used =
        scull_progress::Used { cpu_s, has_run: true, unsaved_s: Some(60.0), ..Default::default() };
    let (tracking, power) = (Some("cgroup v2".into()), Some("RAPL".into()));
    Report {
        node: node.clone(),
        tick_s: tick_s.into(),
        facilities: Facilities {
            tracking,
            samples: true,
            memory: true,
            power,
            ..Facilities::default()
        },
        watts: Some(300.0 + ((id + place + tick) * 7 % 23) as f32),
        jobs: vec![JobReport {
            id: *id,
            steps: steps.into(),
            look,
            used: Some(used),
            ..JobReport::default()
        }],
        ..Report::default()
    }
}

pub fn run(args: &Args) -> Result<Value> {
    let nodes: Vec<Node> = serde_json::from_reader(io::stdin().lock())?;
    let (agent, start, total) =
        (args.to.agent(), Instant::now(), nodes.len() * args.ticks as usize);
    let send = |number: &usize| {
        let ticks = *number as f64 / nodes.len() as f64;
        let due = start + Duration::from_secs(args.tick_s.into()).mul_f64(ticks);
        thread::sleep(due.saturating_duration_since(Instant::now()));
        let report = report(&nodes[number % nodes.len()], ticks as u32, args.tick_s);
        matches!(agent.report(report, due + Duration::from_secs(10)), Ok(Ok(_)))
    };
    let taken: usize = thread::scope(|scope| {
        let share = |first| (first..total).step_by(SENDERS).filter(send).count();
        let senders: Vec<_> = (0..SENDERS).map(|first| scope.spawn(move || share(first))).collect();
        senders.into_iter().map(|it| it.join().unwrap_or(0)).sum()
    });
    Ok(json!({ "reports": total, "dropped": total - taken }))
}
