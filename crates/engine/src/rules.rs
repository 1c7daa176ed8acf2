//! The site's rules: which jobs are left alone, at what level the others run, and what a stop is.

use std::sync::LazyLock;

use regex::Regex;
use scull_cluster::{ActiveJob, Level};
use serde::{Deserialize, Serialize};

use crate::Levels;

/// What scull does with work that crosses its threshold.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    /// Warn, and no more.
    Notify,
    /// End the step and leave its job running. A job with no step is cancelled.
    CancelStep,
    /// End the job.
    #[default]
    CancelJob,
    /// Put the job back in the queue.
    Requeue,
    /// Put it back, and hold it there.
    Hold,
}

impl Action {
    /// Whether the job goes back to the queue.
    pub fn requeues(self) -> bool {
        matches!(self, Action::Requeue | Action::Hold)
    }

    /// What becomes of the work, to follow "will be".
    pub fn done(self) -> &'static str {
        match self {
            Action::Notify => "warned",
            Action::CancelStep | Action::CancelJob => "cancelled",
            Action::Requeue => "requeued",
            Action::Hold => "requeued and held",
        }
    }
}

/// A regular expression in the config.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(Regex);

impl TryFrom<String> for Pattern {
    type Error = regex::Error;

    fn try_from(text: String) -> Result<Pattern, regex::Error> {
        Regex::new(&text).map(Pattern)
    }
}

/// One `[[rule]]`. It applies to a job that meets all of its conditions.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[allow(missing_docs)]
pub struct Rule {
    pub name: Option<String>,
    pub partitions: Vec<String>,
    pub accounts: Vec<String>,
    pub qos: Vec<String>,
    pub users: Vec<String>,
    pub reservations: Vec<String>,
    job_name: Option<Pattern>,
    min_nodes: Option<u32>,
    max_nodes: Option<u32>,
    min_cpus: Option<u32>,
    max_cpus: Option<u32>,
    interactive: Option<bool>,

    pub exempt: Option<bool>,
    pub default: Option<Level>,
    pub lowest: Option<Level>,
    pub highest: Option<Level>,
    pub action: Option<Action>,
}

/// What rules ask of a job. `None` is what isn't known yet, as at submit.
#[derive(Debug, Clone, Copy, Default)]
#[allow(missing_docs)]
pub struct Facts<'a> {
    pub user: &'a str,
    pub name: &'a str,
    pub comment: &'a str,
    pub partition: Option<&'a str>,
    pub account: Option<&'a str>,
    pub qos: Option<&'a str>,
    pub reservation: Option<&'a str>,
    pub nodes: Option<u32>,
    pub cpus: Option<u32>,
    pub interactive: Option<bool>,
    pub can_requeue: Option<bool>,
}

impl<'a> Facts<'a> {
    /// Those of a job that Slurm lists.
    pub fn of(job: &'a ActiveJob) -> Facts<'a> {
        Facts {
            user: &job.user,
            name: &job.name,
            comment: &job.comment,
            partition: Some(&job.partition),
            account: Some(&job.account),
            qos: Some(&job.qos),
            reservation: Some(&job.reservation),
            nodes: Some(job.resources.nodes),
            cpus: Some(job.resources.cpus),
            interactive: Some(job.interactive),
            can_requeue: Some(job.can_requeue),
        }
    }
}

impl Rule {
    /// Whether its least size is above its greatest.
    pub fn fits_no_size(&self) -> bool {
        [self.min_nodes.zip(self.max_nodes), self.min_cpus.zip(self.max_cpus)]
            .into_iter()
            .flatten()
            .any(|(least, most)| least > most)
    }

    fn has_no_condition(&self) -> bool {
        self.job_name.is_none() && self.applies(&Facts::default()) == Some(true)
    }

