//! What a page can count in: hours of each resource, and what those come to in energy and money.

use anyhow::{Result, ensure};
use itertools::Itertools;
use scull_cluster::{Meter, Resources, Unit, count, number};
use serde::{Deserialize, Serialize};

use crate::amount::Amount;

pub(crate) const BASES: usize = 4;

/// What is added up. Every measure is a weighted sum of these.
#[derive(Clone, Copy)]
pub(super) enum Base {
    Of(Unit),
    Node,
}

impl Base {
    /// In the order of [`Unit`].
    pub const ALL: [Base; BASES] =
        [Base::Of(Unit::Cpu), Base::Of(Unit::Gpu), Base::Of(Unit::Billing), Base::Node];
}

impl Meter for Base {
    fn rate(self, held: &Resources) -> f64 {
        match self {
            Base::Of(unit) => unit.rate(held),
            Base::Node => held.nodes.into(),
        }
    }
}

/// The `[rates]` table.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Rates {
    currency: Option<String>,
    per_cpu_hour: f64,
    per_gpu_hour: f64,
    per_node_hour: f64,
    per_kwh: f64,
    co2_kg_per_kwh: f64,
    /// What a busy node draws.
    pub node_watts: Option<f64>,
    /// The CPUs of a mean node, where jobs share nodes. What is by the node then goes by a job's CPUs.
    #[serde(skip)]
    pub shared_node_cpus: Option<f64>,
}

/// What a node draws, and how that is known.
#[derive(Clone, Copy)]
pub enum NodeWatts {
    /// The config says so.
    Stated(f64),
    /// The mean over so many failed jobs, by Slurm's ConsumedEnergy.
    Accounted(f64, u64),
    /// The mean over so many stopped steps, by their readings.
    Read(f64, u64),
}

/// One entry of the page's "Count in".
#[derive(Serialize)]
pub(super) struct Measure {
    pub name: String,
    /// `None` where it can't be given.
    pub weights: Option<[f64; BASES]>,
    /// How it is estimated or priced, or why it can't be given.
    pub method: String,
    pub estimated: bool,
}

impl Measure {
    pub fn of(&self, hours: &[f64; BASES]) -> f64 {
        let weighted = self.weights.iter().flatten().zip(hours);
        weighted.filter(|(weight, _)| **weight > 0.0).fold(0.0, |sum, (it, hours)| sum + it * hours)
    }
}

impl Meter for &Measure {
    fn rate(self, held: &Resources) -> f64 {
        self.of(&Base::ALL.map(|base| base.rate(held)))
    }
}

impl NodeWatts {
    fn kilowatts_and_method(self) -> (f64, String) {
        let (NodeWatts::Stated(watts) | NodeWatts::Accounted(watts, _) | NodeWatts::Read(watts, _)) =
            self;
        let source = match self {
            NodeWatts::Stated(_) => "as the site states".to_owned(),
            NodeWatts::Accounted(_, n) => format!("Slurm's mean over {}", count(n, "failed job")),
            NodeWatts::Read(_, n) => {
                format!("the mean of the readings of {}", count(n, "stopped step"))
            }
        };
        (watts / 1000.0, format!("Energy is node-hours × {} W, {source}.", number(watts)))
    }
}

impl Rates {
    /// Fails on a rate that makes no sense.
    pub fn validate(&self) -> Result<()> {
        let prices = self.prices().map(|(price, _)| price);
        ensure!(
            prices.iter().chain([&self.co2_kg_per_kwh]).all(|it| (0.0..=1e9).contains(it)),
            "each of [rates] must be from 0 to 1,000,000,000"
        );
        ensure!(
            self.node_watts.is_none_or(|watts| (1.0..=1e6).contains(&watts)),
            "rates.node_watts must be from 1 to 1,000,000"
        );
        ensure!(
            self.currency.is_some() == prices.iter().any(|&price| price > 0.0),
            "rates.currency and a price, such as rates.per_cpu_hour, need each other"
        );
        Ok(())
    }

    /// Whether a rate is by the kWh.
    pub fn needs_energy(&self) -> bool {
        self.per_kwh > 0.0 || self.co2_kg_per_kwh > 0.0
    }

    pub(crate) fn currency(&self) -> Option<&str> {
        self.currency.as_deref()
    }

