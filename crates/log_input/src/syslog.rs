//! Syslog's layouts: RFC 5424, RFC 3164, and the files that rsyslog and journalctl write.

use crate::{clock::Clock, line::Line, words::Words};

/// How the element that carries the site's key begins.
const KEY_ELEMENT: &str = "[scull@32473 key=\"";

pub fn parse<'a>(text: &'a str, clock: &Clock) -> Option<Line<'a>> {
    let Some(after_bracket) = text.strip_prefix('<') else { return traditional(text, clock) };
    let (priority, rest) = after_bracket.split_once('>')?;
    priority.parse::<u8>().ok()?;
    rest.strip_prefix("1 ").map_or_else(|| traditional(rest, clock), |rest| structured(rest, clock))
}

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
    let mut words = Words(text);
    let [time, host, program, _process, _kind] = words.take()?;
    let at = if time == "-" { clock.latest } else { clock.iso(time)? };
    let data = words.rest();
    let message = data.strip_prefix('-').or_else(|| after_elements(data))?;
    let key = data.strip_prefix(KEY_ELEMENT).and_then(|rest| rest.split_once('"'));
    let [host, program] = [host, program].map(|field| if field == "-" { "" } else { field });
    let line = Line::new(at, host, program, message.trim_start_matches([' ', '\u{feff}']));
    Some(Line { key: key.map_or("", |(key, _)| key), ..line })
}

fn after_elements(data: &str) -> Option<&str> {
    let (mut bytes, mut is_quoted) = (data.strip_prefix('[')?.bytes().zip(2..), false);
    while let Some((byte, end)) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'"' => is_quoted = !is_quoted,
            b']' if !is_quoted && !data[end..].starts_with('[') => return Some(&data[end..]),
            _ => {}
        }
    }
    None
}
