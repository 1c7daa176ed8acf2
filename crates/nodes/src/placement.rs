//! Steers large jobs to the best nodes and small ones to the worst.
//!
//! Slurm starts a job the moment that it fits, before scull can see it. So the weak nodes are
//! taken last, which is safe for any job, until a large job waits: it is then kept off them, and
//! they are taken first, so that small jobs leave it the best.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    time::Duration,
};

use scull_cluster::{Timestamp, count, number, span};
use serde::Deserialize;
use smart_default::SmartDefault;

use crate::{Act, Concerned, DAY_S, Grade, HOUR_S, Health, NodeAction};

/// The `[nodes.placement]` table.
#[derive(Debug, Clone, Copy, SmartDefault, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Placement {
    /// Whether to change weights and steer jobs.
    pub enabled: bool,
    /// A job with at least so many nodes × hours of limit is large.
    #[default(100.0)]
    pub node_hours: f64,
    /// The most of the cluster that counts as weak.
    #[default(0.1)]
    pub weak_share: f64,
    /// A large job is held while its expected time to interrupt is under this.
    #[serde(with = "humantime_serde")]
    pub min_time_to_interrupt: Option<Duration>,
    /// No job is steered or held for longer.
    #[serde(with = "humantime_serde")]
    #[default(Duration::from_secs(24 * 3600))]
    pub longest_delay: Duration,
}

/// A node as the scheduler has it.
#[derive(Debug, Clone, PartialEq, Default)]
#[allow(missing_docs)]
pub struct Slot {
    /// Its CPUs, memory and GPUs in words.
    pub hardware: String,
    pub features: String,
    pub partitions: Vec<String>,
    pub weight: u32,
    /// Neither down nor drained.
    pub is_up: bool,
    /// Quarantined or left out.
    pub is_withheld: bool,
    /// The share of its CPUs that jobs hold.
    pub busy: f64,
}

/// A job in the queue that may be steered.
#[derive(Debug, Clone)]
#[allow(missing_docs)]
pub struct Waiting {
    pub job: Concerned,
    pub submit: Timestamp,
    pub partitions: Vec<String>,
    pub nodes: u32,
    /// `None` for no limit.
    pub time_limit_s: Option<i64>,
    /// The host list that its owner excludes.
    pub own_exclusions: String,
    /// Whether it is held, or waits for a time or another job, and not for nodes.
    pub is_blocked: bool,
}

/// The cluster as placement sees it.
pub struct Scene<'a> {
    /// The best first.
    pub ranking: &'a [Health],
    /// With the weights that the admin gave them.
    pub slots: &'a BTreeMap<String, Slot>,
    /// The moment of decision.
    pub now: Timestamp,
}

impl Placement {
    /// Whether a job of this size gets the best nodes.
    pub fn is_large(&self, nodes: u32, time_limit_s: Option<i64>) -> bool {
        time_limit_s.is_none_or(|limit| f64::from(nodes) * limit as f64 / HOUR_S >= self.node_hours)
    }

