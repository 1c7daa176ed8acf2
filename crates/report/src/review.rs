//! What a finished job used, for a terminal.

use scull_cluster::{count, number, percent, span};
use scull_usage::{Review, size, tenths};

use crate::layout::Columns;

/// Sentences on the whole job, a table of its nodes, and the lines for its next script.
pub fn text(review: &Review) -> String {
    let limit = review
        .time_limit_s
        .map_or(String::new(), |limit_s| format!(" of its {}", span(limit_s as f64)));
    let mut lines = vec![format!(
        "Job {} ended {} after {}{limit}.",
        review.id,
        review.state.name(),
        span(review.elapsed_s as f64)
    )];
    let use_of = |used: Option<f64>, held: u32, noun| match used {
        Some(used) => format!(
            "It used {} of its {} on average ({}).",
            tenths(used),
            count(held.into(), noun),
            percent(used / f64::from(held.max(1)))
        ),
        None => format!("Its use of its {} was not measured.", count(held.into(), noun)),
    };
    lines.push(use_of(review.cpus_used, review.cpus, "core"));
    lines.extend((review.may_have_used_more && review.cpus_used.is_some()).then(|| {
        "That is Slurm's count, which leaves out much of a step that was killed.".to_owned()
    }));
    lines.extend((review.gpus > 0).then(|| use_of(review.gpus_used, review.gpus, "GPU")));
    let place = if review.nodes > 1 { " on one node" } else { "" };
    let reached = if review.may_have_held_more { "reached at least" } else { "peaked at" };
    lines.push(match (review.memory_peak_bytes, review.memory_asked_bytes) {
        (Some(peak), Some(asked)) => format!(
            "Its memory{place} {reached} {} of its {} ({}).",
            size(peak),
            size(asked),
            percent(peak as f64 / asked as f64)
        ),
        (Some(peak), None) => format!("Its memory{place} {reached} {}.", size(peak)),
        (None, _) => "Its memory was not measured.".into(),
    });
    lines.extend(review.waiting_share.map(|share| {
        format!("Its ranks spent {} of their time waiting for each other.", percent(share))
    }));
    if let Some((seconds, hours)) = review.unsaved_s.zip(review.unsaved_cpu_hours) {
        let unless =
            if review.may_have_saved_at_end { ", unless it saved on the last signal" } else { "" };
        lines.push(format!(
            "It wrote no file in its last {}, so {} CPU-hours of its work were not saved{unless}.",
            span(seconds as f64),
            number(hours)
        ));
    }
    lines
        .extend((review.measured_share > 0.0 && review.measured_share < 0.9).then(|| {
            format!("The probes measured {} of its run.", percent(review.measured_share))
        }));
    if review.by_node.len() > 1 {
        lines.push(format!("\n{}", nodes(review).trim_end()));
    }
    if !review.next_time.is_empty() {
        lines.push("\nFor a run like this one, these lines would fit better:".into());
        lines.extend(review.next_time.iter().map(|line| format!("  {line}")));
        let replaced = [("--mem=", "--mem-per-cpu"), ("--ntasks=", "--exclusive")];
        let is_given = |option: &str| review.next_time.iter().any(|line| line.contains(option));
        let old = replaced.iter().filter(|(option, _)| is_given(option)).map(|(_, old)| *old);
        let old = old.collect::<Vec<_>>().join(" or ");
        lines
            .extend((!old.is_empty()).then(|| format!("If your script has {old}, take that out.")));
    }
    lines.join("\n") + "\n"
}

fn nodes(review: &Review) -> String {
    let of_share = |used: Option<f64>, held: u32| {
        let held = tenths(f64::from(held) / f64::from(review.nodes.max(1)));
        used.map_or("-".to_owned(), |used| format!("{} of {held}", tenths(used)))
    };
    let title = if review.by_node.len() < review.nodes as usize {
        "Least and most busy nodes"
    } else {
        "Node"
    };
    let mut columns = Columns::of(&review.by_node)
        .with(title, |node| node.node.clone())
        .with(">Cores", |node| of_share(node.cpus_used, review.cpus))
        .with(">Peak memory", |node| size(node.memory_peak_bytes));
    if review.gpus > 0 {
        columns = columns.with(">GPUs", |node| of_share(node.gpus_used, review.gpus));
    }
    if review.waiting_share.is_some() {
        columns = columns.with(">Waiting", |node| node.waiting_share.map_or("-".into(), percent));
    }
    columns.text()
}
