//! The record of every act. Each list is oldest first.

use anyhow::Result;
use rusqlite::{Params, params};
use scull_checkpoint::Intervention;
use scull_cluster::{ActiveJob, HOUR_S, JobId, RawJobId, Record, Timestamp};
use scull_engine::{Decision, Entry, REPEAT_WINDOW_S, SUBMIT_DELAY_S, Saves};
use scull_nodes::Act;

use crate::{Store, sql::json_column};

const STANDING: &str = "kind = :kind AND (ended IS NULL OR ended >= ?)";

/// The number of a recorded act.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ActId(pub i64);

impl Store {
    /// Records a new act.
    pub fn record<T: Record>(&self, act: &T) -> Result<ActId> {
        let mut insert =
            self.connection.prepare_cached("INSERT INTO acts (kind, record) VALUES (?, ?)")?;
        Ok(ActId(insert.insert([T::KIND, &serde_json::to_string(act)?])?))
    }

    /// Records how it went on. An ending that someone has written meanwhile stands, as after `scull release`.
    pub fn amend(&self, id: ActId, act: &impl Record) -> Result<()> {
        self.write(
            "UPDATE acts SET record = iif(ended IS NULL, ?1, json_set(?1, '$.ended', record -> 'ended'))
             WHERE id = ?2",
            params![serde_json::to_string(act)?, id.0],
        )
    }

    /// Records an act of any kind, or how the one with this number went on.
    pub fn put_entry(&self, id: Option<ActId>, entry: &Entry) -> Result<ActId> {
        fn put(store: &Store, id: Option<ActId>, act: &impl Record) -> Result<ActId> {
            id.map_or_else(|| store.record(act), |id| store.amend(id, act).map(|()| id))
        }
        match entry {
            Entry::Decision(act) => put(self, id, act),
            Entry::Dependents(act) => put(self, id, act),
            Entry::Hold(act) => put(self, id, act),
            Entry::Intervention(act) => put(self, id, act),
            Entry::Node(act) => put(self, id, act),
            Entry::Remark(act) => put(self, id, act),
        }
    }

    /// What is on record of a job's checkpoints and requeues, as far back as bears on the next.
    pub fn saves_of(&self, job: &ActiveJob, now: Timestamp) -> Result<Saves> {
        let since = job.start.min(now) - REPEAT_WINDOW_S;
        Ok(Saves {
            acts: self.acts_under(&job.id, since)?,
            written: self.acts_under(&job.id, since)?,
        })
    }

    /// Those made at or after a time.
    pub fn acts_since<T: Record>(&self, time: Timestamp) -> Result<Vec<T>> {
        self.acts("kind = :kind AND at >= ?", [time])
    }

    /// The same one at a time, and if asked in order of their outcomes' times.
    pub fn each_act_since<T: Record>(
        &self,
        time: Timestamp,
        by_outcome: bool,
        mut visit: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let order = if by_outcome { "record ->> 'outcome_at', id" } else { "+id" };
        self.try_each_act("kind = :kind AND at >= ?", order, [time], |_, act| visit(act))
    }

    /// Those since a time about any run of a whole job, or of the tasks under its id.
    pub fn acts_under<T: Record>(&self, id: &str, time: Timestamp) -> Result<Vec<T>> {
        let filter =
            "+kind = :kind AND (job = ?1 OR job BETWEEN ?1 || '_0' AND ?1 || '_:') AND +at >= ?2";
        self.acts(filter, params![JobId::from(id).whole(), time])
    }

    /// The latest job with this raw id that a decision was about.
    pub fn job_with_raw_id(&self, raw_id: RawJobId) -> Result<Option<JobId>> {
        let latest = self.acts::<Decision>("raw_id = ?", [raw_id.0])?.pop();
        Ok(latest.and_then(|decision| Some(decision.job?.id)))
    }

