//! Wording shared by verdicts and reports.

/// Users' text, made safe for a terminal or a log: control characters become escapes.
pub fn printable(text: &str) -> String {
    let reorders = |c: char| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut safe = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || reorders(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    safe
}

/// A span of time in its most natural unit: `45 s`, `12 min`, `3.5 h`, `2 days`.
pub fn span(seconds: f64) -> String {
    match seconds {
        ..120.0 => format!("{} s", number(seconds)),
        ..7200.0 => format!("{} min", number(seconds / 60.0)),
        ..172_800.0 => format!("{} h", number(seconds / 3600.0)),
        _ => format!("{} days", number(seconds / 86_400.0)),
    }
}

/// A number with no more digits than a reader wants: `0.042`, `3.5`, `1,204`.
pub fn number(value: f64) -> String {
    let decimals = match value.abs() {
        ..1.0 => 3,
        ..100.0 => 1,
        _ => 0,
    };
    let digits = format!("{:.decimals$}", value.abs());
    let mut text = if decimals > 0 {
        digits.trim_end_matches('0').trim_end_matches('.').to_owned()
    } else {
        digits
    };
    if decimals == 0 {
        (1..text.len()).rev().skip(2).step_by(3).for_each(|place| text.insert(place, ','));
    }
    if value < 0.0 && text != "0" { format!("-{text}") } else { text }
}

/// So many of a thing: `1 job`, `1,204 jobs`. With no noun, the number alone.
pub fn count(amount: u64, noun: &str) -> String {
    match (number(amount as f64), amount) {
        (digits, _) if noun.is_empty() => digits,
        (digits, 1) => format!("{digits} {noun}"),
        (digits, _) => format!("{digits} {noun}s"),
    }
}

/// A share as a percentage: `0.4%`, `87%`. Only 0 and 1 are shown as none and all.
pub fn percent(share: f64) -> String {
    match 100.0 * share {
        all_or_none @ (0.0 | 100.0) => format!("{all_or_none}%"),
        ..0.1 => "<0.1%".to_owned(),
        99.9..100.0 => ">99.9%".to_owned(),
        edge @ (..10.0 | 99.0..100.0) => format!("{}%", (10.0 * edge).round() / 10.0),
        middle => format!("{}%", number(middle.round())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_codes_in_a_name_stay_text() {
        assert_eq!(printable("é\x1b[2J\n"), "é\\u{1b}[2J\\n");
    }

    #[test]
    fn figures_are_short() {
        assert_eq!(
            [0.0, 0.0421, 3.54, 20.0, 1204.4, -1234567.0].map(number),
            ["0", "0.042", "3.5", "20", "1,204", "-1,234,567"]
        );
        assert_eq!([45.0, 720.0, 12_600.0].map(span), ["45 s", "12 min", "3.5 h"]);
        assert_eq!([0.0, 0.004, 0.871, 0.9996].map(percent), ["0%", "0.4%", "87%", ">99.9%"]);
    }
}
