//! Syslog's layouts: RFC 5424, RFC 3164, and the files that rsyslog and journalctl write.

use syslog_loose::{Variant, parse_message_with_year_exact};

use crate::{clock::Clock, line::Line, words::Words};

/// The name of the element that carries the site's key.
const KEY_ELEMENT: &str = "scull@32473";

pub fn parse<'a>(text: &'a str, clock: &Clock) -> Option<Line<'a>> {
    let Some(after_bracket) = text.strip_prefix('<') else { return traditional(text, clock) };
    let (priority, rest) = after_bracket.split_once('>')?;
    priority.parse::<u8>().ok()?;
    if rest.starts_with("1 ") { structured(text, clock) } else { traditional(rest, clock) }
}

/// A time, a host, a tag and a message. syslog_loose reads few of the times that journalctl writes,
/// and takes a local sender's tag for a host. A line must also read alike in a file and from the
/// network, since a model learns from the one and predicts from the other.
fn traditional<'a>(text: &'a str, clock: &Clock) -> Option<Line<'a>> {
    let mut words = Words(text);
    let at = clock.take_time(&mut words)?;
    let mut after_host = words;
    // A local sender names no host.
    let host = after_host.next().filter(|word| !word.ends_with(':'));
    Some(tagged(at, host.unwrap_or(""), if host.is_some() { after_host } else { words }))
}

/// From `program[pid]: message`, or a message alone.
pub fn tagged<'a>(at: i64, host: &'a str, words: Words<'a>) -> Line<'a> {
    let mut after_tag = words;
    match after_tag.next().and_then(|word| word.strip_suffix(':')) {
        Some(tag) => Line::new(at, host, tag.split(['[']).next().unwrap_or(tag), after_tag.rest()),
        None => Line::new(at, host, "", words.rest()),
    }
}

fn structured<'a>(text: &'a str, clock: &Clock) -> Option<Line<'a>> {
    let no_year_is_missing = |_| 0;
    let parsed = parse_message_with_year_exact(text, no_year_is_missing, Variant::RFC5424).ok()?;
    let at = parsed.timestamp.map_or(clock.latest, |time| time.timestamp());
    let [host, program] = [parsed.hostname, parsed.appname].map(Option::unwrap_or_default);
    let key = match parsed.structured_data.first().map(|first| (first.id, &first.params[..])) {
        Some((KEY_ELEMENT, [("key", key), ..])) => key,
        _ => "",
    };
    let message = parsed.msg.trim_start_matches([' ', '\u{feff}']);
    Some(Line { key, ..Line::new(at, host, program, message) })
}