    /// The nodes that large jobs are kept off, the worst first.
    pub fn weak<'a>(&self, ranking: &'a [Health]) -> impl Iterator<Item = &'a Health> {
        let most = (self.weak_share * ranking.len() as f64).ceil() as usize;
        ranking.iter().rev().take(most).filter(|health| health.standing >= Grade::Weak)
    }

    /// What the waiting jobs, in order of priority, call for.
    pub fn called_for(&self, scene: &Scene<'_>, waiting: &[Waiting]) -> Vec<Act> {
        let mut pools = HashMap::new();
        let (mut acts, mut shunned) = (Vec::new(), HashSet::new());
        for job in waiting.iter().filter(|job| self.is_large(job.nodes, job.time_limit_s)) {
            let partitions = &job.partitions;
            let pool = pools.entry(partitions).or_insert_with(|| Pool::of(self, scene, partitions));
            let avoided = if self.enabled { pool.can_spare(job) } else { Vec::new() };
            let cause = |what| format!("{what} {} of {}", job.job.id, job.submit);
            let act = |action, what, nodes, reason| Act {
                job: Some(job.job.clone()),
                delaying_since: (!job.is_blocked).then_some(scene.now),
                ..Act::new(scene.now, action, cause(what), nodes, reason)
            };
            if !avoided.is_empty() {
                let nodes: Vec<_> = avoided.iter().map(|health| health.node.clone()).collect();
                let reason = format!(
                    "it is of {} node-hours or more, and {} weak: {}, {}",
                    number(self.node_hours),
                    if nodes.len() == 1 { "that node is" } else { "those nodes are" },
                    avoided[0].node,
                    avoided[0].reasons.join("; "),
                );
                shunned
                    .extend(avoided.iter().filter(|_| !job.is_blocked).map(|health| &health.node));
                let action = NodeAction::Steer { own_exclusions: job.own_exclusions.clone() };
                acts.push(act(action, "steer", nodes, reason));
            }
            if let Some(reason) = self.reason_to_hold(pool, job, &avoided) {
                acts.push(act(NodeAction::Delay, "hold", Vec::new(), reason));
            }
        }
        for health in self.weak(scene.ranking).filter(|_| self.enabled) {
            let Some(slot) = scene.slots.get(&health.node) else { continue };
            let is_first = shunned.contains(&health.node) && health.standing == Grade::Weak;
            // A weight of 0 can't be undercut, and the highest means "unchanged" to scontrol.
            let to = if is_first { slot.weight.checked_sub(1) } else { slot.weight.checked_add(1) };
            let Some(to) = to.filter(|&to| to < u32::MAX - 1) else { continue };
            let why = if is_first { "a large job waits for better nodes; " } else { "" };
            let action = NodeAction::Weigh { from: slot.weight, to };
            let cause = format!("weight {to} of {}", health.node);
            let reason = format!("{why}{}", health.reasons.join("; "));
            acts.push(Act::new(scene.now, action, cause, vec![health.node.clone()], reason));
        }
        acts
    }

    /// A job is held only if waiting can help: nodes with a clean record would meet the minimum.
    fn reason_to_hold(&self, pool: &Pool, job: &Waiting, avoided: &[&Health]) -> Option<String> {
        let least_s = self.min_time_to_interrupt.filter(|_| !job.is_blocked)?.as_secs_f64();
        let to_interrupt_s = |rate: f64| DAY_S as f64 / (f64::from(job.nodes) * rate);
        let expected_s = to_interrupt_s(pool.mean_rate(job, avoided)?);
        (expected_s < least_s && to_interrupt_s(pool.best_rate) >= least_s).then(|| {
            format!(
                "on {} of those that it may get, the expected time to interrupt is {}, under the site's minimum of {}",
                count(job.nodes.into(), "node"),
                span(expected_s),
                span(least_s)
            )
        })
    }
}

/// The nodes that are up in a job's partitions.
#[derive(Default)]
struct Pool<'a> {
    /// For those that are not withheld, their failures a day and whether they are idle.
    usable: HashMap<&'a str, (f64, bool)>,
    /// The count and the summed rate of the busy ones, then of the idle.
    sums: [(usize, f64); 2],
    /// Of the whole cluster.
    best_rate: f64,
    /// For each sort of node that a job could ask for, its sound and its weak ones.
    sorts: Vec<(HashSet<&'a str>, Vec<&'a Health>)>,
}