    /// `None` if that turns on something that isn't known.
    fn applies(&self, job: &Facts<'_>) -> Option<bool> {
        let among = |names: &[String], own: Option<&str>| {
            if names.is_empty() {
                Some(true)
            } else {
                own.map(|own| names.iter().any(|name| name.eq_ignore_ascii_case(own)))
            }
        };
        let within = |least: Option<u32>, most: Option<u32>, own: Option<u32>| match (least, most) {
            (None, None) => Some(true),
            _ => own.map(|own| (least.unwrap_or(0)..=most.unwrap_or(u32::MAX)).contains(&own)),
        };
        let conditions = [
            among(&self.partitions, job.partition),
            among(&self.accounts, job.account),
            among(&self.qos, job.qos),
            among(&self.users, Some(job.user)),
            among(&self.reservations, job.reservation),
            Some(self.job_name.as_ref().is_none_or(|pattern| pattern.0.is_match(job.name))),
            within(self.min_nodes, self.max_nodes, job.nodes),
            within(self.min_cpus, self.max_cpus, job.cpus),
            self.interactive.map_or(Some(true), |wanted| job.interactive.map(|own| own == wanted)),
        ];
        if conditions.contains(&Some(false)) {
            Some(false)
        } else {
            conditions.into_iter().min().flatten()
        }
    }
}

/// Work that looks idle by design: what it is, its job's name, and a line of its script.
static IDLE_BY_DESIGN: LazyLock<[(&str, Regex, Regex); 4]> = LazyLock::new(|| {
    [
        ("an Open OnDemand session", r"^((sys|dev|usr)/dashboard|ondemand)/", r"/batch_connect/"),
        ("a Jupyter server", r"jupyter", r"\b(jupyter[- ](lab|notebook|server)|batchspawner-singleuser)\b"),
        ("the head job of Nextflow", r"nextflow|^nf-workflow", r"\bnextflow\s.*\brun\b"),
        ("the head job of Snakemake", r"snakemake", r"(^|[\s/])snakemake\s[^\n]*--(executor[ =](slurm|cluster-generic)(\s|$)|profile|cluster|slurm(\s|$))"),
    ]
    .map(|(what, name, line)| {
        let compile = |pattern| Regex::new(&format!("(?i){pattern}")).expect("a constant pattern");
        (what, compile(name), compile(line))
    })
});

/// What a batch script runs that looks idle by design, if it does.
pub fn idle_by_design(script: &str) -> Option<&'static str> {
    let script = script.replace("\\\n", " ");
    // Snakemake's workers run snakemake too.
    let commands = || {
        script
            .lines()
            .filter(|line| !line.trim_start().starts_with('#') && !line.contains("--target-jobs"))
    };
    IDLE_BY_DESIGN
        .iter()
        .find(|(.., line)| commands().any(|command| line.is_match(command)))
        .map(|(what, ..)| *what)
}

/// The rules, and what holds where none says otherwise.
#[derive(Debug, Clone, Default)]
#[allow(missing_docs)]
pub struct Rulebook {
    pub rules: Vec<Rule>,
    pub levels: Levels,
    pub action: Action,
    pub exempt_idle_by_design: bool,
}

/// What the rules say of one job.
#[derive(Debug, Clone, PartialEq)]
pub struct Ruling {
    /// Why it is left alone, if it is.
    pub exempt: Option<String>,
    /// Whether its script may yet show that it is idle by design.
    pub script_may_exempt: bool,
    /// Its default level and range.
    pub levels: Levels,
    /// What a stop of it is.
    pub action: Action,
}

impl Rulebook {
    /// The values of a setting that some job may get.
    pub fn possible<T>(&self, of: fn(&Rule) -> Option<T>, site: T) -> Vec<T> {
        let is_last = |rule: &Rule| of(rule).is_some() && rule.has_no_condition();
        match self.rules.iter().position(is_last) {
            Some(last) => self.rules[..=last].iter().filter_map(of).collect(),
            None => self.rules.iter().filter_map(of).chain([site]).collect(),
        }
    }

