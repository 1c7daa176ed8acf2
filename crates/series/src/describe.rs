//! The evidence in a step's power, as a sentence for its owner.

use scull_cluster::{percent, span};

use super::{
    PowerSeries, Rest, is_quiet,
    kind::{QUIET, as_share},
    series::is_quiet_now,
    tracker::{Tracker, typical_busy},
};

/// A shorter fall is ordinary noise.
const NOTABLE_TICKS: u32 = 2;
/// The whole series is kept when the step ends; a decision holds the part that a reader wants.
const RECORDED_NODES: usize = 24;
const RECORDED_TICKS: usize = 30;
/// The time before those, so that a fall long ago still shows.
const RECORDED_SPANS: usize = 20;

/// What the step's power shows at its latest tick, with no final full stop.
pub fn describe(series: &PowerSeries, tick_s: i64) -> String {
    if series.kind().is_share() {
        return describe_share(series, tick_s);
    }
    let unit = series.kind().unit();
    let typical = typical_busy(series);
    let nodes: Vec<_> = (series.nodes().iter())
        .zip(
            (0..series.nodes().len())
                .map(|node| Tracker::after(series, node, series.ticks(), &typical)),
        )
        .filter(|(_, node)| !node.is_masked())
        .collect();
    if let Some(words) = describe_rest(&nodes, tick_s) {
        return words;
    }
    let (fallen, steady): (Vec<_>, Vec<_>) =
        nodes.into_iter().partition(|(_, node)| node.low_ticks >= NOTABLE_TICKS);
    let Some((name, first)) = fallen.iter().max_by_key(|(_, node)| node.low_ticks) else {
        return describe_steady(&steady, unit);
    };
    let who = match (fallen.len(), steady.len()) {
        (1, _) => name.to_string(),
        (count, 0) => format!("all {count} nodes"),
        (count, _) => format!("{count} nodes, {name} first,"),
    };
    let fall = format!(
        "{who} fell from {:.0}{unit} to {:.0}{unit} {} ago",
        mean(&fallen, |node| node.busy_watts),
        mean(&fallen, |node| node.watts),
        span((i64::from(first.low_ticks) * tick_s) as f64)
    );
    fall + &beside(&steady, unit)
}

/// What the rest of the nodes draw, as the end of a sentence.
fn beside(others: &[(&String, Tracker)], unit: &str) -> String {
    let watts = mean(others, |node| node.watts);
    match others.len() {
        0 => String::new(),
        1 => format!(", while the other node draws {watts:.0}{unit}"),
        count => format!(", while the other {count} nodes draw {watts:.0}{unit}"),
    }
}

/// Names the nodes that draw their idle power. `None` if there are none, or if the node that fell
/// furthest is not among them.
fn describe_rest(nodes: &[(&String, Tracker)], tick_s: i64) -> Option<String> {
    let ticks_at_idle = |node: &Tracker| node.rest.map_or(0, |rest| rest.at_idle.ticks);
    // A node that hovers at the limit fell long before its present spell began.
    let is_resting = |node: &Tracker| {
        let near_idle = node.rest.map_or(0, |rest| rest.near_idle.ticks);
        ticks_at_idle(node) >= NOTABLE_TICKS.max(near_idle * 9 / 10)
    };
    let (mut resting, others): (Vec<_>, Vec<_>) =
        nodes.iter().copied().partition(|(_, node)| is_resting(node));
    let longest_fall = |nodes: &[(&String, Tracker)]| nodes.iter().map(|it| it.1.fall()).max();
    if longest_fall(&others) > longest_fall(&resting) {
        return None;
    }
    resting.sort_by_key(|(_, node)| std::cmp::Reverse((node.fall(), ticks_at_idle(node))));
    let (name, first) = resting.first()?;
    let idle = mean(&resting, |node| node.rest.map_or(0.0, |rest| rest.idle.watts));
    // An idle master has rested for longer than the node that hung, and all have for the least.
    let ticks = match others.is_empty() {
        true => resting.iter().map(|(_, node)| ticks_at_idle(node)).min()?,
        false => ticks_at_idle(first),
    };
    let time = span((i64::from(ticks) * tick_s) as f64);
    let has_worked = |rest: &Rest| rest.worked_ticks >= NOTABLE_TICKS;
    let busy: Vec<_> = resting.iter().filter_map(|it| it.1.rest.filter(has_worked)).collect();
    let busy_watts = busy.iter().map(|rest| rest.busy_watts).sum::<f32>() / busy.len() as f32;
    let (who, their, have) = match (resting.len(), others.len()) {
        (1, _) => (name.to_string(), "its", "has"),
        (count, 0) => (format!("all {count} nodes"), "their", "have"),
        (count, _) => (format!("{count} nodes, {name} among them,"), "their", "have"),
    };
    let what = match busy.is_empty() {
        true => format!("{have} drawn only {their} idle power of {idle:.0} W for {time}"),
        false => {
            format!("fell from {busy_watts:.0} W to {their} idle power of {idle:.0} W {time} ago")
        }
    };
    Some(format!("{who} {what}{}", beside(&others, " W")))
}