    /// Of so many CPU-hours, GPU-hours, node-hours and kWh.
    pub(crate) fn price(&self, [cpu, gpu, node]: [f64; 3], kwh: Option<f64>) -> Option<f64> {
        let kwh = if self.per_kwh > 0.0 { kwh? } else { 0.0 };
        self.currency().map(|_| {
            self.prices().iter().zip([cpu, gpu, node, kwh]).map(|(it, amount)| it.0 * amount).sum()
        })
    }

    /// Gives hours in every base in the measures that stand side by side.
    pub(crate) fn amounts(
        &self,
        own: Unit,
        watts: Option<NodeWatts>,
    ) -> impl Fn(&[f64; BASES]) -> Amount {
        let measures = self.measures(own, watts);
        move |hours| {
            let of = |name: &str| {
                measures
                    .iter()
                    .find(|it| it.name == name && it.weights.is_some())
                    .map(|it| it.of(hours))
            };
            let [own, cpu_hours, gpu_hours] =
                [own, Unit::Cpu, Unit::Gpu].map(|it| hours[it as usize]);
            Amount {
                hours: own,
                cpu_hours,
                gpu_hours,
                money: self.currency().and_then(of),
                kwh: of("kWh"),
            }
        }
    }

    /// The weights of so much for each CPU-hour, GPU-hour and node-hour.
    fn weights(&self, [cpu, gpu, node]: [f64; 3]) -> [f64; BASES] {
        self.shared_node_cpus
            .map_or([cpu, gpu, 0.0, node], |cpus| [cpu + node / cpus, gpu, 0.0, 0.0])
    }

    /// Each with what it is the price of.
    fn prices(&self) -> [(f64, &'static str); 4] {
        [
            (self.per_cpu_hour, "CPU-hour"),
            (self.per_gpu_hour, "GPU-hour"),
            (self.per_node_hour, "node-hour"),
            (self.per_kwh, "kWh"),
        ]
    }

    fn prices_in_words(&self) -> String {
        let set = self.prices().into_iter().filter(|it| it.0 > 0.0);
        let each = set.map(|(price, unit)| format!("{price} a {unit}")).join(" and ");
        format!("The site's prices are {each}.")
    }

    /// The site's own unit first.
    pub(super) fn measures(&self, own: Unit, watts: Option<NodeWatts>) -> Vec<Measure> {
        let hours = |name: &str, base: usize| Measure {
            name: name.to_owned(),
            weights: Some(std::array::from_fn(|place| f64::from(place == base))),
            method: String::new(),
            estimated: false,
        };
        let others = [Unit::Cpu, Unit::Gpu].into_iter().filter(|&unit| unit != own);
        let mut all: Vec<_> =
            [own].into_iter().chain(others).map(|it| hours(it.label(), it as usize)).collect();
        all.push(hours("node-hours", BASES - 1));

        let (kilowatts, method) = watts.map(NodeWatts::kilowatts_and_method).unzip();
        let shared = self
            .shared_node_cpus
            .map(|it| format!(" Jobs share nodes, so {} CPUs count as one.", number(it)));
        let method = method.map(|it| it + &shared.unwrap_or_default());
        let method = method.unwrap_or("no energy is on record; set rates.node_watts".to_owned());
        let of_energy = |name: &str, per_kwh: f64| Measure {
            name: name.to_owned(),
            weights: kilowatts.map(|kilowatts| self.weights([0.0, 0.0, kilowatts * per_kwh])),
            method: method.clone(),
            estimated: true,
        };
        all.push(of_energy("kWh", 1.0));
        if let Some(currency) = &self.currency {
            let prices_energy = self.per_kwh > 0.0;
            let energy = if prices_energy { kilowatts } else { Some(0.0) };
            let per_node_hour = energy.map(|it| self.per_node_hour + it * self.per_kwh);
            all.push(Measure {
                name: currency.clone(),
                weights: per_node_hour
                    .map(|it| self.weights([self.per_cpu_hour, self.per_gpu_hour, it])),
                method: match (prices_energy, kilowatts) {
                    (false, _) => self.prices_in_words(),
                    (true, Some(_)) => format!("{} {method}", self.prices_in_words()),
                    (true, None) => method.clone(),
                },
                estimated: prices_energy
                    || self.per_node_hour > 0.0 && self.shared_node_cpus.is_some(),
            });
        }
        all.extend((self.co2_kg_per_kwh > 0.0).then(|| of_energy("kg CO₂", self.co2_kg_per_kwh)));
        all
    }
}
