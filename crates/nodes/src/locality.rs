//! Whether failures keep company, in time and in space, more than chance would have them.

use std::collections::HashMap;

use serde::Serialize;

use crate::{
    Failure, Fleet, HOUR_S, Size,
    law::{Weibull, gaps_hours},
};

const WINDOWS_HOURS: [f64; 3] = [1.0, 6.0, 24.0];
const SPACE_WINDOW_HOURS: f64 = 24.0;

/// The share of failures that closely follow another.
#[derive(Debug, Clone, Serialize)]
pub struct Company {
    /// Where the other one is; `None` for anywhere.
    pub same: Option<Size>,
    /// How closely.
    pub within_hours: f64,
    /// In the record.
    pub share: f64,
    /// If failures came at a steady rate or, in space, at the same times but on any node.
    pub by_chance: f64,
}

/// Anywhere in the cluster, for a few lengths of time.
pub fn in_time(failures: &[Failure]) -> Vec<Company> {
    let gaps = gaps_hours(failures);
    let count = gaps.len() as f64;
    let steady = Weibull { shape: 1.0, scale_hours: gaps.iter().sum::<f64>() / count };
    let company = |within_hours| Company {
        same: None,
        within_hours,
        share: gaps.iter().filter(|&&gap| gap <= within_hours).count() as f64 / count,
        by_chance: steady.share_within(within_hours),
    };
    WINDOWS_HOURS.into_iter().filter(|_| !gaps.is_empty()).map(company).collect()
}

/// Within a day, for each size of place.
pub fn in_space(failures: &[Failure], fleet: &Fleet) -> Vec<Company> {
    let window_s = (SPACE_WINDOW_HOURS * HOUR_S) as i64;
    let company = |size| {
        let (mut latest, mut seen, mut expected) = (HashMap::new(), 0.0, 0.0);
        for (index, failure) in failures.iter().enumerate() {
            let (place, nodes) = fleet.place(&failure.node, size);
            let before = latest.insert(place, failure.at);
            seen += f64::from(before.is_some_and(|before| failure.at - before <= window_s));
            let recent = index - failures.partition_point(|other| other.at < failure.at - window_s);
            expected += 1.0 - (1.0 - nodes.len() as f64 / fleet.count as f64).powi(recent as i32);
        }
        let count = failures.len() as f64;
        Company {
            same: Some(size),
            within_hours: SPACE_WINDOW_HOURS,
            share: seen / count,
            by_chance: expected / count,
        }
    };
    fleet.sizes().filter(|_| failures.len() > 1).map(company).collect()
}

#[cfg(test)]
mod tests {
    use regex::Regex;

    use super::*;

    #[test]
    fn neighbours_that_fail_in_pairs_show_in_their_cabinet_alone() {
        let nodes = (0..100).map(|n| format!("c{}n{}", n / 10, n % 10)).collect();
        let fleet =
            Fleet::new(&nodes, &Default::default(), [None, Some(&Regex::new("c.").unwrap())]);
        let failure = |n: i64| Failure {
            at: n / 2 * 1_000_000 + n % 2 * 60,
            node: format!("c{}n{}", n / 2, n % 2),
            kind: String::new(),
        };
        let failures: Vec<_> = (0..20).map(failure).collect();
        let found = in_space(&failures, &fleet);
        let rounded = |it: &Company| (it.share, (it.by_chance * 1000.0).round() / 1000.0);
        assert_eq!(found.iter().map(rounded).collect::<Vec<_>>(), [(0.0, 0.005), (0.5, 0.05)]);
        assert_eq!(in_time(&failures)[0].share, 10.0 / 19.0);
    }
}