fn describe_steady(nodes: &[(&String, Tracker)], unit: &str) -> String {
    let who = match nodes {
        [] => return "none of its nodes has a recent reading".to_owned(),
        [(name, _)] => format!("{name} draws"),
        _ => format!("its {} nodes draw", nodes.len()),
    };
    let now = format!(
        "{who} {:.0}{unit}, against a peak of {:.0}{unit}",
        mean(nodes, |node| node.watts),
        mean(nodes, |node| node.busy_watts.max(node.watts))
    );
    match nodes.iter().map(|(_, node)| node.recoveries).max() {
        Some(times @ 2..) => format!("{now}, after falling and coming back {times} times"),
        _ => now,
    }
}

fn describe_share(series: &PowerSeries, tick_s: i64) -> String {
    let quiet = series.nodes().iter().zip(series.rows()).filter(|(_, row)| is_quiet_now(row));
    let peaks =
        quiet.map(|(node, row)| (as_share(row.iter().copied().fold(0.0, f32::max)), node, row));
    let what = series.kind().name();
    let Some((peak, node, row)) = peaks.max_by(|a, b| a.0.total_cmp(&b.0)) else {
        return format!("its {what} shows work on every node");
    };
    let ticks = row.iter().rev().take_while(|it| it.is_nan() || is_quiet(**it)).count();
    format!(
        "the job's {what} on {node} has been under {} for {}, against a peak of {}",
        percent(QUIET.into()),
        span((ticks as i64 * tick_s) as f64),
        percent(peak.into())
    )
}

/// What a decision keeps of a series.
pub fn quietest_nodes(series: &PowerSeries) -> Vec<(String, Vec<Option<f32>>)> {
    let latest = |row: &[f32]| {
        row.iter().rev().copied().find(|watts| !watts.is_nan()).unwrap_or(f32::INFINITY)
    };
    let mut nodes: Vec<_> = series.nodes().iter().zip(series.rows()).collect();
    nodes.sort_by(|a, b| latest(a.1).total_cmp(&latest(b.1)));
    let mean = |span: &[f32]| {
        let (sum, readings) = span
            .iter()
            .filter(|watts| !watts.is_nan())
            .fold((0.0, 0.0), |(sum, n), watts| (sum + watts, n + 1.0));
        (readings > 0.0).then(|| f32::round(sum / readings))
    };
    let recent = |row: &[f32]| {
        let (earlier, latest) = row.split_at(row.len().saturating_sub(RECORDED_TICKS));
        earlier
            .chunks(earlier.len().div_ceil(RECORDED_SPANS).max(1))
            .chain(latest.chunks(1))
            .map(mean)
            .collect()
    };
    nodes.into_iter().take(RECORDED_NODES).map(|(node, row)| (node.clone(), recent(row))).collect()
}

fn mean(nodes: &[(&String, Tracker)], of: impl Fn(&Tracker) -> f32) -> f32 {
    nodes.iter().map(|(_, node)| of(node)).sum::<f32>() / nodes.len() as f32
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUSY: &[(f32, usize)] = &[(200.0, 16)];
    const HUNG: &[(f32, usize)] = &[(205.0, 10), (51.0, 6)];
    const SILENT: &[(f32, usize)] = &[(205.0, 10), (0.0, 6)];

    #[test]
    fn the_sentence_names_who_fell_how_far_and_when() {
        let said = |nodes| describe(&PowerSeries::of_runs(nodes), 60);
        assert_eq!(
            said(&[BUSY, BUSY, HUNG, BUSY]),
            "n3 fell from 205 W to 51 W 6 min ago, while the other 3 nodes draw 200 W"
        );
        assert_eq!(said(&[HUNG, HUNG]), "all 2 nodes fell from 205 W to 51 W 6 min ago");
        assert_eq!(said(&[BUSY, SILENT]), "n1 draws 200 W, against a peak of 200 W");
        assert_eq!(said(&[SILENT]), "none of its nodes has a recent reading");
    }

    #[test]
    fn where_idle_power_is_known_the_sentence_says_who_draws_no_more() {
        let said = |nodes| {
            let idle = crate::IdlePower::stated(50.0);
            describe(&PowerSeries::of_runs(nodes).with_idle(|_| Some(idle)), 60)
        };
        assert_eq!(
            said(&[BUSY, HUNG]),
            "n2 fell from 205 W to its idle power of 50 W 6 min ago, while the other node draws 200 W"
        );
        assert_eq!(
            said(&[&[(50.0, 16)], HUNG]),
            "all 2 nodes fell from 205 W to their idle power of 50 W 6 min ago"
        );
        assert_eq!(said(&[&[(50.0, 16)]]), "n1 has drawn only its idle power of 50 W for 16 min");
        assert_eq!(said(&[&[(205.0, 10), (60.0, 6)]]), "n1 fell from 205 W to 60 W 6 min ago");
    }

    #[test]
    fn no_load_is_evidence_in_its_own_unit_but_a_lighter_load_or_a_gap_is_not() {
        use crate::{SeriesKind, from_share};

        let said = |shares: &[f32]| {
            let row = shares.iter().copied().map(from_share).collect();
            let series =
                PowerSeries::from_rows([("n1".to_owned(), row)]).of_kind(SeriesKind::CpuUse);
            series.supports_finding(shares.len()).then(|| describe(&series, 60))
        };
        assert_eq!(
            said(&[0.8, 0.8, 0.0, 0.0, 0.0]).unwrap(),
            "the job's CPU use on n1 has been under 5% for 3 min, against a peak of 80%"
        );
        assert_eq!(said(&[1.0, 1.0, 0.2, 0.2]), None);
        assert_eq!(said(&[1.0, 0.0, f32::NAN, f32::NAN]), None);
    }
}
