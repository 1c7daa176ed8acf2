//! A table of readings: a row for each (`node,sensor,value`), or a column for each sensor.

mod layout;

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use jiff::tz::TimeZone;
use scull_cluster::Map;
use scull_input::{ColumnClock, DateOrder, Row, Table};
use scull_nodes::sensors::{Reading, Snapshot};

use self::layout::{Layout, reading};
use crate::failure_file::NODE;

/// A reading so much older than the table's newest is from a sensor that has gone silent.
const STALE_AFTER_S: i64 = 86_400;
/// In place of a sensor: those of a wide table share their row's time.
const WHOLE_ROW: usize = usize::MAX;

/// Gives `false` if the text is no such table.
pub fn add(
    snapshot: &mut Snapshot,
    text: &str,
    file: &str,
    order: Option<DateOrder>,
) -> Result<bool> {
    let Some(table) = Table::find(text, &[NODE]) else {
        let is_meant_as_one =
            [".csv", ".tsv"].iter().any(|ending| file.to_lowercase().ends_with(ending));
        ensure!(!is_meant_as_one, "no line names the column node; add a header");
        return Ok(false);
    };
    let layout = Layout::of(&table)?;
    if layout.is_wide() {
        // With all of its nodes counted, a table of too many cells is refused at its first row.
        // A bad row is reported when the readings are read.
        let _ = table.each_row(file, |row| {
            layout.node_of(row)?.map(|name| snapshot.add_node(name));
            Ok(())
        });
    }
    let mut reader = Reader::new(&table, &layout, snapshot, order);
    table.each_row(file, |row| reader.add_row(row))?;
    reader.forget_stale().map(|()| true)
}

/// Puts a table's rows into a snapshot.
struct Reader<'a> {
    table: &'a Table<'a>,
    layout: &'a Layout<'a>,
    clock: ColumnClock<'a>,
    snapshot: &'a mut Snapshot,
    /// A long table has many rows in turn with one node, kind and time, which are read only once.
    subject: Subject,
    /// Each spelling's sensor, which is named as it was first spelled.
    spellings: Map<String, usize>,
    /// For each node, its sensors in order, each with the time of the reading that is kept.
    times: Vec<Vec<(usize, Option<i64>)>>,
    seen: HashSet<(usize, Option<i64>)>,
    /// A wide table's sensors.
    columns: Vec<usize>,
}

/// What the last row was about.
#[derive(Default)]
struct Subject {
    /// Its node, kind and time as it wrote them.
    written: [String; 3],
    /// `None` before the first row.
    node: Option<usize>,
    time: Option<i64>,
}

impl Subject {
    fn is_written_as(&self, cells: [&str; 3]) -> bool {
        // With AVX-512, glibc is very slow to compare a string that has no memory of its own.
        let is_same = |(kept, cell): (&String, &str)| {
            if kept.is_empty() { cell.is_empty() } else { kept == cell }
        };
        self.written.iter().zip(cells).all(is_same)
    }
}

impl<'a> Reader<'a> {
    fn new(
        table: &'a Table<'a>,
        layout: &'a Layout<'a>,
        snapshot: &'a mut Snapshot,
        order: Option<DateOrder>,
    ) -> Self {
        // Only the order of the times matters, so any zone will do.
        let clock = table.clock(layout.time, TimeZone::UTC, order);
        let columns = layout.columns.iter().map(|(_, title)| snapshot.add_sensor(title)).collect();
        let (subject, spellings, times, seen) = Default::default();
        Reader { table, layout, clock, snapshot, subject, spellings, times, seen, columns }
    }

    fn add_row(&mut self, row: &Row) -> Result<()> {
        let Some(node) = self.read_subject(row)? else { return Ok(()) };
        let (layout, time) = (self.layout, self.subject.time);
        let unit = row.get(layout.unit);
        if !layout.is_wide() {
            let name = row.get(layout.sensor);
            let sensor = self.sensor(name)?;
            if self.is_latest(node, sensor, time) {
                let reading = reading(self.table, name, row.get(layout.value), unit)?;
                self.snapshot.set(node, sensor, reading)?;
            }
        } else if self.is_latest(node, WHOLE_ROW, time) {
            for (&(place, name), &sensor) in layout.columns.iter().zip(&self.columns) {
                let reading = reading(self.table, name, row.get(Some(place)), unit)?;
                self.snapshot.set(node, sensor, reading)?;
            }
        }
        Ok(())
    }

