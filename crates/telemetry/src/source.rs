//! The site's source: a few requests a tick, however many jobs run.

use std::{collections::HashMap, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use scull_series::SeriesKind;
use scull_slurm::Client;

use crate::{
    Config, Probes, Readings, Subject, Ticks,
    aliases::Aliases,
    config::{Api, Measures, SeriesConfig},
    feed::Feed,
    http::{Refusal, Server},
    opentsdb, prometheus,
    samples::Series,
};

/// Far below the servers' limits on points, and small enough for a cluster's samples to be held.
const MOST_TICKS_A_REQUEST: usize = 60;
const LONGEST_DELAY: Duration = Duration::from_secs(900);

type Fetch = fn(&mut Server, &Feed, Ticks) -> Result<Vec<Series>>;

enum Backend {
    Server(Box<Server>, Fetch),
    Slurm,
    Probes(Arc<Probes>),
}

/// A live source of readings.
pub struct Source {
    backend: Backend,
    slurm: Client,
    aliases: Aliases,
    feeds: Vec<Feed>,
    delay: Duration,
}

impl Source {
    /// Checks the config. Nothing is sent until the first read.
    pub fn open(config: &Config, slurm: Client) -> Result<Source> {
        let backend = Backend::new(config).context("[power]")?;
        ensure!(config.delay <= LONGEST_DELAY, "[power]: delay must be at most 15m");
        let (aliases, delay) = (Aliases::default(), config.delay);
        if config.is_from_probes() {
            let feed = |subject| Feed::new(&config.nodes, subject, config.source);
            let feeds = [Subject::Nodes, Subject::JobCpu, Subject::JobGpu].into_iter().map(feed);
            return Ok(Source {
                backend,
                slurm,
                aliases,
                feeds: feeds.collect::<Result<_>>()?,
                delay,
            });
        }
        ensure!(
            config.job_gpu_power.is_none() || config.job_gpu.is_some(),
            "[power.job_gpu_power] is of no use without [power.job_gpu]"
        );
        // A site may have its jobs' series and nothing for whole nodes.
        let has_jobs = config.job_cpu.is_some() || config.job_gpu.is_some();
        let nodes =
            Some(&config.nodes).filter(|&keys| !has_jobs || *keys != SeriesConfig::default());
        let mut feeds = Vec::new();
        for (subject, keys) in [
            (Subject::Nodes, nodes),
            (Subject::JobCpu, config.job_cpu.as_ref()),
            (Subject::JobGpu, config.job_gpu.as_ref()),
            (Subject::JobGpuPower, config.job_gpu_power.as_ref()),
        ] {
            let feed = keys.map(|keys| Feed::new(keys, subject, config.source));
            feeds.extend(feed.transpose().context(subject.table())?);
        }
        Ok(Source { backend, slurm, aliases, feeds, delay })
    }

    /// Has it read these reports, if it reads any.
    pub fn with_probes(mut self, probes: &Arc<Probes>) -> Source {
        if let Backend::Probes(own) = &mut self.backend {
            *own = probes.clone();
        }
        self
    }

    /// Whether the config names series for this.
    pub fn has(&self, subject: Subject) -> bool {
        self.feeds.iter().any(|feed| feed.subject == subject)
    }

    /// What the whole nodes' series measure.
    pub fn kind_of_nodes(&self) -> SeriesKind {
        let share =
            self.feeds.iter().find(|it| it.subject == Subject::Nodes && it.full_load.is_some());
        share.map_or(SeriesKind::Watts, |feed| match feed.measures {
            Measures::Node => SeriesKind::Load,
            Measures::Cpus => SeriesKind::CpuUse,
            Measures::Gpus => SeriesKind::GpuUse,
        })
    }

    /// Tells the nodes' meters from others that would read differently, as a BMC does from RAPL.
    /// `None` unless the nodes' series are of watts.
    pub fn meter(&self) -> Option<&str> {
        let feed = self.feeds.iter().find(|feed| feed.subject == Subject::Nodes)?;
        feed.full_load.is_none().then_some(&feed.selection)
    }

    /// Whether it has the readings of ticks that are long gone.
    pub fn keeps_past(&self) -> bool {
        matches!(self.backend, Backend::Server(..)) && self.has(Subject::Nodes)
    }

    /// Whether the nodes' series would show the work of such a job. CPUs may sleep while GPUs work,
    /// and the GPUs of a job that uses none are always idle.
    pub fn nodes_show_work(&self, has_gpus: bool) -> bool {
        let blind = if has_gpus { Measures::Cpus } else { Measures::Gpus };
        self.feeds.iter().all(|feed| feed.measures != blind)
    }

    /// How long samples take to arrive, in seconds that make whole ticks.
    pub fn delay_s(&self, tick_s: i64) -> i64 {
        (self.delay.as_secs_f64() / tick_s as f64).ceil() as i64 * tick_s
    }

    /// How far the server's clock was ahead of ours at the last read. Reads allow for it.
    pub fn skew_s(&self) -> i64 {
        if let Backend::Server(server, _) = &self.backend { server.skew_s } else { 0 }
    }

    /// Every owner's readings; none if the config names no such series. Slurm and the probes keep no
    /// past, so their present reading is given for the last tick.
    pub fn read(&mut self, subject: Subject, ticks: Ticks) -> Result<Readings> {
        ensure!(ticks.tick_s > 0, "a tick must last at least a second");
        let Some(feed) = self.feeds.iter_mut().find(|feed| feed.subject == subject) else {
            return Ok(Readings::default());
        };
        (self.backend.read(feed, ticks, &self.slurm, &mut self.aliases))
            .with_context(|| format!("reading {} from {}", subject.table(), self.backend.name()))
    }

    /// Each node's readings at ticks that are long gone.
    pub fn read_past(&mut self, ticks: Ticks) -> Result<HashMap<String, Vec<f32>>> {
        ensure!(self.keeps_past(), "[power] names no server with series for whole nodes");
        let rows = self.read(Subject::Nodes, ticks)?.rows;
        Ok(rows.into_iter().map(|(owner, row)| (owner.node, row)).collect())
    }
}

impl Backend {
    fn new(config: &Config) -> Result<Backend> {
        let server = |fetch| Ok(Backend::Server(Box::new(Server::new(config)?), fetch));
        match config.source {
            Api::Prometheus => server(prometheus::fetch as Fetch),
            Api::OpenTsdb => server(opentsdb::fetch),
            Api::Slurm => {
                ensure!(
                    (&config.url, &config.job_cpu, &config.job_gpu) == (&None, &None, &None)
                        && config.delay.is_zero(),
                    "source = \"slurm\" takes no url, delay, job_cpu or job_gpu"
                );
                Ok(Backend::Slurm)
            }
            Api::Probe => {
                let nodes = SeriesConfig { trust_repeats: false, ..config.nodes.clone() };
                ensure!(
                    (&config.url, &config.job_cpu, &config.job_gpu) == (&None, &None, &None)
                        && config.delay.is_zero()
                        && nodes == SeriesConfig::default(),
                    "source = \"probe\" takes no other key but trust_repeats"
                );
                Ok(Backend::Probes(Arc::default()))
            }
        }
    }

    fn name(&self) -> String {
        match self {
            Backend::Server(server, _) => server.origin(),
            Backend::Slurm => "Slurm".to_owned(),
            Backend::Probes(_) => "the probes".to_owned(),
        }
    }

    fn read(
        &mut self,
        feed: &mut Feed,
        ticks: Ticks,
        slurm: &Client,
        aliases: &mut Aliases,
    ) -> Result<Readings> {
        let mut readings = Readings::default();
        let (server, fetch) = match self {
            Backend::Server(server, fetch) => (server, *fetch),
            Backend::Probes(probes) => {
                let tick = Duration::from_secs(ticks.tick_s as u64);
                let all = probes.series(feed.subject, tick, ticks.last() as f64);
                feed.add(&mut readings, (&all, aliases), ticks, (0, ticks.count))?;
                return Ok(readings);
            }
            Backend::Slurm => {
                let series = |(node, watts): (String, u32)| {
                    let labels = [("node".to_owned(), node)].into();
                    Series::new(labels, [(ticks.last() as f64, watts.into())])
                };
                let all: Vec<_> = slurm.current_watts()?.into_iter().map(series).collect();
                feed.add(&mut readings, (&all, aliases), ticks, (0, ticks.count))?;
                return Ok(readings);
            }
        };
        let (mut done, mut most, mut may_follow_clock) = (0, MOST_TICKS_A_REQUEST, true);
        while done < ticks.count {
            let (skew_s, count) = (server.skew_s, most.min(ticks.count - done));
            let some = Ticks { first: ticks.time_of(done) + skew_s, count, ..ticks };
            match fetch(server, feed, some) {
                // Each server words its limits differently, so any refusal is tried smaller.
                Err(error) if error.is::<Refusal>() && count > 1 => most = count / 2,
                Ok(_) if server.skew_s != skew_s && may_follow_clock => may_follow_clock = false,
                all => {
                    let all = all?;
                    aliases.learn(slurm, all.iter().filter_map(|it| feed.naming.names(&it.labels)));
                    feed.add(&mut readings, (&all, aliases), some, (done, ticks.count))?;
                    done += count;
                }
            }
        }
        Ok(readings)
    }
}
