//! What a line says, whatever its layout.

use std::borrow::Cow;

use scull_cluster::Timestamp;

/// One line of a log.
#[derive(Debug, Clone, PartialEq)]
pub struct Line<'a> {
    /// By its own account.
    pub at: Timestamp,
    /// Whom it is about: a name, a host list from slurmctld, or nothing.
    pub host: Cow<'a, str>,
    /// Empty where the layout has none.
    pub program: Cow<'a, str>,
    /// Less the kernel's uptime.
    pub message: Cow<'a, str>,
    /// Whether the log shows that neither the kernel nor root wrote it.
    pub by_user: bool,
    pub(crate) key: &'a str,
}

impl<'a> Line<'a> {
    pub(crate) fn new(at: Timestamp, host: &'a str, program: &'a str, text: &'a str) -> Line<'a> {
        let host = if program == "slurmctld" { nodes_named_in(text) } else { host };
        let (host, program, message) = (host.into(), program.into(), without_uptime(text).into());
        Line { at, host, program, message, by_user: false, key: "" }
    }
}

fn without_uptime(text: &str) -> &str {
    let is_uptime = |stamp: &str| {
        stamp.contains('.')
            && stamp.bytes().all(|byte| byte.is_ascii_digit() || b" .".contains(&byte))
    };
    let parts = text.strip_prefix('[').and_then(|rest| rest.split_once("] "));
    parts.filter(|(stamp, _)| is_uptime(stamp)).map_or(text, |(_, rest)| rest)
}

pub fn nodes_named_in(message: &str) -> &str {
    let is_noun =
        |word: &str| ["node", "nodes", "nodelist"].iter().any(|it| it.eq_ignore_ascii_case(word));
    let mut from_noun = message.split([' ', '=']).skip_while(|word| !is_noun(word));
    let name = from_noun.nth(1).unwrap_or("").trim_end_matches([':', ',', '.']);
    if name.contains(|c: char| c.is_ascii_digit()) { name } else { "" }
}
