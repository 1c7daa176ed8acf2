//! What the accounts remember of nodes that were out of service.

use anyhow::{Context, Result};
use itertools::Itertools;
use scull_cluster::{Job, Timestamp};
use scull_nodes::Event;

use crate::{
    Client, client::time_argument, import::Row, sacct::asked_for_too_much, windows::SHORTEST_S,
};

impl Client {
    /// The nodes' events and the maintenance reservations that reach past `since`.
    pub fn node_events(&self, since: Timestamp) -> Result<Vec<Event>> {
        let start = time_argument("Start", since)?;
        let show = |what: &[&str]| self.show_accounts(&[what, &[&start]].concat());
        let events = show(&["event", "Event=Node", "format=NodeName,Start,End,State,Reason"])?;
        let reservations = show(&["reservation", "format=NodeNames,Start,End,Flags,Name"])?;
        let maintenance = (reservations.lines().filter_map(event))
            .filter(|it| it.state.split(',').any(|flag| flag == "MAINT"))
            .map(|it| Event { state: "MAINT".to_owned(), ..it });
        Ok(events.lines().filter_map(event).chain(maintenance).collect())
    }

    /// The jobs that ended NODE_FAIL in a period.
    pub fn lost_jobs(&self, first: Timestamp, last: Timestamp) -> Result<Vec<Job>> {
        let rows = match self.sacct_between("--state=NF", first, last) {
            Err(error) if asked_for_too_much(&error) && last - first > SHORTEST_S => {
                let middle = first.midpoint(last);
                let halves = [self.lost_jobs(first, middle)?, self.lost_jobs(middle + 1, last)?];
                return Ok(halves.concat());
            }
            rows => rows.context("the NODE_FAIL jobs")?,
        };
        let job = |row| if let Row::Job(job) = row { Some(job) } else { None };
        Ok(rows.into_iter().filter_map(job).collect())
    }
}

/// `None` for the later lines of a reason that has several.
fn event(line: &str) -> Option<Event> {
    let [node, start, end, state, reason] =
        line.splitn(5, '|').map(str::to_owned).collect_array()?;
    Some(Event { node, start: start.parse().ok()?, end: end.parse().ok(), state, reason })
}