    /// Gives the row's node, or `None` for a row of totals.
    fn read_subject(&mut self, row: &Row) -> Result<Option<usize>> {
        let (layout, subject) = (self.layout, &mut self.subject);
        let written @ [_, kind, time] =
            [row.get(layout.node), row.get(layout.kind), row.get(layout.time)];
        if !layout.is_wide() && subject.node.is_some() && subject.is_written_as(written) {
            return Ok(subject.node);
        }
        let Some(name) = layout.node_of(row)? else { return Ok(None) };
        let [_, _, last_time] = &subject.written;
        if time != last_time {
            subject.time = self.clock.instant(time).with_context(|| format!("time {time:?}"))?;
        }
        let node = self.snapshot.add_node(name);
        if !kind.is_empty() {
            self.snapshot.declare(node, kind);
        }
        ensure!(
            !layout.has_unnamed_values() || self.seen.insert((node, subject.time)),
            "{name} has several values, and no column named sensor tells them apart"
        );
        subject.written.iter_mut().zip(written).for_each(|(kept, cell)| cell.clone_into(kept));
        subject.node = Some(node);
        Ok(subject.node)
    }

    fn sensor(&mut self, name: &str) -> Result<usize> {
        ensure!(!name.is_empty(), "the row names no sensor");
        Ok(self.spellings.get(name).copied().unwrap_or_else(|| {
            let plain = name.to_lowercase().replace('\u{a0}', " ");
            let number =
                *self.spellings.entry(plain).or_insert_with(|| self.snapshot.add_sensor(name));
            self.spellings.insert(name.to_owned(), number);
            number
        }))
    }

    #[inline(always)]
    fn is_latest(&mut self, node: usize, sensor: usize, time: Option<i64>) -> bool {
        if self.layout.time.is_none() {
            return true;
        }
        if node >= self.times.len() {
            let usual = self.times.last().map_or(0, Vec::len);
            self.times.resize_with(node, Vec::new);
            self.times.push(Vec::with_capacity(usual));
        }
        let own = &mut self.times[node];
        let is_last = own.last().is_none_or(|last| last.0 < sensor);
        let place = if is_last { own.len() } else { own.partition_point(|it| it.0 < sensor) };
        if own.get(place).is_none_or(|it| it.0 != sensor) {
            own.insert(place, (sensor, time));
        }
        let kept = &mut own[place].1;
        *kept = time.max(*kept);
        *kept == time
    }

