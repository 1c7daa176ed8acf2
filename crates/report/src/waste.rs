//! Where the hours went, added up: in all, by ending, and by account, user, partition or month.

mod advice;
mod spreadsheet;
mod view;

use std::{borrow::Cow, collections::BTreeMap, ops::AddAssign};

use itertools::Itertools;
use scull_cluster::{Map, Resources, State, Timestamp, Unit};
use scull_engine::hold::HoldTally;
use scull_hours::waste::{Analysis, Finding, JobHours, Wasted};
use serde::{Deserialize, Serialize};

use self::advice::Advice;
use crate::{
    layout::month,
    page::{NodeWatts, Owner, Rates, Scenario},
};

const WORST_JOBS: usize = 5;

/// What the hours are grouped by. A job counts in the month in which it ended.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum By {
    Account,
    User,
    Partition,
    Month,
}

impl By {
    fn name<'a>(self, at: Timestamp, owner: Owner<'a>) -> Cow<'a, str> {
        match self {
            By::Account => owner.account.into(),
            By::User => owner.user.into(),
            By::Partition => owner.partition.into(),
            By::Month => month(at).into(),
        }
    }
}

/// Some time of some jobs, in every measure.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub(crate) struct Amount {
    /// In the site's unit.
    pub hours: f64,
    pub cpu_hours: f64,
    pub gpu_hours: f64,
    /// `None` where it can't be given.
    pub money: Option<f64>,
    pub kwh: Option<f64>,
}

impl AddAssign for Amount {
    fn add_assign(&mut self, more: Amount) {
        self.hours += more.hours;
        self.cpu_hours += more.cpu_hours;
        self.gpu_hours += more.gpu_hours;
        self.money = more.money.map(|it| it + self.money.unwrap_or(0.0));
        self.kwh = more.kwh.map(|it| it + self.kwh.unwrap_or(0.0));
    }
}

#[derive(Clone, Default, Serialize)]
struct Row {
    jobs: u64,
    #[serde(flatten)]
    all: Amount,
    certainly_wasted: Amount,
    perhaps_wasted: Amount,
    findings: BTreeMap<Finding, Amount>,
    /// By mode, and then saved, lost and denied.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    stops: BTreeMap<String, BTreeMap<&'static str, Range>>,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Range {
    at_least: Amount,
    /// Infinite, and so null in JSON, where nothing bounds it.
    at_most: Amount,
}

impl Row {
    /// `none` has the measures that can be given.
    fn empty(none: Amount) -> Row {
        Row { all: none, certainly_wasted: none, perhaps_wasted: none, ..Row::default() }
    }

    fn add(&mut self, state: State, parts: &[(Option<Finding>, Amount)]) {
        self.jobs += 1;
        for &(finding, amount) in parts {
            self.all += amount;
            match Wasted::of(state, finding) {
                Wasted::Certainly => self.certainly_wasted += amount,
                Wasted::Perhaps => self.perhaps_wasted += amount,
                Wasted::NoSign => {}
            }
            if let Some(finding) = finding {
                *self.findings.entry(finding).or_default() += amount;
            }
        }
    }

    fn found(&self, finding: Finding) -> f64 {
        self.findings.get(&finding).map_or(0.0, |it| it.hours)
    }

    /// The hours of jobs that failed, or for which there is a finding. A timeout alone is neither, and
    /// a lost node is not its owner's doing.
    fn with_evidence(&self, state: State) -> f64 {
        match state.is_failure() {
            true => self.all.hours,
            false => self.findings.values().map(|it| it.hours).sum(),
        }
    }
}

#[derive(Serialize)]
struct Group {
    name: String,
    #[serde(flatten)]
    row: Row,
}

#[derive(Serialize)]
struct WorstJob {
    id: String,
    user: String,
    state: State,
    finding: Option<Finding>,
    /// Those that failed, or have a finding.
    wasted_hours: f64,
}

#[derive(Serialize)]
struct Missing {
    column: &'static str,
    hides: &'static str,
}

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

