//! From a line's text to its time, host, program and message.

use std::{borrow::Cow, path::Path, str::FromStr};

use scull_input::epoch;
use serde::{Deserialize, de::IntoDeserializer};

use crate::{
    clock::{Clock, month_of},
    line::{Line, nodes_named_in},
    syslog,
    words::Words,
};

/// How a log's lines are laid out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    /// RFC 3164 or 5424, or a file of rsyslog's or journalctl's.
    Syslog,
    /// `journalctl --output=json`.
    Journald,
    /// One node's own.
    Slurmd,
    /// Each line is about the nodes that it names.
    Slurmctld,
    /// A time, a node and the kernel's words, as a Cray keeps them.
    Console,
    /// Blue Gene/L's RAS log.
    Bgl,
    /// Sandia's Thunderbird.
    Thunderbird,
    /// Los Alamos's event log.
    Hpc,
}

impl FromStr for Layout {
    type Err = serde::de::value::Error;

    fn from_str(name: &str) -> Result<Layout, Self::Err> {
        Layout::deserialize(name.to_ascii_lowercase().into_deserializer())
    }
}

/// Reads the lines of one source.
pub struct Parser {
    pub clock: Clock,
    /// The one that last fitted comes first.
    layouts: Vec<Layout>,
    /// Whose lines these are, where they don't say.
    node: String,
}

impl Parser {
    pub fn of_syslog(clock: Clock) -> Parser {
        Parser { clock, layouts: vec![Layout::Syslog], node: String::new() }
    }

    /// With no layout named, each line is read in whichever fits it.
    pub fn of_file(path: &Path, layout: Option<Layout>, node: Option<&str>, clock: Clock) -> Self {
        use Layout::*;
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let name = name.split(".log").next().unwrap_or_default();
        let in_name =
            name.strip_prefix("slurmd").and_then(|rest| rest.strip_prefix(['-', '.', '_']));
        let slurm = if node.is_some() || name.starts_with("slurmd") { Slurmd } else { Slurmctld };
        let timed = if name.starts_with("console") { Console } else { Syslog };
        let all = || vec![timed, Journald, slurm, Bgl, Thunderbird, Hpc];
        let node = node.or(in_name).unwrap_or_default().to_owned();
        Parser { clock, layouts: layout.map_or_else(all, |only| vec![only]), node }
    }

    pub fn parse<'a>(&mut self, text: &'a str) -> Option<Line<'a>> {
        let mut layouts = self.layouts.iter().enumerate();
        let (place, mut line) =
            layouts.find_map(|(place, &it)| Some((place, self.read(it, text)?)))?;
        self.layouts.swap(0, place);
        if line.host.is_empty() && !self.node.is_empty() && line.program != "slurmctld" {
            line.host = self.node.clone().into();
        }
        Some(line)
    }

    fn read<'a>(&self, layout: Layout, text: &'a str) -> Option<Line<'a>> {
        let mut words = Words(text);
        match layout {
            Layout::Syslog => syslog::parse(text, &self.clock),
            Layout::Journald => journal_entry(text),
            Layout::Slurmd | Layout::Slurmctld => {
                let (time, message) = text.strip_prefix('[')?.split_once("] ")?;
                let program = if layout == Layout::Slurmd { "slurmd" } else { "slurmctld" };
                Some(Line::new(self.clock.iso(time)?, "", program, message))
            }
            Layout::Console => {
                let at = self.clock.take_time(&mut words)?;
                // One node's own console doesn't name it on each line.
                let mut after_host = words;
                match after_host.next()? {
                    host if self.node.is_empty() || host == self.node => {
                        Some(Line::new(at, host, "kernel", after_host.rest()))
                    }
                    _ => Some(Line::new(at, "", "kernel", words.rest())),
                }
            }
            Layout::Bgl => {
                let [_label, at, _date, node, time, _again, _kind, _part, _level] = words.take()?;
                let node = if ["NULL", "UNKNOWN_LOCATION"].contains(&node) { "" } else { node };
                let at = epoch(at).filter(|_| time.len() == 26 && time.as_bytes()[4] == b'-')?;
                Some(Line::new(at, node, "", words.rest()))
            }
            Layout::Thunderbird => {
                let [_label, at, _date, node, month, _day, _time, _relay] = words.take()?;
                let at = month_of(month).and(epoch(at))?;
                Some(syslog::tagged(at, node, words))
            }
            Layout::Hpc => {
                let [number, node, _part, _state, at, _flag] = words.take()?;
                number.parse::<u64>().ok()?;
                Some(Line::new(epoch(at)?, node, "", words.rest()))
            }
        }
    }
}

