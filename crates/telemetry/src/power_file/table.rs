//! Reads a `time,node,watts` table.

use std::{ops::Range, path::Path};

use anyhow::{Context, Result, ensure};
use jiff::tz::TimeZone;
use scull_input::{Column, ColumnClock, DateOrder, Table, cell};

use super::grid::{Readings, Recording};

const COLUMNS: [Column<'_>; 3] = [&["time"], &["node"], &["watts"]];
/// A larger count is of milliseconds: as seconds it would lie past the year 5000.
const MILLISECONDS_FROM: f64 = 1e11;
/// The years 2000 to 2100, as a spreadsheet counts them.
const SPREADSHEET_DAYS: Range<f64> = 36_526.0..73_051.0;

pub fn read(path: &Path, tick_s: u32, order: Option<DateOrder>) -> Result<Recording> {
    let text = scull_input::text_at(path).with_context(|| format!("reading {}", path.display()))?;
    parse(&text, &path.display().to_string(), tick_s, order)
}

/// The text of a table of this name, on a grid of ticks.
pub fn parse(text: &str, file: &str, tick_s: u32, order: Option<DateOrder>) -> Result<Recording> {
    let table = Table::find(text, &COLUMNS).with_context(|| {
        format!("{file}: no line names the columns time, node and watts; add that header")
    })?;
    let (places, mut readings) =
        (COLUMNS.map(|names| table.header.place(names)), Readings::default());
    // A time with no zone is local, as in sacct's output.
    let clock = table.clock(places[0], TimeZone::system(), order);
    table.each_row(file, |row| {
        let [time, node, watts] = places.map(|place| row.get(place));
        let time_s = parse_time(time, &clock)?;
        ensure!(!node.is_empty(), "the row names no node");
        readings.add(node, time_s, parse_watts(watts)?);
        Ok(())
    })?;
    let are_days = |(first, last)| SPREADSHEET_DAYS.contains(&first) && last - first < 60.0;
    ensure!(
        !readings.span().is_some_and(are_days),
        "{file}: its times look like a spreadsheet's days; save them like 2026-01-31T14:05:00Z"
    );
    readings.on_grid(tick_s).context(file.to_owned())
}

fn parse_time(text: &str, clock: &ColumnClock<'_>) -> Result<f64> {
    if let Some(number) = cell::number(text) {
        return Ok(if number >= MILLISECONDS_FROM { number / 1000.0 } else { number });
    }
    let time = clock.written(text).with_context(|| format!("time {text:?}"))?;
    Ok(time.compatible()?.as_duration().as_secs_f64())
}

fn parse_watts(text: &str) -> Result<f32> {
    if cell::is_gap(text) {
        return Ok(f32::NAN);
    }
    let watts = cell::number(text).with_context(|| {
        format!("watts {text:?} is not a plain number like 1250.5; leave it empty for a gap")
    })?;
    Ok(watts as f32)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(text: &str) -> Result<String> {
        let text = scull_input::text_of(text.as_bytes())?;
        let series = parse(&text, "f.csv", 60, None)?.series;
        Ok(format!("{:?}", series.rows().collect::<Vec<_>>()))
    }

    #[test]
    fn a_file_reads_the_same_however_it_was_saved() {
        for text in [
            "time,node,watts\n0,a,100.5\n0,b,\n120,a,90\n120,b,80\n",
            "\u{feff}Job 7\r\n\r\nWatts;Node;Time\r\n80;b;121\r\n100,5;a;0\r\n;;\r\n90;a;119\r\n",
            "time\tnode\twatts\n2026-01-01 10:00Z\ta\t100.5\n2026-01-01T11:02:00+01:00\ta\t90\n\
             2026-01-01T10:02:00Z\tb\t80\n2026-01-01T10:01:00Z\tb\tN/A\n",
            "time,node,watts\n1/31/2026 11:59 PM,a,100.5\n2/1/2026 12:01 AM,a,90\n2/1/2026 0:01,b,80\n",
            "time,node,watts\n1700000000000,a,100\n1700000010000,a,101\n1700000010000,b,0\n\
             time,node,watts\n1700000120000,a,90\n1700000120000,b,80\n",
        ] {
            assert_eq!(rows(text).unwrap(), "[[100.5, NaN, 90.0], [NaN, NaN, 80.0]]", "{text}");
        }
    }

    #[test]
    fn a_spreadsheets_days_are_not_taken_for_seconds() {
        let error = rows("time,node,watts\n46035.4167,a,100\n46035.4174,a,90\n").unwrap_err();
        assert!(error.to_string().contains("look like a spreadsheet's days"), "{error}");
    }

    #[test]
    fn a_bad_row_is_named_by_its_line() {
        for (row, reason) in [
            ("60,a,lots", r#"f.csv:3: watts "lots" is not"#),
            ("60,a,\"1,250\"", r#"f.csv:3: watts "1,250" is not"#),
            ("60,a,100,5", "f.csv:3: the row has 4 fields"),
            ("01/02/2026 10:00,a,1", r#"f.csv:3: time "01/02/2026 10:00": could be day-first"#),
            ("60", "f.csv:3: the row names no node"),
            (
                "1700000000,a,1",
                "f.csv: its times run from 1970-01-01T00:00:00Z to 2023-11-14T22:13:20Z",
            ),
        ] {
            let error = rows(&format!("time,node,watts\n0,a,100\n{row}\n")).unwrap_err();
            assert!(format!("{error:#}").starts_with(reason), "{error:#}");
        }
    }
}
