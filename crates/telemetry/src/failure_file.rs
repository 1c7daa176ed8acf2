//! Node failures from a `time,node[,kind]` table, or from saved `sacctmgr -P show event` output.

use anyhow::{Context, Result, ensure};
use jiff::tz::TimeZone;
use scull_cluster::hostlist;
use scull_input::{Column, DateOrder, Table};
use scull_nodes::{Event, Failure};

const TIME: Column<'_> = &["time", "timestart", "timestamp", "start", "datetime", "date"];
pub(crate) const NODE: Column<'_> = &["node", "nodename", "host", "hostname"];
/// A few bytes of a host list may stand for a million rows.
const MOST_LISTED_NODES: u64 = 100_000;

/// What a file holds.
#[derive(Debug, PartialEq)]
pub enum Record {
    /// Failures, in order.
    List(Vec<Failure>),
    /// Slurm's events, of which only some are failures.
    Events(Vec<Event>),
}

/// Reads the text of a file of this name.
pub fn parse(text: &str, file: &str, zone: TimeZone, order: Option<DateOrder>) -> Result<Record> {
    let table = Table::find(text, &[TIME, NODE]).with_context(|| {
        format!("{file}: no line names the columns time and node; add that header")
    })?;
    let places = [TIME, NODE, &["timeend"], &["state"], &["kind", "reason"]]
        .map(|it| table.header.place(it));
    let is_slurms =
        table.header.place(&["timestart"]).is_some() && table.header.place(&["state"]).is_some();
    let (clock, mut events) = (table.clock(places[0], zone, order), Vec::new());
    let mut listed = 0u64;
    table.each_row(file, |row| {
        let [start, node, end, state, reason] = places.map(|place| row.get(place));
        // The cluster's own events name no node.
        if is_slurms && node.is_empty() {
            return Ok(());
        }
        ensure!(!node.is_empty(), "the row names no node");
        let time = |text| clock.instant(text).with_context(|| format!("time {text:?}"));
        let (start, end) = (time(start)?.context("the row has no time")?, time(end)?);
        let is_list = node.contains('[');
        listed = listed.saturating_add(if is_list { hostlist::count(node) } else { 0 });
        ensure!(
            listed <= MOST_LISTED_NODES,
            "the host lists up to here name more than the limit of {MOST_LISTED_NODES} nodes in all"
        );
        for node in if is_list { hostlist::expand(node)? } else { vec![node.to_owned()] } {
            let (state, reason) = (state.to_ascii_uppercase(), reason.to_owned());
            events.push(Event { node, start, end, state, reason });
        }
        Ok(())
    })?;
    if is_slurms {
        return Ok(Record::Events(events));
    }
    let failure = |it: Event| Failure { at: it.start, node: it.node, kind: it.reason };
    let mut failures: Vec<_> = events.into_iter().map(failure).collect();
    failures.sort();
    Ok(Record::List(failures))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Record> {
        parse(text, "f.csv", TimeZone::UTC, None)
    }

    #[test]
    fn a_list_reads_the_same_however_it_was_saved() {
        let plain = read("time,node,kind\n2026-01-02T10:00:00,a,GPU\n2026-01-13T08:00:00,b,\n");
        let saved =
            read("Faults\n\nKind;Host;Time\n;b;13/01/2026 08:00\n;;\nGPU;a;02/01/2026 10:00 UTC\n");
        assert_eq!(plain.unwrap(), saved.unwrap());
        let error = read("time,node\n02/01/2026 10:00,a\n").unwrap_err();
        assert!(
            format!("{error:#}")
                .starts_with("f.csv:2: time \"02/01/2026 10:00\": could be day-first")
        );
    }

    #[test]
    fn a_host_list_is_a_failure_of_each_node() {
        let each = read("time,node\n1700000000,n09\n1700000000,n10\n");
        assert_eq!(read("time,node\n1700000000,n[09-10]\n").unwrap(), each.unwrap());
    }

    #[test]
    fn sacctmgrs_output_is_known_for_what_it_is() {
        let text = "Cluster|NodeName|TimeStart|TimeEnd|State|Reason|User\n\
                    c||1798236985|Unknown||Cluster Registered TRES|\n\
                    c|n4|1798236988|Unknown|DOWN*|Not responding|slurm(64030)\n";
        let Record::Events(events) = read(text).unwrap() else { panic!("a list") };
        assert_eq!((events.len(), events[0].end, events[0].state.as_str()), (1, None, "DOWN*"));
    }
}
