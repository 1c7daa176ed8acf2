//! Reads ClusterCockpit's job archive: a folder for each job, with `meta.json` and `data.json`,
//! which may be gzipped.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use scull_cluster::{Job, Resources, State, Timestamp};
use scull_series::SeriesKind;
use serde::{Deserialize, de::DeserializeOwned};

use super::grid::{Readings, Recording};

const META: &str = "meta.json";
const DATA: &str = "data.json";
const ZIPPED_DATA: &str = "data.json.gz";
/// The usual names of power, the most complete first.
const POWER: [&str; 5] = ["node_power", "rapl_power", "acc_power", "nv_power_usage", "cpu_power"];
/// A node's value is its own, else the sum over its parts.
const SCOPES: [&str; 6] = ["node", "socket", "accelerator", "memoryDomain", "core", "hwthread"];

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Meta {
    job_id: u64,
    #[serde(default)]
    user: String,
    #[serde(default)]
    project: String,
    #[serde(default)]
    partition: String,
    submit_time: Option<Timestamp>,
    start_time: Timestamp,
    duration: u32,
    walltime: Option<i64>,
    num_nodes: u32,
    #[serde(default)]
    num_hwthreads: u32,
    #[serde(default)]
    num_acc: u32,
    job_state: String,
    shared: Option<String>,
    /// What `shared` was in older archives: 1 for a job that has its nodes to itself.
    exclusive: Option<u8>,
    #[serde(default)]
    resources: Vec<Host>,
}

#[derive(Deserialize)]
struct Host {
    hostname: String,
}

/// By metric, then by scope.
type Data = BTreeMap<String, BTreeMap<String, Metric>>;

#[derive(Deserialize)]
struct Metric {
    timestep: u32,
    series: Vec<Series>,
}

#[derive(Deserialize)]
struct Series {
    hostname: String,
    data: Vec<Option<f32>>,
}

/// A finished job of an archive.
pub struct ArchivedJob {
    /// The archive knows no steps. Where it gives no hardware threads, each node counts as a CPU.
    pub job: Job,
    /// Whether other jobs may have run on its nodes.
    pub shares_nodes: bool,
}

/// The archive's folder, if the path is a folder or one of a job's files.
pub fn folder_of(path: &Path) -> Option<&Path> {
    let is_job_file = [META, DATA, ZIPPED_DATA].iter().any(|name| path.ends_with(name));
    if is_job_file { path.parent() } else { path.is_dir().then_some(path) }
}

/// The folder of each job at or below `root`.
pub fn job_folders(root: &Path) -> Result<Vec<PathBuf>> {
    if root.join(META).exists() {
        return Ok(vec![root.to_owned()]);
    }
    let mut folders = Vec::new();
    for entry in fs::read_dir(root).with_context(|| format!("reading {}", root.display()))? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            folders.extend(job_folders(&entry.path())?);
        }
    }
    folders.sort();
    Ok(folders)
}

/// What the folder's `meta.json` says.
pub fn read_job(folder: &Path) -> Result<ArchivedJob> {
    let meta: Meta = read_json(&folder.join(META))?;
    let state = State::from_name(&meta.job_state).with_context(|| {
        format!("{}: jobState {:?} is not an ending", folder.join(META).display(), meta.job_state)
    })?;
    let hosts: Vec<_> = meta.resources.iter().map(|host| host.hostname.as_str()).collect();
    let (nodes, elapsed_s) = (meta.num_nodes, i64::from(meta.duration));
    let cpus = meta.num_hwthreads.max(nodes);
    let job = Job {
        id: meta.job_id.to_string().into(),
        user: meta.user.into(),
        account: meta.project.into(),
        partition: meta.partition.into(),
        submit: meta.submit_time.filter(|&time| time > 0).unwrap_or(meta.start_time),
        start: Some(meta.start_time),
        end: meta.start_time.saturating_add(elapsed_s),
        elapsed_s,
        time_limit_s: meta.walltime.filter(|&limit| limit > 0),
        resources: Resources { nodes, cpus, gpus: meta.num_acc, billing: None },
        node_list: hosts.join(",").into(),
        state,
        ..Job::default()
    };
    let shares_nodes = meta.shared.is_some_and(|shared| shared != "none")
        || meta.exclusive.is_some_and(|exclusive| exclusive != 1);
    Ok(ArchivedJob { job, shares_nodes })
}

