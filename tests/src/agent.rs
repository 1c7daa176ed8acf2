//! The real agent, run in a cluster as its SlurmUser.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::{Cluster, Job, Ran, wait_for, wait_until};

/// Takes the shipped model's place in tests of what a stop does, which retraining must not break.
pub const IDLE_RULE: &str = r#"
    dynamic.detectors = ["idle_rule"]
    dynamic.idle_rule = { nodes = "any", ticks = 4, below_watts = 100, below_percent = 5 }
"#;

/// A program that works for a moment, and then hangs on its first node.
pub const HANGS: &str = "simulated-rank --hang-after 3";

/// An agent. It ends with its test.
pub struct Agent<'a> {
    cluster: &'a Cluster,
}

fn numbers(job_id: &str) -> Vec<u32> {
    job_id.split(['_', '+']).map(|part| part.parse().unwrap()).collect()
}

impl<'a> Agent<'a> {
    /// Writes the config of a fresh install: shadow mode and no plugin. `settings` adds to it or
    /// overrides it, with one dotted key on each line.
    pub fn configure(cluster: &'a Cluster, settings: &str) -> Agent<'a> {
        let all = format!(
            r#"
            state_dir = "state"
            tick = "1s"
            sparing.share = 0
            stop.grace = "0s"
            metrics.listen = "127.0.0.1:0"
            power.source = "prometheus"
            power.url = "http://{}"
            power.query = "simulated_node_power_watts"
            {settings}"#,
            cluster.setting("PROMETHEUS_ADDRESS")
        );
        let mut by_key: BTreeMap<_, _> =
            all.lines().filter_map(|line| line.trim().split_once(" = ")).collect();
        if by_key.contains_key("power.metric") {
            by_key.remove("power.query");
        }
        // "none" is these tests' word for a config with no [power].
        match by_key["power.source"] {
            "\"none\"" => by_key.retain(|key, _| !key.starts_with("power.")),
            "\"probe\"" => by_key.retain(|key, _| !["power.url", "power.query"].contains(key)),
            _ => {}
        }
        let config: String =
            by_key.iter().map(|(key, value)| format!("{key} = {value}\n")).collect();
        cluster.write("home/slurm/scull.toml", &config);
        Agent { cluster }
    }

    /// Starts one that acts, and answers the plugin and users' commands.
    pub fn enforcing(cluster: &'a Cluster, settings: &str) -> Agent<'a> {
        let agent = Agent::configure_enforcing(cluster, settings);
        agent.start();
        agent
    }

    /// Writes the config of such an agent.
    pub fn configure_enforcing(cluster: &'a Cluster, settings: &str) -> Agent<'a> {
        let (address, munge) = (cluster.setting("AGENT_ADDRESS"), cluster.setting("MUNGE_SOCKET"));
        let reach = format!("access.agent = \"{address}\"\naccess.munge_socket = \"{munge}\"");
        cluster.write("etc/scull-users.toml", &reach);
        let all = format!(
            r#"
            mode = "enforce"
            plugin.listen = "{address}"
            {reach}
            levels.default = "aggressive"
            stop.grace = "2s"
            {settings}"#
        );
        Agent::configure(cluster, &all)
    }

    /// Runs a `scull` command as a user who can't read the agent's state.
    pub fn ask(&self, user: &str, command: &str) -> Ran {
        self.cluster.try_run(
            user,
            &format!(
                "SCULL_CONFIG={} scull {command}",
                self.cluster.path("etc/scull-users.toml").display()
            ),
        )
    }

    /// Waits for `text` to appear in its log.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        wait_until(&format!("{text:?} in the agent's log"), || self.log().contains(text));
    }

    /// Waits until it has begun and ended a tick.
    pub fn wait_for_tick(&self) {
        let last = || self.json("status")["last_tick"].clone();
        for _ in 0..2 {
            let before = last();
            wait_until("another tick", || last() != before);
        }
    }

    /// Waits until it skips a job, for a reason that holds `why`.
    #[track_caller]
    pub fn wait_for_skip(&self, job_id: &str, why: &str) {
        self.wait_for_row(job_id, &format!("skipped as {why:?}"), |row| {
            row["skipped"].as_str().is_some_and(|own| own.contains(why))
        });
    }

    /// Waits until one of a job's rows in `scull status` is as wanted, which `what` puts in words.
    #[track_caller]
    pub fn wait_for_row(&self, job_id: &str, what: &str, is_wanted: impl Fn(&Value) -> bool) {
        wait_until(&format!("job {job_id} to be {what}"), || {
            let is_it = |row: &Value| row["job"] == job_id && is_wanted(row);
            self.json("status")["steps"].as_array().unwrap().iter().any(is_it)
        });
    }

    /// Waits until `scull inspect` tells a user that their job is in this state.
    #[track_caller]
    pub fn wait_for_progress(&self, user: &str, job: &Job, state: &str) -> Value {
        let mut shown = String::new();
        wait_for(&format!("job {} to be {state}", job.id), || {
            let answer = self.ask(user, &format!("--json inspect {}", job.id)).stdout;
            // The test's output is shown only if it fails, and then tells what was seen instead.
            let seen = serde_json::from_str(&answer).unwrap_or(Value::Null);
            let words = format!("job {} is {}: {}", job.id, seen["state"], seen["detail"]);
            if words != shown {
                eprintln!("{words}");
                shown = words;
            }
            (seen["state"] == state).then_some(seen)
        })
    }

    /// Starts the daemon, and waits until it serves.
    #[track_caller]
    pub fn start(&self) {
        self.spawn();
        wait_until("the agent to be ready", || {
            assert_eq!(self.status(), None, "the agent ended: {}", self.log());
            self.log().contains("ready")
        });
    }

    /// Starts the daemon, with whatever `agent.env` in its home exports.
    pub fn spawn(&self) {
        self.cluster.run(
            "slurm",
            "rm -f agent.{log,pid,status}
            setsid --fork bash -c '[[ ! -f agent.env ]] || source agent.env
                scull --config scull.toml agent &
                echo $! >agent.pid; wait $!; echo $? >agent.status' &>agent.log",
        );
        wait_until("the agent's id", || !self.cluster.read("home/slurm/agent.pid").is_empty());
    }

    /// Starts the probe, with no more capabilities than its unit gives it. It speaks for every node.
    pub fn start_probe(&self, prefix: &str) {
        let [address, munge] = ["AGENT_ADDRESS", "MUNGE_SOCKET"].map(|it| self.cluster.setting(it));
        let unit = include_str!("../../packaging/scull-probe.service").lines();
        let granted = unit.filter_map(|line| line.strip_prefix("CapabilityBoundingSet="));
        // The probe drops this one wherever the kernel gives samples without it.
        let needed =
            granted.flat_map(str::split_whitespace).filter(|name| *name != "CAP_SYS_ADMIN");
        let needed: String = needed.map(|name| name.replace("CAP_", ",+").to_lowercase()).collect();
        let limited = format!("setpriv --bounding-set=-all{needed}");
        self.cluster.spawn(
            "root",
            &format!("env {prefix} {limited} scull-probe {address} --munge-socket {munge}"),
        );
    }

    /// Sends it a signal, such as `STOP`.
    pub fn signal(&self, name: &str) {
        self.cluster.run("slurm", &format!("kill -{name} $(<agent.pid)"));
    }

    /// Sends it a signal, and returns its exit status as a shell gives it.
    #[track_caller]
    pub fn end_with(&self, signal: &str) -> u8 {
        self.signal(signal);
        wait_for("the agent to end", || self.status())
    }

    fn status(&self) -> Option<u8> {
        self.cluster.read("home/slurm/agent.status").trim().parse().ok()
    }

    /// Its stderr since it last started.
    pub fn log(&self) -> String {
        self.cluster.read("home/slurm/agent.log")
    }

    /// Where it serves its metrics.
    pub fn metrics_address(&self) -> String {
        let log = self.log();
        let (_, rest) = log.split_once("metrics are at http://").unwrap();
        rest.split_once('/').unwrap().0.to_owned()
    }

    /// Its metrics, as Prometheus reads them.
    pub fn metrics(&self) -> String {
        let curl = format!("curl --silent --fail {}/metrics", self.metrics_address());
        self.cluster.run("bob", &curl)
    }

    /// Runs a `scull` command with its config.
    #[track_caller]
    pub fn scull(&self, command: &str) -> String {
        self.cluster.run("slurm", &format!("scull --config scull.toml {command}"))
    }

    /// The same with `--json`.
    #[track_caller]
    pub fn json(&self, command: &str) -> Value {
        serde_json::from_str(&self.scull(&format!("--json {command}"))).unwrap()
    }

    /// Runs `scull check` until the named check's result is as wanted, and returns that.
    #[track_caller]
    pub fn wait_for_check(&self, name: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
        wait_for(&format!("another result from the check {name}"), || {
            let ran = self.cluster.try_run("slurm", "scull --config scull.toml --json check");
            self.cluster.write("log/check.json", &ran.stdout);
            let results: Value = serde_json::from_str(&ran.stdout).expect(&ran.stderr);
            assert_eq!(results["ok"], ran.succeeded, "{ran:?}");
            let mut checks = results["checks"].as_array().unwrap().iter();
            checks.find(|check| check["name"] == name && is_wanted(check)).cloned()
        })
    }

    /// The ids of this test's jobs in its history, in the order of their submission.
    pub fn history(&self) -> Vec<String> {
        let jobs = self.json("jobs");
        let id = |job: &Value| job["id"].as_str().unwrap().to_owned();
        let mut ids: Vec<_> = jobs.as_array().unwrap().iter().map(id).collect();
        ids.retain(|id| numbers(id)[0] >= self.cluster.first_job_id());
        ids.sort_by_key(|id| numbers(id));
        ids
    }

    /// Everything that it has decided.
    pub fn decisions(&self) -> Vec<Value> {
        serde_json::from_value(self.json("decisions")).unwrap()
    }

    /// Waits until its latest act of a sort, on a node or a job, is at this stage or has `ended`.
    #[track_caller]
    pub fn wait_for_act(&self, sort: &str, subject: &str, stage: &str) -> Value {
        wait_for(&format!("{sort} on {subject} to be {stage}"), || {
            let acts: Vec<Value> =
                serde_json::from_value(self.json("nodes acts --since 1d")).unwrap();
            let is_it = |act: &Value| {
                let has_node = act["nodes"].as_array().unwrap().contains(&subject.into());
                act["act"] == sort && (has_node || act["job"]["id"] == subject)
            };
            let is_there = |act: &Value| match act["ended"].is_null() {
                true => act["stage"] == stage,
                false => stage == "ended",
            };
            acts.into_iter().rfind(is_it).filter(is_there)
        })
    }

    /// The jobs that it has decided to stop, sorted, whatever came of it.
    pub fn jobs_to_stop(&self) -> Vec<String> {
        let stops = self.decisions().into_iter().filter(|decision| decision["verdict"] == "stop");
        let mut ids: Vec<_> =
            stops.filter_map(|stop| stop["job"]["id"].as_str().map(String::from)).collect();
        ids.sort_by_key(|id| numbers(id));
        ids
    }

    /// Waits until its stop of a job has this outcome, and returns the record.
    #[track_caller]
    pub fn wait_for_stop(&self, job_id: &str, outcome: &str) -> Value {
        wait_for(&format!("the stop of {job_id} to be {outcome}"), || {
            self.decisions().into_iter().find(|decision| {
                decision["job"]["id"] == job_id
                    && decision["verdict"] == "stop"
                    && decision["outcome"] == outcome
            })
        })
    }
}
