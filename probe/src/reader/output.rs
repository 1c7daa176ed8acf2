//! Compares the lines that a job has printed with its earlier ones. Only hashes and counts leave here.

use std::{
    fs::File,
    ops::Range,
    os::{fd::AsRawFd, unix::fs::FileExt},
};

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::novelty::hash;

/// Of what a file has gained, only the end is read.
const MOST_BYTES: u64 = 64 << 10;
/// A cycle of more different lines than this passes for news.
const MOST_KNOWN: usize = 256;
/// A number that follows one of these counts tries.
const BEFORE_A_COUNT: [&str; 10] = [
    "try",
    "tried",
    "tries",
    "retry",
    "retries",
    "retrying",
    "attempt",
    "attempts",
    "reconnect",
    "reconnecting",
];
/// So does a number that comes before one of these.
const AFTER_A_COUNT: [&str; 7] =
    ["try", "tries", "retry", "retries", "attempt", "attempts", "times"];
/// These may stand between a count and its word, as in "attempt number 3" and "3rd attempt".
const FILLERS: [&str; 10] =
    ["number", "total", "no", "nr", "count", "st", "nd", "rd", "th", "failed"];
/// In a line that has one of these, a span of time says how long it has waited or will wait.
const ON_WAITING: [&str; 7] = ["wait", "retry", "try", "attempt", "sleep", "elapsed", "timed out"];
const UNITS: [&str; 12] =
    ["s", "ms", "sec", "secs", "second", "seconds", "m", "min", "mins", "minute", "minutes", "h"];
/// The years from 2017 to 2065, in seconds since 1970.
const UNIX_TIMES: Range<u64> = 1_500_000_000..3_000_000_000;

/// What a file has gained.
#[derive(Serialize, Deserialize)]
pub struct NewLines {
    pub lines: u64,
    /// Whether any of them is unlike all earlier ones.
    pub has_news: bool,
    /// The hashes of the latest different lines.
    pub known: Vec<u32>,
}

/// The handle only names the file. It is opened here, so with the rights of the job's owner.
pub fn compare(handle: &File, bytes: Range<u64>, known: Vec<u32>) -> Option<NewLines> {
    handle.metadata().ok().filter(|file| file.is_file())?;
    let file = File::open(format!("/proc/self/fd/{}", handle.as_raw_fd())).ok()?;
    // A buffer may have been flushed in the middle of a line, so that line is read from its start.
    let earlier = bytes.start.min(1024);
    let start = (bytes.start - earlier).max(bytes.end.saturating_sub(MOST_BYTES));
    let mut text = vec![0; (bytes.end - start) as usize];
    file.read_exact_at(&mut text, start).ok()?;
    let is_end = |byte: &u8| b"\n\r".contains(byte);
    let first = match bytes.start.checked_sub(start) {
        Some(old) => text[..old as usize].iter().rposition(is_end).map_or(0, |end| end + 1),
        None => text.iter().position(is_end)? + 1,
    };
    let whole = text.get(first..text.iter().rposition(is_end)?)?;
    let found = compare_text(&String::from_utf8_lossy(whole), known);
    let unread = ((bytes.end - bytes.start) as f64 / MOST_BYTES as f64).max(1.0);
    Some(NewLines { lines: (found.lines as f64 * unread) as u64, ..found })
}

fn compare_text(text: &str, mut known: Vec<u32>) -> NewLines {
    let (mut lines, mut has_news) = (0, false);
    let is_jobs = |line: &&str| !line.is_empty() && !line.contains("a notice from scull: ");
    for (count, line) in text.split(['\n', '\r']).filter(is_jobs).dedup_with_count() {
        lines += count as u64;
        let shape = hash(without_times_and_tries(&line.to_lowercase()));
        if !known.contains(&shape) {
            has_news = true;
            known.drain(..known.len().saturating_sub(MOST_KNOWN - 1));
            known.push(shape);
        }
    }
    NewLines { lines, has_news, known }
}

