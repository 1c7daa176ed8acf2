//! A state folder with a config, and scull run on it.

use std::{
    fmt::Write,
    fs,
    path::PathBuf,
    process::{Command, Output},
};

use serde_json::Value;
use tempfile::TempDir;

pub const LEVELS: [&str; 3] = ["cautious", "balanced", "aggressive"];

pub struct Site(TempDir);

/// What `scull score` says.
pub struct Scores(pub Value);

impl Site {
    pub fn new() -> Site {
        Site::with_config("")
    }

    pub fn with_config(config: &str) -> Site {
        let site = Site(tempfile::tempdir().unwrap());
        site.write("scull.toml", config);
        site
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    /// Runs a command, whose words are split at spaces, in the site's folder.
    pub fn output(&self, command: &str) -> Output {
        let mut scull = Command::new(env!("CARGO_BIN_EXE_scull"));
        scull.args(["--config", "scull.toml", "--state", "state"]).args(command.split(' '));
        scull.current_dir(self.0.path()).env("TZ", "UTC").output().unwrap()
    }

    #[track_caller]
    pub fn text(&self, command: &str) -> String {
        let output = self.output(command);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    #[track_caller]
    pub fn json(&self, command: &str) -> Value {
        serde_json::from_str(&self.text(&format!("{command} --json"))).unwrap()
    }

    #[track_caller]
    pub fn assert_refuses(&self, command: &str, reason: &str) {
        let output = self.output(command);
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(1) && error.contains(reason), "{error}");
    }

    /// The JSON of one of `scull check`'s results, or nothing if it has none.
    pub fn check(&self, name: &str) -> String {
        let results: Value = serde_json::from_slice(&self.output("check --json").stdout).unwrap();
        let mut checks = results["checks"].as_array().unwrap().iter();
        checks.find(|it| it["name"] == name).map(Value::to_string).unwrap_or_default()
    }

    /// Scores each node's readings, a minute apart. NaN is a gap.
    pub fn score(&self, rows: &[Vec<f32>]) -> Scores {
        self.write("power.csv", &table(0, rows));
        Scores(self.json("score power.csv"))
    }

    /// The same for nodes that are said to draw so much when idle.
    pub fn score_with_idle(&self, rows: &[Vec<f32>], idle_watts: f32) -> Scores {
        self.write("power.csv", &table(0, rows));
        Scores(self.json(&format!("score power.csv --idle-watts {idle_watts}")))
    }
}

impl Scores {
    pub fn stop_minute(&self, level: &str) -> Option<usize> {
        self.0["stop_minute"][level].as_u64().map(|minute| minute as usize)
    }

    pub fn p_failed(&self) -> Vec<Option<f64>> {
        self.0["p_failed"].as_array().unwrap().iter().map(Value::as_f64).collect()
    }

    pub fn is_never_stopped(&self) -> bool {
        LEVELS.iter().all(|level| self.0["stop_minute"].get(level) == Some(&Value::Null))
    }
}

/// The readings of nodes `n1`, `n2` and so on, a minute apart.
pub fn table(start: usize, rows: &[Vec<f32>]) -> String {
    let mut text = "time,node,watts\n".to_owned();
    for (row, node) in rows.iter().zip(1..) {
        for (minute, watts) in row.iter().enumerate() {
            writeln!(text, "{},n{node},{watts}", start + 60 * minute).unwrap();
        }
    }
    text
}

/// One node's readings, from runs of (watts, minutes).
pub fn runs(runs: &[(f32, usize)]) -> Vec<f32> {
    runs.iter().flat_map(|&(watts, minutes)| vec![watts; minutes]).collect()
}

/// Adds 2% of noise, the same in every run.
pub fn noisy(mut rows: Vec<Vec<f32>>, mut seed: u32) -> Vec<Vec<f32>> {
    for watts in rows.iter_mut().flatten() {
        seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        *watts *= 0.965 + 0.07 * (seed as f32 / u32::MAX as f32);
    }
    rows
}
