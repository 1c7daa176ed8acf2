//! The rows that the live report's tables share.

use std::collections::BTreeMap;

use scull_cluster::Level;

/// The rows of a table, each with its name: the total, each policy's and each level's.
pub(super) fn breakdown<T: Copy>(
    total: T,
    by_policy: &BTreeMap<&str, T>,
    by_level: &BTreeMap<Level, T>,
) -> Vec<(String, T)> {
    let policies = by_policy.iter().map(|(&policy, &it)| {
        let when = if policy == "dynamic" { "while" } else { "before" };
        (format!("{when} running ({policy})"), it)
    });
    let levels = by_level.iter().map(|(level, &it)| (format!("level {level}"), it));
    [("all".to_owned(), total)].into_iter().chain(policies).chain(levels).collect()
}