/// Where the hours of some jobs went.
#[derive(Serialize)]
pub struct Waste {
    simulated: bool,
    unit: Unit,
    currency: Option<String>,
    /// When the first and the last job ended.
    period: Option<[Timestamp; 2]>,
    #[serde(flatten)]
    total: Row,
    states: BTreeMap<State, Row>,
    #[serde(skip)]
    by: Option<By>,
    #[serde(skip_serializing_if = "Option::is_none")]
    groups: Option<Vec<Group>>,
    worst_jobs: Vec<WorstJob>,
    /// By the same measure as those, the worst first.
    #[serde(skip)]
    worst_users: Vec<(String, f64)>,
    /// At `balanced`, over these jobs.
    hold: HoldTally,
    notes: Vec<String>,
    missing: Vec<Missing>,
    export: Option<String>,
    advice: Vec<Advice>,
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
        let empty = Row::empty(self.amount(&Resources::default(), 0.0, usual, 0));
        let (mut total, mut states, mut groups) = (empty.clone(), BTreeMap::new(), Map::default());
        let (mut period, mut hold, mut unmeasured) =
            (None::<[Timestamp; 2]>, HoldTally::default(), 0.0);
        let (mut users, mut worst_jobs) = (Map::<&str, f64>::default(), Vec::<WorstJob>::new());
        for job in self.analysis.jobs() {
            let owner = Owner { user: job.user, account: job.account, partition: job.partition };
            if !admits(job.end, owner) {
                continue;
            }
            let amount = |seconds| {
                self.amount(&job.resources, job.own_nodes, job.watts_a_node.or(usual), seconds)
            };
            let parts =
                job.parts.iter().filter(|it| it.1 > 0).map(|it| (it.0, amount(it.1))).collect_vec();
            let group =
                by.map(|by| groups.entry(by.name(job.end, owner)).or_insert_with(|| empty.clone()));
            let (state, mut own) =
                (states.entry(job.state).or_insert_with(|| empty.clone()), Row::default());
            [&mut total, state, &mut own]
                .into_iter()
                .chain(group)
                .for_each(|it| it.add(job.state, &parts));

            period = Some(
                period
                    .map_or([job.end; 2], |[first, last]| [first.min(job.end), last.max(job.end)]),
            );
            job.held.into_iter().for_each(|it| hold.add(it, own.all.hours, own.all.cpu_hours));
            unmeasured += if job.watts_a_node.is_none() { own.all.kwh.unwrap_or(0.0) } else { 0.0 };
            let wasted_hours = own.with_evidence(job.state);
            *users.entry(job.user).or_default() += wasted_hours;
            let place = worst_jobs.partition_point(|it| it.wasted_hours >= wasted_hours);
            if wasted_hours > 0.0 && place < WORST_JOBS {
                let finding = own
                    .findings
                    .iter()
                    .max_by(|a, b| a.1.hours.total_cmp(&b.1.hours))
                    .map(|it| *it.0);
                worst_jobs.insert(
                    place,
                    WorstJob {
                        id: job.id.into(),
                        user: job.user.into(),
                        state: job.state,
                        finding,
                        wasted_hours,
                    },
                );
                worst_jobs.truncate(WORST_JOBS);
            }
        }
        let users = users.into_iter().filter(|it| it.1 > 0.0 && !it.0.is_empty());
        let worst_users = users
            .sorted_by(|a, b| b.1.total_cmp(&a.1).then(a.0.cmp(b.0)))
            .map(|it| (it.0.into(), it.1))
            .collect();
        let missing = self
            .analysis
            .missing()
            .into_iter()
            .map(|(column, hides)| Missing { column, hides })
            .collect_vec();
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
            worst_jobs,
            worst_users,
            hold,
            export: (!missing.is_empty()).then(|| self.export.to_owned()),
            missing,
            advice: Vec::new(),
        };
        waste.sort_groups();
        waste.advice = advice::of(&waste, self.in_force);
        waste
    }
}

fn seconds_of(job: &JobHours<'_>) -> f64 {
    job.parts.iter().map(|it| it.1 as f64).sum()
}

impl Waste {
    fn sort_groups(&mut self) {
        let size = |it: &Group| if self.by == Some(By::Month) { 0.0 } else { it.row.all.hours };
        self.groups.iter_mut().for_each(|all| {
            all.sort_by(|a, b| size(b).total_cmp(&size(a)).then(a.name.cmp(&b.name)))
        });
    }

    /// Adds to each group what scull's stops came to.
    pub fn add_stops(
        &mut self,
        scenarios: &[Scenario<'_>],
        rates: &Rates,
        watts: Option<NodeWatts>,
    ) {
        let (Some(by), Some(groups)) = (self.by, self.groups.as_mut()) else { return };
        let mut rows: BTreeMap<_, _> = groups.drain(..).map(|it| (it.name, it.row)).collect();
        let amount = rates.amounts(self.unit, watts);
        for (scenario, stop) in
            scenarios.iter().flat_map(|it| it.stops.iter().map(move |stop| (it, stop)))
        {
            let row = rows.entry(by.name(stop.at, stop.owner).into()).or_default();
            let figures = row.stops.entry(scenario.source_name().into()).or_default();
            for ((name, least), most) in
                ["saved", "lost", "denied"].into_iter().zip(&stop.least).zip(&stop.most)
            {
                let range = figures.entry(name).or_default();
                range.at_least += amount(least);
                range.at_most += amount(most);
            }
        }
        groups.extend(rows.into_iter().map(|(name, row)| Group { name, row }));
        self.sort_groups();
    }

    /// Those with the most hours that failed or have a finding, the worst first.
    pub fn worst_users(&self) -> impl Iterator<Item = &str> {
        self.worst_users.iter().map(|it| it.0.as_str())
    }

    /// Leaves out what only an admin can act on.
    pub fn for_its_owner(self) -> Waste {
        Waste { missing: Vec::new(), export: None, advice: Vec::new(), ..self }
    }

    /// Folds all groups but so many into one, so that an answer fits in a message.
    pub fn shorten(&mut self, most: usize) {
        let Some(groups) = self.groups.as_mut().filter(|it| it.len() > most) else { return };
        let rest = view::rest(&groups.split_off(most));
        groups.push(rest);
    }

    /// The groups alone, as JSON.
    pub fn groups(&self) -> impl Serialize {
        &self.groups
    }
}
