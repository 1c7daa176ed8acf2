//! How many of the hours that ran under the agent's eyes it could judge.

use anyhow::Result;
use rusqlite::params;
use scull_cluster::{Timestamp, Unit};

use crate::Store;

const DAY_S: i64 = 86_400;

/// What a running job can be judged by.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Basis {
    /// The readings of nodes that it has to itself.
    Nodes,
    /// The series that are labelled with it.
    Job,
    /// Nothing.
    None,
}

impl Basis {
    /// Every basis, in order.
    pub const ALL: [Basis; 3] = [Basis::Nodes, Basis::Job, Basis::None];

    fn name(self) -> &'static str {
        ["nodes", "job", "none"][self as usize]
    }
}

impl Store {
    /// Adds CPU-hours, GPU-hours and billing-hours to a user's tally for the day.
    pub fn add_coverage(
        &self,
        time: Timestamp,
        user: &str,
        basis: Basis,
        [cpu, gpu, billing]: [f64; 3],
    ) -> Result<()> {
        self.write(
            "INSERT INTO coverage VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
                cpu_hours = cpu_hours + excluded.cpu_hours,
                gpu_hours = gpu_hours + excluded.gpu_hours,
                billing_hours = billing_hours + excluded.billing_hours",
            params![time.div_euclid(DAY_S), user, basis.name(), cpu, gpu, billing],
        )
    }

    /// The hours on each of [`Basis::ALL`], from the start of the UTC day of `since`.
    pub fn coverage(&self, since: Timestamp, user: Option<&str>, unit: Unit) -> Result<[f64; 3]> {
        let mut select = self.connection.prepare(
            "SELECT total(cpu_hours), total(gpu_hours), total(billing_hours) FROM coverage
            WHERE day >= ?1 AND user = coalesce(?2, user) AND basis = ?3",
        )?;
        let column = match unit {
            Unit::Cpu => 0,
            Unit::Gpu => 1,
            Unit::Billing => 2,
        };
        let [nodes, job, none] = Basis::ALL.map(|basis| {
            let keys = params![since.div_euclid(DAY_S), user, basis.name()];
            select.query_row(keys, |row| row.get(column))
        });
        Ok([nodes?, job?, none?])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hours_add_up_by_day_owner_and_unit() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path()).unwrap();
        for (day, user, basis) in [
            (0, "alice", Basis::Nodes),
            (1, "alice", Basis::Job),
            (1, "alice", Basis::Job),
            (1, "bob", Basis::None),
        ] {
            store.add_coverage(day * DAY_S + 5, user, basis, [4.0, 1.0, 4.0]).unwrap();
        }
        let hours = |since, user, unit| store.coverage(since, user, unit).unwrap().map(f64::round);
        assert_eq!(hours(Timestamp::MIN, None, Unit::Cpu), [4.0, 8.0, 4.0]);
        assert_eq!(hours(DAY_S + 900, Some("alice"), Unit::Gpu), [0.0, 2.0, 0.0]);
    }
}