    fn forget_stale(self) -> Result<()> {
        let newest = self.times.iter().flatten().filter_map(|it| it.1).max();
        for (node, times) in self.times.iter().enumerate() {
            for &(sensor, time) in times {
                if time.zip(newest).is_some_and(|(time, newest)| newest - time > STALE_AFTER_S) {
                    let own = [sensor];
                    for &sensor in if sensor == WHOLE_ROW { &self.columns[..] } else { &own } {
                        self.snapshot.set(node, sensor, Reading::default())?;
                    }
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<[Option<f64>; 2]> {
        let mut snapshot = Snapshot::default();
        assert!(add(&mut snapshot, &scull_input::text_of(text.as_bytes())?, "f.csv", None)?);
        Ok(["a", "b"].map(|node| snapshot.value(node, "Battery")))
    }

    #[test]
    fn long_and_wide_tables_give_each_sensors_latest_reading() {
        for text in [
            "node,sensor,value\na,Battery,3.125\nb,Battery,broken\n",
            "Rack 4\nHost;Fan;Battery\na;9000;3,125\n;;\nb;9100;\n",
            "time,node,sensor,value\n1700000060,a,Battery,3.125 V\n1700000000,a,BATTERY,2\n",
            "Node Name,Sensor_Name,Value\na,Battery,3.125\nTotal,,3.125\n",
            "time,node,name,value\n1700000000,a,Battery,3.125\n1600000000,b,Battery,2\n",
        ] {
            assert_eq!(read(text).unwrap(), [Some(3.125), None], "{text}");
        }
        let late =
            "node,sensor,value\na,Battery,2\nb,Fan,9000\nb,Fan,9100\nb,BATTERY,3\na,battery,4\n";
        assert_eq!(read(late).unwrap(), [Some(4.0), Some(3.0)]);
        let error = read(&format!("{late},Fan,1\n")).unwrap_err();
        assert_eq!(format!("{error:#}"), "f.csv:7: the row names no node");
        let unnamed = read("node,probe,value\na,Battery,3\na,Fan,9000\n").unwrap_err();
        assert!(format!("{unnamed:#}").starts_with("f.csv:3: a has several values"));
        assert!(read("node;Battery;Fan\na;3,1;9.100\n").is_err());
        let error = read("node,Battery\na,\"3,125\"\n").unwrap_err();
        assert!(format!("{error:#}").starts_with("f.csv:2: Battery \"3,125\" could be read"));
    }

    #[test]
    fn what_stands_far_apart_is_read_as_if_it_stood_together() {
        let rows = 50_000;
        let apart = |first: &str, filler: &str, last: &str| {
            read(&[first, &filler.repeat(rows), last].concat()).map_err(|it| format!("{it:#}"))
        };
        let (first, filler) = ("node,sensor,value\na,Battery,2\nb,Battery,3\n", "c,Fan,9000\r\n");
        assert_eq!(apart(first, filler, "a,BATTERY,4"), Ok([Some(4.0), Some(3.0)]));
        let error = apart(first, "c,\"Fan\n1\",9000\n", ",Fan,1\n").unwrap_err();
        assert_eq!(error, format!("f.csv:{}: the row names no node", 2 * rows + 4));
        let error = apart("node,sensor,value\n,Fan,1\n", "c,,9000\n", "").unwrap_err();
        assert_eq!(error, "f.csv:2: the row names no node");

        let (first, filler) =
            ("time,node,Battery\n02/01/2026 10:00,a,2\n", "01/01/2026 10:00,b,3\n");
        assert_eq!(apart(first, filler, "13/01/2026 10:00,b,4\n"), Ok([None, Some(4.0)]));
        assert!(apart(first, filler, "").unwrap_err().contains("day-first or month-first"));
        let error = apart("node;Battery\na;3.125\n", "c;300000\n", "b;3,1\n").unwrap_err();
        assert!(error.starts_with("f.csv:2: Battery \"3.125\" could be read"), "{error}");
    }

    #[test]
    fn a_later_row_that_ends_early_has_no_reading_and_an_older_one_is_not_looked_at() {
        assert_eq!(read("node,Fan,Battery\na,1,2\nb,1,3\na,1\n").unwrap(), [None, Some(3.0)]);
        let newest_first = "time,node,Battery\n1700000060,a,3\n1700000000,a,\"3,125\"\n";
        assert_eq!(read(newest_first).unwrap(), [Some(3.0), None]);
    }

    #[test]
    fn what_would_lose_or_mix_up_rows_is_refused_at_its_line() {
        for (text, complaint) in [
            ("node,Battery,unit\na,3,\"V\nb,3,V\n", "f.csv:2: a quote opens"),
            ("node,Battery,unit\nc,3,V\na,3,\"V\nb,3,\"V\n", "f.csv:3: a quote opens"),
            ("node,Fan,Battery\na,9000,3\nBattery,Node,Fan\n3,b,9000\n", "f.csv:3: another header"),
            ("node,sensor,value\na,Fan,1\nnode,value,sensor\nb,1,Fan\n", "f.csv:3: another header"),
            ("node,Battery\na,\"3,125\"\n,3\n", "f.csv:2: Battery"),
        ] {
            let error = format!("{:#}", read(text).unwrap_err());
            assert!(error.starts_with(complaint), "{error}");
        }
        let closed = "node,kind,Battery\na,\"a \"\"fat\"\"\nnode\",2\nb,node,\"3\n";
        assert_eq!(read(closed).unwrap(), [Some(2.0), Some(3.0)]);
    }

    #[test]
    fn a_table_pasted_from_a_page_has_the_same_nodes_and_sensors() {
        let mut snapshot = Snapshot::default();
        let text = "```csv\nnode,sensor,value\na,CPU Temp,40\nb,CPU\u{a0}Temp,41\n```\n";
        add(&mut snapshot, text, "f.csv", None).unwrap();
        assert_eq!(snapshot.node_names().collect::<Vec<_>>(), ["a", "b"]);
        assert_eq!(snapshot.value("b", "CPU Temp"), Some(41.0));
    }
}