/// journald sets the fields that begin with an underscore, and no sender can.
#[derive(Deserialize, Default)]
#[serde(default)]
struct JournalEntry<'a> {
    #[serde(rename = "__REALTIME_TIMESTAMP")]
    microseconds: &'a str,
    #[serde(rename = "_HOSTNAME")]
    host: &'a str,
    #[serde(rename = "_TRANSPORT")]
    transport: &'a str,
    #[serde(rename = "_UID")]
    uid: &'a str,
    #[serde(rename = "_SYSTEMD_UNIT", borrow)]
    unit: Cow<'a, str>,
    #[serde(rename = "SYSLOG_IDENTIFIER", borrow)]
    program: Cow<'a, str>,
    #[serde(rename = "MESSAGE", borrow)]
    message: Cow<'a, str>,
}

fn journal_entry(text: &str) -> Option<Line<'_>> {
    let entry: JournalEntry<'_> =
        serde_json::from_str(text.starts_with('{').then_some(text)?).ok()?;
    let at = entry.microseconds.parse::<u64>().ok()? / 1_000_000;
    let is_kernel = entry.transport == "kernel";
    // slurmctld runs as SlurmUser.
    let is_system = entry.uid == "0" || entry.unit == "slurmctld.service";
    let by_user = !is_kernel && (!is_system || entry.program == "kernel");
    let host = match &*entry.program {
        "slurmctld" => nodes_named_in(&entry.message).to_owned().into(),
        _ => entry.host.into(),
    };
    let program = if is_kernel { "kernel".into() } else { entry.program };
    Some(Line { at: at as i64, host, program, message: entry.message, by_user, key: "" })
}

#[cfg(test)]
mod tests {
    use jiff::tz::TimeZone;
    use proptest::{prelude::*, test_runner::RngSeed};
    use scull_cluster::Timestamp;

    use super::*;

    /// 2026-01-02T03:04:05Z.
    const AT: Timestamp = 1_767_323_045;

