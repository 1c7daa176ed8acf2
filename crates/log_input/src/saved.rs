//! Reads a saved log to its end.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use anyhow::{Context, Result};
use jiff::tz::TimeZone;
use scull_policy::Timestamp;

use crate::{
    Counts, Layout, Line,
    clock::Clock,
    layout::Parser,
    split::{Framing, Splitter},
};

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
    mut visit: impl FnMut(&Line<'_>) -> Result<()>,
) -> Result<()> {
    let mut read_all = || {
        let (mut input, changed) = open(path)?;
        let zone = options.zone.clone().unwrap_or_else(TimeZone::system);
        let clock = Clock::new(zone, options.latest.unwrap_or(changed));
        let mut parser = Parser::of_file(path, options.layout, options.node.as_deref(), clock);
        let (mut splitter, mut buffer) = (Splitter::new(Framing::Saved), vec![0; 1 << 16]);
        loop {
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
                return visited;
            }
            splitter.feed(&buffer[..length], &mut take);
            visited?;
        }
    };
    read_all().with_context(|| path.display().to_string())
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
