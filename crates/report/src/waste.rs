//! Where the hours went, added up: in all, by ending, and by account, user, partition or month.

mod advice;
mod losses;
mod row;
mod spreadsheet;
mod summary;
mod view;

use std::collections::BTreeMap;

use itertools::Itertools;
use scull_cluster::{Map, Resources, Text, Timestamp, Unit};
use scull_engine::hold::HoldTally;
use scull_hours::waste::{Analysis, JobHours};

pub use self::summary::{By, Waste};
use self::{
    advice::Savable,
    losses::Losses,
    row::{Group, Row, Unused},
    summary::Missing,
};
use crate::{
    amount::Amount,
    layout::month,
    page::{Owner, Rates},
};

/// Every time zone begins its months on a whole quarter of an hour.
const QUARTER_HOUR_S: i64 = 900;

/// What a [`Waste`] is made of.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub struct History<'a> {
    pub analysis: &'a Analysis,
    pub rates: &'a Rates,
    pub unit: Unit,
    pub simulated: bool,
    /// The sacct command that has every column.
    pub export: &'a str,
    /// The config's tables, such as `[hold]`, that are set to act and so need no advice.
    pub in_force: &'a [&'a str],
}

impl History<'_> {
    /// The CPUs of a mean node, if any job shared its node.
    pub fn shared_node_cpus(&self) -> Option<f64> {
        let (mut cpus, mut nodes, mut is_shared) = (0.0, 0.0, false);
        for job in self.analysis.jobs() {
            let seconds = seconds_of(&job);
            (cpus, nodes) =
                (cpus + seconds * f64::from(job.resources.cpus), nodes + seconds * job.own_nodes);
            is_shared |= seconds > 0.0 && job.own_nodes < job.resources.nodes.into();
        }
        (is_shared && nodes > 0.0).then(|| cpus / nodes)
    }

    /// What a node is taken to draw where a job has no energy of its own.
    fn usual_watts(&self) -> Option<f64> {
        self.rates.node_watts.or_else(|| {
            let measured = self
                .analysis
                .jobs()
                .filter_map(|it| Some((it.watts_a_node?, it.own_nodes * seconds_of(&it))));
            let (joules, node_s) =
                measured.fold((0.0, 0.0), |sum, it| (sum.0 + it.0 * it.1, sum.1 + it.1));
            (node_s > 0.0).then(|| joules / node_s)
        })
    }

    fn amount(&self, held: &Resources, own_nodes: f64, watts: Option<f64>, seconds: i64) -> Amount {
        let [hours, cpu_hours, gpu_hours] =
            [self.unit, Unit::Cpu, Unit::Gpu].map(|it| held.hours(it, seconds));
        let node_hours = own_nodes * seconds as f64 / 3600.0;
        let kwh = watts.map(|it| node_hours * it / 1000.0);
        Amount {
            hours,
            cpu_hours,
            gpu_hours,
            money: self.rates.price([cpu_hours, gpu_hours, node_hours], kwh),
            kwh,
        }
    }

    /// Of the jobs that `admits` takes, by when they ended and whose they are.
    pub fn waste(&self, admits: impl Fn(Timestamp, Owner<'_>) -> bool, by: Option<By>) -> Waste {
        let usual = self.usual_watts();
        let missing = self
            .analysis
            .missing()
            .into_iter()
            .map(|(column, hides)| Missing { column, hides })
            .collect_vec();
        let lacks =
            |columns: &[&str]| missing.iter().any(|missing| columns.contains(&missing.column));
        let mut none = self.amount(&Resources::default(), 0.0, usual, 0);
        // JSON has null for it, and every sum with it is unknown too.
        none.gpu_hours = if lacks(&["AllocTRES"]) { f64::NAN } else { 0.0 };
        let empty = Row::empty(none);
        let (mut total, mut states, mut groups) = (empty.clone(), BTreeMap::new(), Map::default());
        let (mut months, mut month_names) =
            (BTreeMap::<Text, Row>::new(), Map::<_, Text>::default());
        let (mut losses, mut savable) = (Losses::default(), Savable::default());
        let (mut period, mut hold, mut unmeasured) =
            (None::<[Timestamp; 2]>, HoldTally::default(), 0.0);
        let mut users = Map::<&str, f64>::default();
        for job in self.analysis.jobs() {
            let owner = Owner { user: job.user, account: job.account, partition: job.partition };
            if !admits(job.end, owner) {
                continue;
            }
            let amount = |seconds| {
                let known =
                    self.amount(&job.resources, job.own_nodes, job.watts_a_node.or(usual), seconds);
                Amount { gpu_hours: known.gpu_hours + none.gpu_hours, ..known }
            };
            let unused = Unused::of(job.unused, amount(seconds_of(&job) as i64));
            let name = month_names
                .entry(job.end / QUARTER_HOUR_S)
                .or_insert_with(|| month(job.end).into());
            let its_month = months.entry(name.clone()).or_insert_with(|| empty.clone());
            let parts =
                job.parts.iter().filter(|it| it.1 > 0).map(|it| (it.0, amount(it.1))).collect_vec();
            let group =
                by.map(|by| groups.entry(by.name(job.end, owner)).or_insert_with(|| empty.clone()));
            let (state, mut own) =
                (states.entry(job.state).or_insert_with(|| empty.clone()), Row::default());
            [&mut total, state, its_month, &mut own]
                .into_iter()
                .chain(group)
                .for_each(|it| it.add(job.state, &parts, unused));

            period = Some(
                period
                    .map_or([job.end; 2], |[first, last]| [first.min(job.end), last.max(job.end)]),
            );
            job.held.into_iter().for_each(|it| hold.add(it, own.all.hours, own.all.cpu_hours));
            unmeasured += if job.watts_a_node.is_none() { own.all.kwh.unwrap_or(0.0) } else { 0.0 };
            *users.entry(job.user).or_default() += own.with_evidence(job.state);
            losses.add(&job, &own, unused, self.unit);
            savable.add(&job, self.unit);
        }
        let users = users.into_iter().filter(|it| it.1 > 0.0 && !it.0.is_empty());
        let worst_users = users
            .sorted_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(b.0)))
            .map(|it| (it.0.into(), it.1))
            .collect();
        let mut waste = Waste {
            simulated: self.simulated,
            unit: self.unit,
            currency: self.rates.currency().map(String::from),
            period,
            notes: view::notes(&total, unmeasured, (usual, self.rates)),
            total,
            states,
            by,
            groups: by.map(|_| {
                groups.into_iter().map(|(name, row)| Group { name: name.into(), row }).collect()
            }),
            months: months
                .into_iter()
                .map(|(name, row)| Group { name: name.to_string(), row })
                .collect(),
            worst_jobs: losses.largest(),
            worst_users,
            hold: (!lacks(&["User", "Submit"])).then_some(hold),
            export: (!missing.is_empty()).then(|| self.export.to_owned()),
            missing,
            advice: Vec::new(),
        };
        waste.sort_groups();
        waste.advice = advice::of(&waste, savable, self.in_force);
        waste
    }
}

fn seconds_of(job: &JobHours<'_>) -> f64 {
    job.parts.iter().map(|it| it.1 as f64).sum()
}