    fn parsed<'a>(file: &str, text: &'a str) -> Option<Line<'a>> {
        Parser::of_file(Path::new(file), None, None, Clock::new(TimeZone::UTC, AT)).parse(text)
    }

    const SAME_LINE: [(&str, &str); 18] = [
        ("", "2026-01-02 03:04:05 UTC n7 kernel: link: down"),
        ("", "2026-01-02 04:04:05 +0100 n7 kernel: link: down"),
        ("", "Fri 2026-01-02 03:04:05 GMT n7 kernel: link: down"),
        ("", "Fri Jan 02 03:04:05 2026 n7 kernel: link: down"),
        ("", "Jan 02 2026 03:04:05 n7 kernel: link: down"),
        ("", "1767323045.123456 n7 kernel: link: down"),
        ("", "<3>Jan  2 03:04:05 n7 kernel: [  12.345678] link: down"),
        ("", "JAN 02 03:04:05 n7 ntpd[12]: link: down"),
        ("", "2026-01-02T04:04:05.123456+01:00 n7 kernel: link: down"),
        ("", "2026-01-02 03:04:05\tn7\tkernel: link: down"),
        ("", "<3>1 2026-01-02T03:04:05Z n7 kernel - - - \u{feff}link: down"),
        ("", r#"<3>1 - n7 kernel 4 ID [a@1 b="\"] "][c@1] link: down"#),
        (
            "",
            r#"{"__REALTIME_TIMESTAMP":"1767323045000001","_HOSTNAME":"n7","MESSAGE":"link: down"}"#,
        ),
        ("slurmd-n7.log.1", "[2026-01-02T03:04:05.678] link: down"),
        ("console-20260102", "2026-01-02T03:04:05Z n7 link: down"),
        ("", "- 1767323045 2026.01.02 n7 2026-01-02-03.04.05.000000 n7 RAS KERNEL INFO link: down"),
        ("", "- 1767323045 2026.01.02 n7 Jan 2 03:04:05 n7/n7 kernel: link: down"),
        ("", "4711 n7 node status 1767323045 1 link: down"),
    ];

    #[test]
    fn every_layout_gives_the_same_time_host_and_message() {
        for (file, text) in SAME_LINE {
            let line = parsed(file, text).expect(text);
            assert_eq!((line.at, &*line.host, &*line.message), (AT, "n7", "link: down"), "{text}");
        }
    }

    #[test]
    fn a_zone_known_only_by_its_letters_is_read_only_if_it_is_the_clocks_own() {
        let text = "2026-01-02 04:04:05 CET n7 kernel: link: down";
        let clock = Clock::new(TimeZone::posix("CET-1").unwrap(), AT);
        assert_eq!(Parser::of_syslog(clock).parse(text).unwrap().at, AT);
        assert_eq!(parsed("", text), None);
        assert_eq!(parsed("", "Jan  2 03:04:05 TEST kernel: up").unwrap().host, "TEST");
    }

    #[test]
    fn a_console_of_one_node_need_not_name_it() {
        let clock = Clock::new(TimeZone::UTC, AT);
        let mut parser = Parser::of_file(Path::new(""), Some(Layout::Console), Some("n7"), clock);
        for rest in ["[ 812.345678] link: down", "link: down", "n7 link: down"] {
            let text = format!("2026-01-02 03:04:05 {rest}");
            let line = parser.parse(&text).unwrap();
            assert_eq!((&*line.host, &*line.message), ("n7", "link: down"));
        }
    }

    #[test]
    fn decembers_lines_in_januarys_file_are_last_years() {
        assert_eq!(parsed("", "Dec 31 03:04:05 n7 a: b").unwrap().at, AT - 2 * 86_400);
    }

    #[test]
    fn slurmctlds_line_is_about_the_nodes_that_it_names() {
        let message = "error: Nodes n[1-3] not responding, setting DOWN";
        for start in ["[2026-01-02T03:04:05.000]", "Jan  2 03:04:05 head slurmctld[9]:"] {
            assert_eq!(
                parsed("slurmctld.log", &format!("{start} {message}")).unwrap().host,
                "n[1-3]"
            );
        }
    }

    #[test]
    fn journald_tells_the_kernel_from_whoever_takes_its_name() {
        let by_user = |fields: &str| {
            let entry = format!(r#"{{"__REALTIME_TIMESTAMP":"1","SYSLOG_IDENTIFIER":{fields}}}"#);
            parsed("", &entry).unwrap().by_user
        };
        let senders = [
            r#""kernel","_TRANSPORT":"kernel""#,
            r#""slurmd","_UID":"0""#,
            r#""slurmctld","_UID":"64030","_SYSTEMD_UNIT":"slurmctld.service""#,
            r#""slurmd","_UID":"1000""#,
            r#""kernel","_TRANSPORT":"syslog","_UID":"0""#,
        ];
        assert_eq!(senders.map(by_user), [false, false, false, true, true]);
    }

    #[test]
    fn a_key_counts_only_as_the_first_element_and_never_in_the_message() {
        let key =
            |rest: &str| parsed("", &format!("<3>1 - n7 a - - {rest}")).unwrap().key.to_owned();
        assert_eq!(
            [r#"[scull@32473 key="k"] b"#, r#"- [scull@32473 key="k"]"#].map(key),
            ["k", ""]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 3000,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn a_damaged_line_is_read_or_refused(
            which in 0..SAME_LINE.len(),
            place in 0..90usize,
            cut in 0..4usize,
            extra in proptest::sample::select(vec!["", "é", " ", "[", "]", "\\", "\"", "9999", ":"]),
        ) {
            let (file, text) = SAME_LINE[which];
            let [start, end] = [place, place + cut].map(|at| text.floor_char_boundary(at));
            let damaged = format!("{}{extra}{}", &text[..start], &text[end..]);
            prop_assert!(parsed(file, &damaged).is_none_or(|line| line.message.len() < damaged.len()));
        }
    }
}
