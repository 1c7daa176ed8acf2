//! Whether the site's rules name things that exist. A mistyped exemption exempts nothing.

use anyhow::Result;
use nix::unistd::User;
use scull_policy::text::count;

use super::finding::{Finding, Status};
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
        let unknown = named.into_iter().zip(&known).flat_map(|((kind, names), known)| {
            names
                .iter()
                .filter(|name| !known.iter().any(|other| other.eq_ignore_ascii_case(name)))
                .map(move |name| (kind, name))
        });
        let strangers = rule
            .users
            .iter()
            .filter(|name| !matches!(User::from_name(name), Ok(Some(_))))
            .map(|name| ("user", name));
        for (kind, name) in unknown.chain(strangers) {
            finding.add_problem(
                Status::Warning,
                format!("rule {number} names the {kind} {name:?}, and there is none"),
                "check its spelling",
            );
        }
    }
    Ok(Some(finding))
}
