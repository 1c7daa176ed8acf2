//! A table of readings: a row for each (`node,sensor,value`), or a column for each sensor.

mod batch;

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use scull_cluster::Map;
use scull_input::{BLOCK_BYTES, DateOrder, Table, TextReader};
use scull_nodes::sensors::{Reading, Snapshot};

use self::batch::{Batch, Cell, Group, Layout, TIME};
use crate::failure_file::NODE;

/// A reading so much older than the table's newest is from a sensor that has gone silent.
const STALE_AFTER_S: i64 = 86_400;
/// In place of a sensor: those of a wide table share their row's time.
const WHOLE_ROW: usize = usize::MAX;

/// Gives the text back if it is no such table.
pub fn add(
    snapshot: &mut Snapshot,
    mut input: TextReader<'_>,
    file: &str,
    order: Option<DateOrder>,
) -> Result<Option<String>> {
    let mut text = input.lines(BLOCK_BYTES)?;
    // Any row may settle how the dates or the numbers of the others are read.
    let is_plain = |it: Table| {
        it.has_rows() && it.header.place(TIME).is_none() && !it.may_have_decimal_commas()
    };
    if !Table::find(&text, &[NODE]).is_some_and(is_plain) {
        text = input.rest_after(text)?;
    }
    let Some(table) = Table::find(&text, &[NODE]) else {
        let is_meant_as_one = [".csv", ".tsv"].iter().any(|it| file.to_lowercase().ends_with(it));
        ensure!(!is_meant_as_one, "no line names the column node; add a header");
        // Ten thousand such files are held at once.
        text.shrink_to_fit();
        return Ok(Some(text));
    };
    let layout = Layout::of(&table, file, order)?;
    let mut merger = Merger::new(&layout, snapshot);
    table.parse_blocks(&mut input, |block| layout.parse(block), |batch| merger.add(batch))?;
    merger.forget_stale().map(|()| None)
}

/// Puts the batches into a snapshot, in the order of the file.
struct Merger<'a> {
    layout: &'a Layout<'a>,
    snapshot: &'a mut Snapshot,
    /// Each spelling's sensor, which is named as it was first spelled.
    spellings: Map<String, usize>,
    /// For each node, its sensors in order, each with the time of the reading that is kept.
    times: Vec<Vec<(usize, Option<i64>)>>,
    seen: HashSet<(usize, Option<i64>)>,
    /// A wide table's sensors.
    columns: Vec<usize>,
}

impl<'a> Merger<'a> {
    fn new(layout: &'a Layout<'a>, snapshot: &'a mut Snapshot) -> Self {
        let (spellings, times, seen, columns) = Default::default();
        Merger { layout, snapshot, spellings, times, seen, columns }
    }

    fn add(&mut self, mut batch: Batch) -> Result<()> {
        let sensors: Vec<_> =
            batch.sensors.iter().map(|(name, unit)| (self.sensor(name), unit.as_str())).collect();
        let is_wide = self.layout.is_wide();
        if is_wide {
            // With all of its nodes counted, too many cells are refused at the first.
            for group in &batch.groups {
                self.snapshot.add_node(group.node_and_kind(&batch.names).0);
            }
            self.columns = sensors.iter().map(|it| it.0).collect();
        }
        for group in &batch.groups {
            let place = || format!("{}:{}", self.layout.file, group.line);
            let node = self.node(group, &batch.names).with_context(place)?;
            if is_wide && !self.is_latest(node, WHOLE_ROW, group.time) {
                continue;
            }
            for number in group.cells.clone() {
                let Cell { sensor, value, has_unit } = batch.cells[number];
                let (sensor, unit) = sensors[sensor as usize];
                if !is_wide && !self.is_latest(node, sensor, group.time) {
                    continue;
                }
                if value.is_nan()
                    && let Some(error) = batch.errors.remove(&number)
                {
                    return Err(error);
                }
                let (value, unit) = (Some(value), if has_unit { unit } else { "" });
                self.snapshot.set(node, sensor, Reading { value, unit, alarm: false })?;
            }
            for &sensor in self.columns.iter().skip(group.cells.len()) {
                self.snapshot.set(node, sensor, Reading::default())?;
            }
        }
        batch.bad_row.map_or(Ok(()), Err)
    }

    fn node(&mut self, group: &Group, names: &str) -> Result<usize> {
        let (name, kind) = group.node_and_kind(names);
        let node = self.snapshot.add_node(name);
        if !kind.is_empty() {
            self.snapshot.declare(node, kind);
        }
        ensure!(
            !self.layout.has_unnamed_values() || self.seen.insert((node, group.time)),
            "{name} has several values, and no column named sensor tells them apart"
        );
        Ok(node)
    }

    fn sensor(&mut self, name: &str) -> usize {
        if self.layout.is_wide() {
            return self.snapshot.add_sensor(name);
        }
        self.spellings.get(name).copied().unwrap_or_else(|| {
            let plain = name.to_lowercase().replace('\u{a0}', " ");
            let number =
                *self.spellings.entry(plain).or_insert_with(|| self.snapshot.add_sensor(name));
            self.spellings.insert(name.to_owned(), number);
            number
        })
    }

    #[inline(always)]
    fn is_latest(&mut self, node: usize, sensor: usize, time: Option<i64>) -> bool {
        if !self.layout.has_times() {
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
        assert_eq!(add(&mut snapshot, TextReader::new(text.as_bytes())?, "f.csv", None)?, None);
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
    fn what_stands_blocks_apart_is_read_as_if_it_stood_together() {
        let rows = BLOCK_BYTES / 4;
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
        add(&mut snapshot, TextReader::new(text.as_bytes()).unwrap(), "f.csv", None).unwrap();
        assert_eq!(snapshot.node_names().collect::<Vec<_>>(), ["a", "b"]);
        assert_eq!(snapshot.value("b", "CPU Temp"), Some(41.0));
    }
}
