//! Whether the site's rules name things that exist. A mistyped exemption exempts nothing.

use anyhow::Result;
use nix::unistd::User;
use scull_cluster::count;

use super::finding::Finding;
use crate::context::Context;

pub fn check(context: &Context) -> Result<Option<Finding>> {
    let rules = &context.config.rules;
    if rules.is_empty() {
        return Ok(None);
    }
    let known = context.config.slurm_client().names()?;
    let mut finding = Finding::new(count(rules.len() as u64, "rule"));
    for (rule, number) in rules.iter().zip(1..) {
        let named = [
            ("partition", &rule.partitions),
            ("account", &rule.accounts),
            ("QOS", &rule.qos),
            ("reservation", &rule.reservations),
        ];
        let mut warn = |kind: &str, name: &String| {
            let problem = format!("rule {number} names the {kind} {name:?}, and there is none");
            finding.warn(problem, "check its spelling");
        };
        for ((kind, names), known) in named.into_iter().zip(&known) {
            let is_unknown = |name: &&String| !known.iter().any(|it| it.eq_ignore_ascii_case(name));
            names.iter().filter(is_unknown).for_each(|name| warn(kind, name));
        }
        let is_stranger = |name: &&String| !matches!(User::from_name(name), Ok(Some(_)));
        rule.users.iter().filter(is_stranger).for_each(|name| warn("user", name));
    }
    Ok(Some(finding))
}
