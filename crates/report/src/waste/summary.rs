//! All that is known of where some jobs' hours went.

use std::{borrow::Cow, collections::BTreeMap};

use scull_cluster::{State, Timestamp, Unit};
use scull_engine::hold::HoldTally;
use serde::{Deserialize, Serialize};

use super::{
    losses::Loss,
    row::{Group, Row, rest},
};
use crate::{
    layout::month,
    page::{NodeWatts, Owner, Rates, Scenario},
};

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
    pub(super) fn name<'a>(self, at: Timestamp, owner: Owner<'a>) -> Cow<'a, str> {
        match self {
            By::Account => owner.account.into(),
            By::User => owner.user.into(),
            By::Partition => owner.partition.into(),
            By::Month => month(at).into(),
        }
    }
}

#[derive(Serialize)]
pub(super) struct Missing {
    pub(super) column: &'static str,
    pub(super) hides: &'static str,
}

#[derive(Serialize)]
pub(super) struct Advice {
    pub title: &'static str,
    /// What its config would have saved, in the site's unit. It is `None` where that can't be told.
    pub hours: Option<f64>,
    /// The hours of the jobs that it bears on.
    pub hours_at_stake: f64,
    pub why: String,
    pub config: String,
}

/// Where the hours of some jobs went.
#[derive(Serialize)]
pub struct Waste {
    pub(super) simulated: bool,
    pub(super) unit: Unit,
    pub(super) currency: Option<String>,
    /// When the first and the last job ended.
    pub(super) period: Option<[Timestamp; 2]>,
    #[serde(flatten)]
    pub(super) total: Row,
    pub(super) states: BTreeMap<State, Row>,
    #[serde(skip)]
    pub(super) by: Option<By>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) groups: Option<Vec<Group>>,
    /// The oldest first.
    pub(super) months: Vec<Group>,
    pub(super) worst_jobs: Vec<Loss>,
    /// By their hours that failed or have a finding, the worst first.
    #[serde(skip)]
    pub(super) worst_users: Vec<(String, f64)>,
    /// At `balanced`, over these jobs. It is `None` without the columns that a replay needs.
    pub(super) hold: Option<HoldTally>,
    pub(super) notes: Vec<String>,
    pub(super) missing: Vec<Missing>,
    pub(super) export: Option<String>,
    pub(super) advice: Vec<Advice>,
}

impl Waste {
    pub(super) fn sort_groups(&mut self) {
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
        self.months.drain(..self.months.len().saturating_sub(most / 4));
        let Some(groups) = self.groups.as_mut().filter(|it| it.len() > most) else { return };
        let rest = rest(&groups.split_off(most));
        groups.push(rest);
    }

    pub(super) fn lacks(&self, column: &str) -> bool {
        self.missing.iter().any(|missing| missing.column == column)
    }

    /// The groups alone, as JSON.
    pub fn groups(&self) -> impl Serialize {
        &self.groups
    }
}