impl<'a> Pool<'a> {
    fn of(placement: &Placement, scene: &Scene<'a>, partitions: &[String]) -> Pool<'a> {
        let weak: HashSet<_> = placement.weak(scene.ranking).map(|health| &health.node).collect();
        let rates = scene.ranking.iter().map(|health| health.failures_per_day);
        let best_rate = rates.fold(f64::INFINITY, f64::min);
        let mut pool = Pool { best_rate, ..Pool::default() };
        let mut sorts = BTreeMap::<_, (HashSet<_>, Vec<_>)>::new();
        for health in scene.ranking.iter().rev() {
            let Some(slot) = scene.slots.get(&health.node) else { continue };
            let shared: Vec<_> =
                slot.partitions.iter().filter(|it| partitions.contains(it)).collect();
            if !slot.is_up || shared.is_empty() {
                continue;
            }
            if !slot.is_withheld {
                let (rate, is_idle) = (health.failures_per_day, slot.busy == 0.0);
                pool.usable.insert(&health.node, (rate, is_idle));
                let sum = &mut pool.sums[usize::from(is_idle)];
                *sum = (sum.0 + 1, sum.1 + rate);
            }
            let sort = sorts.entry((shared, &slot.hardware, &slot.features)).or_default();
            match weak.contains(&health.node) {
                true => sort.1.push(health),
                false => drop(sort.0.insert(health.node.as_str())),
            }
        }
        pool.sorts = sorts.into_values().filter(|sort| !sort.1.is_empty()).collect();
        pool
    }

    /// The failures a day of a node that the job may get: an idle one, if there are enough.
    fn mean_rate(&self, job: &Waiting, avoided: &[&Health]) -> Option<f64> {
        let own = scull_cluster::hostlist::expand(&job.own_exclusions).unwrap_or_default();
        let barred: BTreeSet<_> = own.iter().chain(avoided.iter().map(|it| &it.node)).collect();
        let mut sums = self.sums;
        for &(rate, is_idle) in barred.iter().filter_map(|node| self.usable.get(node.as_str())) {
            let sum = &mut sums[usize::from(is_idle)];
            *sum = (sum.0 - 1, sum.1 - rate);
        }
        let [busy, idle] = sums;
        let (nodes, rate) =
            if idle.0 >= job.nodes as usize { idle } else { (busy.0 + idle.0, busy.1 + idle.1) };
        (nodes > 0).then(|| rate / nodes as f64)
    }

    /// The weak nodes that a job can do without, whatever hardware or feature it asks for: those
    /// whose sort has enough sound nodes for it.
    fn can_spare(&self, job: &Waiting) -> Vec<&'a Health> {
        let own = scull_cluster::hostlist::expand(&job.own_exclusions).unwrap_or_default();
        let has_enough = |sound: &HashSet<&str>| {
            let excluded = own.iter().filter(|node| sound.contains(node.as_str())).count();
            sound.len() - excluded >= job.nodes as usize
        };
        let weak = self.sorts.iter().filter(|sort| has_enough(&sort.0)).flat_map(|sort| &sort.1);
        weak.copied().filter(|health| !own.contains(&health.node)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Nodes n0 to n9, of which n8 and n9 have GPUs. n7 and n9 are weak.
    fn acts(placement: Placement, jobs: &[(u32, i64)]) -> Vec<String> {
        acts_with(placement, jobs, "", |_, _| {})
    }

    fn acts_with(
        placement: Placement,
        jobs: &[(u32, i64)],
        own_exclusions: &str,
        change: fn(u32, &mut Slot),
    ) -> Vec<String> {
        let health = |n: u32| Health {
            node: format!("n{n}"),
            standing: if n == 7 || n == 9 { Grade::Weak } else { Grade::Sound },
            failures_per_day: if n == 7 || n == 9 { 1.0 } else { 0.01 },
            sigma: None,
            reasons: Vec::new(),
            outliers: Vec::new(),
            outlier_at: None,
        };
        let ranking = [0, 1, 2, 3, 4, 5, 6, 8, 7, 9].map(health);
        let slot = |n: u32| {
            let (hardware, partitions) = ((n >= 8).to_string(), vec!["main".to_owned()]);
            let mut slot = Slot { hardware, partitions, weight: 5, is_up: true, ..Slot::default() };
            change(n, &mut slot);
            (format!("n{n}"), slot)
        };
        let job = |&(nodes, hours): &(u32, i64)| Waiting {
            job: Concerned {
                id: nodes.to_string().into(),
                user: String::new(),
                name: String::new(),
            },
            submit: 0,
            partitions: vec!["main".to_owned()],
            nodes,
            time_limit_s: Some(hours * 3600),
            own_exclusions: own_exclusions.to_owned(),
            is_blocked: false,
        };
        let scene = Scene { ranking: &ranking, slots: &(0..10).map(slot).collect(), now: 0 };
        let acts = placement.called_for(&scene, &jobs.iter().map(job).collect::<Vec<_>>());
        acts.iter().map(Act::words).collect()
    }

    #[test]
    fn weak_nodes_go_last_until_a_large_job_waits_that_can_do_without_them() {
        let placement = Placement { enabled: true, weak_share: 0.2, ..Placement::default() };
        let last = |node| format!("have {node} taken last, with weight 6 for 5");
        assert_eq!(acts(placement, &[(2, 49), (8, 50)]), [last("n9"), last("n7")]);
        assert_eq!(
            acts(placement, &[(2, 50)]),
            ["keep job 2 off n7", &last("n9"), "have n7 taken first, with weight 4 for 5"]
        );
    }

    #[test]
    fn a_job_is_held_only_while_waiting_can_bring_its_time_to_interrupt_up_to_the_minimum() {
        // The mean node fails 0.208 times a day, and the best 0.01 times.
        let min_time_to_interrupt = Some(Duration::from_secs(86_400 * 4));
        let placement = Placement { min_time_to_interrupt, ..Placement::default() };
        assert_eq!(acts(placement, &[(1, 200), (2, 200), (30, 200)]), ["hold job 2"]);

        // It is not held for nodes that it could not get, or would not get now.
        let held = |own, change| acts_with(placement, &[(2, 200)], own, change).len();
        assert_eq!(held("n[7,9]", |_, _| {}), 0);
        assert_eq!(held("", |n, slot| slot.is_withheld = n >= 7), 0);
        assert_eq!(held("", |n, slot| slot.busy = f64::from(n >= 2)), 0);
        assert_eq!(held("", |n, slot| slot.busy = f64::from(n >= 1)), 1);
    }
}