/// A line's words and numbers. A number goes on through the points and colons between its digits.
fn tokens(line: &str) -> Vec<&str> {
    let (bytes, mut all, mut start) = (line.as_bytes(), Vec::new(), 0);
    while let Some(offset) =
        bytes[start..].iter().position(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii())
    {
        start += offset;
        let is_address = bytes[start..].starts_with(b"0x");
        let goes_on = |&end: &usize| match bytes[end] {
            byte if is_address => byte.is_ascii_alphanumeric(),
            byte if !bytes[start].is_ascii_digit() => {
                byte.is_ascii_alphabetic() || !byte.is_ascii()
            }
            b',' if !bytes[start..end].contains(&b':') => false,
            b'.' | b':' | b',' => bytes.get(end + 1).is_some_and(u8::is_ascii_digit),
            byte => byte.is_ascii_digit(),
        };
        let end = (start + 1..bytes.len()).find(|end| !goes_on(end)).unwrap_or(bytes.len());
        all.push(&line[start..end]);
        start = end;
    }
    all
}

fn without_times_and_tries(line: &str) -> Vec<&str> {
    let (all, is_on_waiting) = (tokens(line), ON_WAITING.iter().any(|word| line.contains(word)));
    let is_word = |word: &&&str| !FILLERS.contains(word);
    let is_left_out = |place: usize| {
        let number = all[place];
        let (before, after) =
            (all[..place].iter().rfind(is_word), all[place + 1..].iter().find(is_word));
        let is_clock = number.split(':').nth(1).is_some_and(|minutes| minutes.len() == 2);
        let is_unix_time = [10, 13, 19].contains(&number.find('.').unwrap_or(number.len()))
            && number[..10].parse().is_ok_and(|seconds| UNIX_TIMES.contains(&seconds));
        let is_uptime = place == 0 && line.starts_with('[') && number.contains('.');
        let is_span = is_on_waiting && after.is_some_and(|unit| UNITS.contains(unit));
        // In "step 5 attempt 1" the word belongs to the number after it.
        let is_last_word =
            all.get(place + 2).is_none_or(|next| !next.as_bytes()[0].is_ascii_digit());
        let is_count = before.is_some_and(|word| BEFORE_A_COUNT.contains(word))
            || is_last_word && after.is_some_and(|word| AFTER_A_COUNT.contains(word));
        is_clock
            || is_unix_time
            || is_uptime
            || is_span
            || is_count
            || number.starts_with("0x") && number.len() > 10
    };
    let is_kept = |&place: &usize| match all[place].as_bytes()[0].is_ascii_digit() {
        true => !is_left_out(place),
        false => is_word(&&all[place]),
    };
    (0..all.len()).filter(is_kept).map(|place| all[place]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_news(first: &str, second: &str) -> bool {
        compare_text(second, compare_text(first, Vec::new()).known).has_news
    }

    #[test]
    fn lines_that_differ_only_in_times_and_a_count_of_tries_are_repeats() {
        for (first, second) in [
            (
                "2027-01-03 04:00:38,120 WARN attempt 3 failed",
                "2027-01-03 04:01:39,007 WARN attempt 14 failed",
            ),
            (
                "Sun Jan  3 04:00:38 UTC 2027: retry #9/100",
                "Sun Jan  3 05:10:00 UTC 2027: retry #10/100",
            ),
            ("1798948838.25 no licence, 2nd try", "1798948899.5 no licence, 3rd try"),
            ("Already tried 41 time(s)", "Already tried 42 time(s)"),
            ("Retrying (Retry(total=9, connect=None))", "Retrying (Retry(total=8, connect=None))"),
            ("refused", "slurmstepd: error: not an error, but a notice from scull: Job 7\nrefused"),
            ("[  12.500] still waiting after 60s", "[ 900.125] still waiting after 945s"),
            ("<Connection at 0x7f3a12c4d0a0> refused", "<Connection at 0x7f3a12c4e910> refused"),
        ] {
            assert!(!is_news(first, second), "{second}");
        }
    }

    #[test]
    fn a_line_whose_figures_or_words_change_is_news() {
        for (first, second) in [
            ("04:00:38 step 100", "04:00:39 step 101"),
            ("loss=0.512 elapsed 5s", "loss=0.498 elapsed 9s"),
            ("t = 1.5 s", "t = 1.6 s"),
            ("step 5 attempt 1", "step 6 attempt 1"),
            ("trial 7", "trial 8"),
            ("1,2,3", "1,2,4"),
            ("读取 甲.dat", "读取 乙.dat"),
        ] {
            assert!(is_news(first, second), "{second}");
        }
    }
}
