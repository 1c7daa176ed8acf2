//! The dynamic model alone, on one thread.

use std::{fs, path::PathBuf, time::Instant};

use anyhow::Result;
use scull_inference::Model;
use scull_series::{Judgement, Memory, PowerSeries, Scorer, matrix};
use scull_sim::{Families, simulate};
use serde_json::{Value, json};

/// So many steps of so many nodes.
const MIX: [(usize, usize); 9] =
    [(1, 2000), (1, 512), (2, 256), (4, 128), (8, 64), (8, 32), (16, 16), (160, 4), (4800, 1)];

#[derive(clap::Args)]
pub struct TickArgs {
    #[arg(long)]
    model: PathBuf,
    /// How old the steps are at the last tick
    #[arg(long, default_value_t = 120)]
    age: usize,
    /// How many of the last ticks are timed
    #[arg(long, default_value_t = 9)]
    timed: usize,
    /// Where to write each step's last input, as float32, for the peer
    #[arg(long)]
    inputs: PathBuf,
}

#[derive(clap::Args)]
pub struct ReplayArgs {
    #[arg(long, default_value_t = 300)]
    jobs: usize,
}

fn p_failed(judgement: Judgement) -> f32 {
    judgement.probabilities().map_or(-1.0, |it| it.failed)
}

/// Noisy work. The first node of every twentieth step hangs.
fn watts(step: usize, node: usize, tick: usize) -> f32 {
    let has_hung = step.is_multiple_of(20) && node == 0 && tick > 40 + step % 70;
    let noise = ((step * 31 + node * 17 + tick) * (tick + 7) * 2_654_435_761 % 1009) as f32 / 100.0;
    noise + if has_hung { 70.0 } else { 300.0 }
}

pub fn tick(args: &TickArgs) -> Result<Value> {
    let model = Model::load(&args.model)?;
    let sizes = MIX.into_iter().flat_map(|(steps, nodes)| std::iter::repeat_n(nodes, steps));
    let new = |nodes| (PowerSeries::new(vec![String::new(); nodes]), Memory::default());
    let mut steps: Vec<_> = sizes.map(new).collect();
    let (mut seconds, mut scores) = (Vec::new(), Vec::new());
    for tick in 0..args.age {
        for (step, (series, _)) in steps.iter_mut().enumerate() {
            series.push_tick((0..).map(|node| watts(step, node, tick)));
        }
        // The first tick that is scored has all the earlier ones to catch up on.
        if tick + args.timed + 1 >= args.age {
            let (began, each) = (Instant::now(), steps.iter_mut());
            let judged = each.map(|(series, memory)| model.judge(series, memory).map(p_failed));
            scores = judged.collect::<Result<_>>()?;
            seconds.push(began.elapsed().as_secs_f64());
        }
    }
    let contract = model.network().contract();
    let (mut bytes, mut shapes) = (Vec::new(), Vec::new());
    for matrix in steps.iter().map(|(series, _)| matrix::latest(contract, series)) {
        bytes.extend(matrix.iter().flat_map(|value| value.to_le_bytes()));
        shapes.push(matrix.shape().to_vec());
    }
    fs::write(&args.inputs, bytes)?;
    Ok(json!({ "seconds": seconds[1..], "p_failed": scores, "shapes": shapes }))
}

pub fn replay(args: &ReplayArgs) -> Result<Value> {
    let model = Model::shipped()?;
    let (mut one_pass_s, mut apart_s, mut minutes, mut furthest) = (0.0, 0.0, 0, 0f32);
    for power in simulate(Families::Unseen, args.jobs, 1).flat_map(|job| job.steps) {
        let series = power.series.unpack()?;
        let began = Instant::now();
        let together = model.judge_every_tick(&series)?;
        one_pass_s += began.elapsed().as_secs_f64();
        for (judgement, age) in together.into_iter().zip(1..) {
            let (prefix, began) = (series.prefix(age), Instant::now());
            let apart = Judgement::Scored(model.network().score_latest(&prefix)?);
            apart_s += began.elapsed().as_secs_f64();
            let difference =
                judgement.probabilities().map(|it| (p_failed(apart) - it.failed).abs());
            furthest = furthest.max(difference.unwrap_or(0.0));
        }
        minutes += series.ticks();
    }
    Ok(json!({
        "minutes": minutes, "one_pass_s": one_pass_s, "prefixes_s": apart_s,
        "times_faster": apart_s / one_pass_s, "largest_difference": furthest,
    }))
}