    /// Visits the acts that may still bear on a new one. Of decisions, those are the recent stops and
    /// all about jobs that have not ended.
    pub fn each_to_recall(
        &self,
        now: Timestamp,
        mut visit: impl FnMut(ActId, Entry),
    ) -> Result<()> {
        let (since, hour) = ("kind = :kind AND at >= ?", [now - HOUR_S]);
        self.each_act(since, hour, |id, act| visit(id, Entry::Hold(act)))?;
        self.each_act(since, hour, |id, act| visit(id, Entry::Intervention(act)))?;
        self.each_act(since, [now - REPEAT_WINDOW_S], |id, act| visit(id, Entry::Remark(act)))?;
        self.each_act("kind = :kind AND ended IS NULL", [], |id, act| {
            visit(id, Entry::Dependents(act))
        })?;
        let filter = "kind = :kind AND (outcome IN ('grace', 'acting') OR verdict = 'stop' AND at >= ?1
            OR job IS NOT NULL AND at >= ?2 AND NOT EXISTS (
                SELECT 1 FROM jobs WHERE jobs.id IN (acts.job, acts.job || '+0') AND jobs.end >= acts.at))";
        self.each_act(filter, [now - REPEAT_WINDOW_S, now - 3 * REPEAT_WINDOW_S], |id, act| {
            visit(id, Entry::Decision(act))
        })
    }

    /// Whether a job's owner was warned as they submitted it.
    pub fn was_warned_at_submit(&self, job: &ActiveJob) -> Result<bool> {
        let filter = "user = ? AND at BETWEEN ? AND ? AND +job IS NULL AND verdict = 'warn'
                      AND +outcome IN ('done', 'shadow') AND record ->> 'name' = ?";
        let values = params![job.user, job.submit - SUBMIT_DELAY_S, job.submit + 1, job.name];
        Ok(!self.acts::<Decision>(filter, values)?.is_empty())
    }

    /// The jobs that were spared at or after a time.
    pub fn spared_since(&self, time: Timestamp) -> Result<Vec<Decision>> {
        self.acts("outcome = 'spared' AND at >= ?", [time])
    }

    /// The acts on nodes whose cause has not passed.
    pub fn open_acts(&self) -> Result<Vec<(ActId, Act)>> {
        self.numbered_acts("kind = :kind AND ended IS NULL", [])
    }

    /// Those that are open, or ended at or after a time.
    pub fn acts_standing_since(&self, time: Timestamp) -> Result<Vec<Act>> {
        self.acts(STANDING, [time])
    }

    /// The same one at a time.
    pub fn each_standing_since(
        &self,
        time: Timestamp,
        mut visit: impl FnMut(Act) -> Result<()>,
    ) -> Result<()> {
        self.try_each_act(STANDING, "+id", [time], |_, act| visit(act))
    }

    /// Those that name a node, or once did.
    pub fn acts_on_node(&self, node: &str) -> Result<Vec<Act>> {
        let filter = "kind = :kind AND ? IN (SELECT value FROM json_each(record, '$.nodes')
                      UNION ALL SELECT value FROM json_each(record, '$.former_nodes'))";
        self.acts(filter, [node])
    }

    /// The drains that stand, or began at or after a time.
    pub fn drains_standing_since(&self, time: Timestamp) -> Result<Vec<Intervention>> {
        self.acts("kind = :kind AND +job IS NULL AND (at >= ? OR ended IS NULL AND outcome != 'held_back')", [time])
    }

    /// The drains that stand, or in shadow mode would.
    pub fn open_drains(&self) -> Result<Vec<(ActId, Intervention)>> {
        self.numbered_acts(
            "kind = :kind AND +job IS NULL AND outcome != 'held_back' AND ended IS NULL",
            [],
        )
    }

    fn acts<T: Record>(&self, filter: &str, values: impl Params) -> Result<Vec<T>> {
        Ok(self.numbered_acts(filter, values)?.into_iter().map(|(_, act)| act).collect())
    }

    pub(crate) fn numbered_acts<T: Record>(
        &self,
        filter: &str,
        values: impl Params,
    ) -> Result<Vec<(ActId, T)>> {
        let mut all = Vec::new();
        self.each_act(filter, values, |id, act| all.push((id, act))).map(|()| all)
    }

    fn each_act<T: Record>(
        &self,
        filter: &str,
        values: impl Params,
        mut visit: impl FnMut(ActId, T),
    ) -> Result<()> {
        self.try_each_act(filter, "+id", values, |id, act| {
            visit(id, act);
            Ok(())
        })
    }

    /// `:kind` in the filter stands for the kind of `T`.
    fn try_each_act<T: Record>(
        &self,
        filter: &str,
        order: &str,
        values: impl Params,
        mut visit: impl FnMut(ActId, T) -> Result<()>,
    ) -> Result<()> {
        let filter = filter.replace(":kind", &format!("'{}'", T::KIND));
        let query = format!("SELECT id, record FROM acts WHERE {filter} ORDER BY {order}");
        let mut select = self.connection.prepare_cached(&query)?;
        for row in select.query_map(values, |row| Ok((ActId(row.get(0)?), json_column(row, 1)?)))? {
            let (id, act) = row?;
            visit(id, act)?;
        }
        Ok(())
    }
}