    /// Each setting comes from the first rule that applies and names it. While a rule may or may
    /// not apply, the job is not stopped, nor judged at all if that rule would exempt it.
    pub fn rule_on(&self, job: &Facts<'_>) -> Ruling {
        let verdicts: Vec<_> = self.rules.iter().map(|rule| (rule, rule.applies(job))).collect();
        let applying =
            || verdicts.iter().filter(|(_, applies)| *applies == Some(true)).map(|(rule, _)| rule);
        let level = |of: fn(&Rule) -> Option<Level>, site| {
            applying().find_map(|rule| of(rule)).unwrap_or(site)
        };
        let highest = level(|rule| rule.highest, self.levels.highest);
        let lowest = level(|rule| rule.lowest, self.levels.lowest).min(highest);
        let default = level(|rule| rule.default, self.levels.default).clamp(lowest, highest);

        let by_site = verdicts.iter().zip(1..).find_map(|((rule, applies), number)| {
            match (rule.exempt?, applies) {
                (true, Some(true) | None) => Some(Some(format!(
                    "the site's rule {}",
                    rule.name.clone().unwrap_or(format!("number {number}"))
                ))),
                (false, Some(true)) => Some(None),
                _ => None,
            }
        });
        let ships_exemptions = self.exempt_idle_by_design && by_site.is_none();
        let by_name =
            IDLE_BY_DESIGN.iter().find(|(_, name, _)| ships_exemptions && name.is_match(job.name));
        let is_certain = verdicts.iter().all(|(_, applies)| applies.is_some());
        let action = applying().find_map(|rule| rule.action).unwrap_or(self.action);
        let is_possible = !action.requeues() || job.can_requeue != Some(false);
        Ruling {
            exempt: by_site.flatten().or(by_name.map(|(what, ..)| format!("it is {what}"))),
            script_may_exempt: ships_exemptions,
            levels: Levels { default, lowest, highest },
            action: if is_certain && is_possible { action } else { Action::Notify },
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn ruling(rules: serde_json::Value, job: Facts<'_>) -> Ruling {
        let rules: Vec<Rule> = serde_json::from_value(rules).unwrap();
        Rulebook {
            rules,
            levels: Levels::default(),
            action: Action::CancelJob,
            exempt_idle_by_design: true,
        }
        .rule_on(&job)
    }

    #[test]
    fn each_setting_comes_from_the_first_rule_that_applies_and_names_it() {
        let rules = json!([
            { "users": ["bob"], "exempt": true },
            { "partitions": ["gpu"], "min_nodes": 4, "action": "hold" },
            { "partitions": ["GPU", "big"], "action": "requeue", "default": "aggressive", "highest": "balanced" },
        ]);
        let on = |nodes| {
            ruling(
                rules.clone(),
                Facts {
                    user: "alice",
                    partition: Some("gpu"),
                    nodes: Some(nodes),
                    ..Facts::default()
                },
            )
        };
        assert_eq!(
            (on(4).action, on(3).action, on(4).exempt),
            (Action::Hold, Action::Requeue, None)
        );
        assert_eq!(
            on(4).levels,
            Levels { default: Level::Balanced, lowest: Level::Off, highest: Level::Balanced }
        );
    }

    #[test]
    fn a_job_that_cannot_be_requeued_is_only_warned() {
        let fixed = Facts { can_requeue: Some(false), ..Facts::default() };
        assert_eq!(ruling(json!([{ "action": "hold" }]), fixed).action, Action::Notify);
    }

    #[test]
    fn a_job_is_not_refused_while_a_rule_may_yet_apply() {
        let at_submit = |rules| ruling(rules, Facts::default());
        assert_eq!(
            at_submit(json!([{ "qos": ["long"], "default": "cautious" }])).action,
            Action::Notify
        );
        assert_eq!(
            at_submit(json!([{ "qos": ["long"], "users": ["bob"], "exempt": true }])),
            at_submit(json!([]))
        );
        assert_eq!(
            at_submit(json!([{ "name": "vip", "qos": ["long"], "exempt": true }])).exempt.unwrap(),
            "the site's rule vip"
        );
    }

    #[test]
    fn sessions_and_head_jobs_are_exempt_unless_the_site_says_not_and_their_workers_never_are() {
        let is_exempt =
            |rules, name| ruling(rules, Facts { name, ..Facts::default() }).exempt.is_some();
        for name in [
            "sys/dashboard/sys/bc_desktop",
            "spawner-jupyterhub",
            "nf-workflow-1a2b",
            "run_Snakemake",
        ] {
            assert!(
                is_exempt(json!([]), name) && !is_exempt(json!([{ "exempt": false }]), name),
                "{name}"
            );
        }
        assert!(
            !is_exempt(json!([]), "nf-ALIGN_(3)") && !is_exempt(json!([]), "snakejob.align.3.sh")
        );

        assert_eq!(
            idle_by_design("module load java\nnextflow -log x run main.nf"),
            Some("the head job of Nextflow")
        );
        assert_eq!(
            idle_by_design("snakemake -j 100 \\\n  --executor slurm"),
            Some("the head job of Snakemake")
        );
        for worker in [
            "# nextflow run main.nf\n./solve",
            "snakemake --cores 32",
            "python -m snakemake --target-jobs a --profile p",
        ] {
            assert_eq!(idle_by_design(worker), None, "{worker}");
        }
    }
}
