//! Reads a saved log to its end.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::{Context, Result, ensure};
use jiff::tz::TimeZone;
use scull_cluster::Timestamp;

use crate::{
    clock::Clock,
    counts::Counts,
    layout::{Layout, Parser},
    line::Line,
    split::{Framing, Splitter},
};

/// A crash or a rotation may leave a long run of NULs in a log, but a device never ends.
const MOST_MIB_WITHOUT_A_LINE: usize = 256;
/// So many lines show whether a file is text.
const ENOUGH_TO_TELL: u64 = 100_000;

/// What a file may not say of itself.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// `None` for whichever fits.
    pub layout: Option<Layout>,
    /// Whose log it is.
    pub node: Option<String>,
    /// `None` for this machine's.
    pub zone: Option<TimeZone>,
    /// A time with no year is the last such before this; by default, before the file last changed.
    pub latest: Option<Timestamp>,
    /// Take a line in no layout as a message with no time or host, and don't drop it.
    pub keep_plain: bool,
}

/// Visits each line of a file, gzipped or not. `-` is stdin.
pub fn read(
    path: &Path,
    options: &Options,
    counts: &mut Counts,
    visit: impl FnMut(&Line<'_>) -> Result<()>,
) -> Result<()> {
    let read_all = |opened| read_from(opened, path, options, counts, visit);
    open(path).and_then(read_all).with_context(|| path.display().to_string())
}

/// The same for its text, and the time when that last changed.
pub fn read_from(
    (mut input, changed): (impl Read, Timestamp),
    path: &Path,
    options: &Options,
    counts: &mut Counts,
    mut visit: impl FnMut(&Line<'_>) -> Result<()>,
) -> Result<()> {
    let zone = options.zone.clone().unwrap_or_else(TimeZone::system);
    let clock = Clock::new(zone, options.latest.unwrap_or(changed));
    let mut parser = Parser::of_file(path, options.layout, options.node.as_deref(), clock);
    let (mut splitter, mut buffer) = (Splitter::new(Framing::Saved), vec![0; 1 << 16]);
    let (at_start, mut barren_bytes) = (*counts, 0);
    loop {
        let lines_before = counts.lines;
        let (length, mut visited) = (input.read(&mut buffer)?, Ok(()));
        let mut take = |bytes: Option<&[u8]>| {
            let Some(text) = counts.decode(bytes).filter(|_| visited.is_ok()) else { return };
            let plain = || options.keep_plain.then(|| Line::new(0, "", "", text));
            let Some(line) = parser.parse(text).or_else(plain) else {
                return counts.no_layout += 1;
            };
            counts.lines += 1;
            visited = visit(&line);
        };
        if length == 0 {
            splitter.finish(&mut take);
        }
        splitter.feed(&buffer[..length], &mut take);
        visited?;
        barren_bytes = if counts.lines > lines_before { 0 } else { barren_bytes + length };
        ensure!(
            barren_bytes <= MOST_MIB_WITHOUT_A_LINE << 20,
            "it goes on past the limit of {MOST_MIB_WITHOUT_A_LINE} MiB without a line that can be read"
        );
        let undecodable = counts.undecodable - at_start.undecodable;
        ensure!(
            undecodable <= counts.lines - at_start.lines
                || (length > 0 && undecodable < ENOUGH_TO_TELL),
            "most of it is not UTF-8 text; if it is compressed other than by gzip, unpack it first"
        );
        if length == 0 {
            return Ok(());
        }
    }
}

/// Its text, and when it last changed.
fn open(path: &Path) -> Result<(impl Read, Timestamp)> {
    let (raw, changed): (Box<dyn Read>, _) = if path == Path::new("-") {
        (Box::new(io::stdin()), jiff::Timestamp::now())
    } else {
        let file = File::open(path)?;
        let changed = file.metadata()?.modified()?.try_into()?;
        (Box::new(file), changed)
    };
    Ok((scull_input::decoded(raw)?, changed.as_second()))
}