/// One job's power, or another metric. Its times count from the job's start.
pub fn read_power(folder: &Path, tick_s: u32, metric: Option<&str>) -> Result<Recording> {
    let path = [DATA, ZIPPED_DATA].map(|name| folder.join(name)).into_iter().find(|p| p.exists());
    let path = path.with_context(|| {
        format!("{} holds no {DATA} or {ZIPPED_DATA}; name one job's folder", folder.display())
    })?;
    let data = read_json(&path)?;
    let recording = choose(&data, metric).and_then(|metric| by_node(metric).on_grid(tick_s));
    let recording = recording.with_context(|| path.display().to_string())?;
    let is_power = metric.is_none_or(|name| name.ends_with("power"));
    let kind = if is_power { SeriesKind::Watts } else { SeriesKind::Unknown };
    Ok(Recording { series: recording.series.of_kind(kind), ..recording })
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let read = || anyhow::Ok(serde_json::from_str(&scull_input::text_at(path)?)?);
    read().with_context(|| format!("reading {}", path.display()))
}

fn choose<'a>(data: &'a Data, name: Option<&str>) -> Result<&'a Metric> {
    let scopes = match name {
        Some(name) => data.get(name),
        None => POWER.iter().find_map(|&name| data.get(name)),
    };
    let metric = scopes.and_then(|scopes| SCOPES.iter().find_map(|&scope| scopes.get(scope)));
    let metric = metric.with_context(|| {
        let names: Vec<_> = data.keys().map(String::as_str).collect();
        let wanted = name.unwrap_or("power");
        format!("it has no series of {wanted}; name one with --metric: {}", names.join(", "))
    })?;
    ensure!(metric.timestep > 0, "its timestep is 0");
    Ok(metric)
}

/// A sum that lacks one of its parts would look like a fall in power, so it is a gap.
fn by_node(metric: &Metric) -> Readings {
    let samples = metric.series.iter().map(|series| series.data.len()).max().unwrap_or(0);
    let mut sums = BTreeMap::<&str, Vec<f32>>::new();
    for series in &metric.series {
        let sums = sums.entry(&series.hostname).or_insert_with(|| vec![0.0; samples]);
        for (sample, sum) in sums.iter_mut().enumerate() {
            *sum += series.data.get(sample).copied().flatten().unwrap_or(f32::NAN);
        }
    }
    let mut readings = Readings::default();
    for (node, sums) in sums {
        for (sample, sum) in sums.into_iter().enumerate() {
            readings.add(node, sample as f64 * f64::from(metric.timestep), sum);
        }
    }
    readings
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOCKETS: &str = r#"{
        "mem_bw": {"node": {"timestep": 120, "series": [{"hostname": "a", "data": [7, 8]}]}},
        "cpu_power": {"socket": {"timestep": 60, "series": [
            {"hostname": "a", "id": "0", "data": [100, 90, 80]},
            {"hostname": "a", "id": "1", "data": [110, null]}
        ]}}
    }"#;

    fn rows(metric: Option<&str>) -> Result<String> {
        let folder = tempfile::tempdir()?;
        fs::write(folder.path().join(DATA), SOCKETS)?;
        let series = read_power(folder.path(), 60, metric)?.series;
        Ok(format!("{:?}", series.rows().collect::<Vec<_>>()))
    }

    #[test]
    fn sockets_add_up_and_a_missing_one_makes_a_gap() {
        assert_eq!(rows(None).unwrap(), "[[210.0, NaN, NaN]]");
    }

    #[test]
    fn another_metric_may_stand_in_and_a_wrong_name_gets_the_list() {
        assert_eq!(rows(Some("mem_bw")).unwrap(), "[[7.0, NaN, 8.0]]");
        let error = format!("{:#}", rows(Some("ipc")).unwrap_err());
        assert!(error.ends_with("no series of ipc; name one with --metric: cpu_power, mem_bw"));
    }
}
