//! `scull-probe`: looks at this node's jobs each tick, and tells the agent.

use std::{
    hash::{BuildHasher, RandomState},
    io::{self, Write},
    net::ToSocketAddrs,
    path::PathBuf,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, anyhow, ensure};
use clap::Parser;
use nix::unistd::{User, geteuid, gethostname};
use scull_probe::Node;
use scull_progress::Report;
use scull_protocol::{Agent, Munge, USUAL_PORT};

/// Until the agent has said what its tick is.
const FIRST_TICK: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(10);

/// Tells scull's agent whether the jobs on this node still make progress. It only observes.
#[derive(Parser)]
#[command(version)]
struct Options {
    /// Where the agent listens [default: port 7450 of Slurm's controller]
    #[arg(value_name = "HOST:PORT", env = "SCULL_AGENT")]
    agent: Option<String>,
    /// The user that the agent runs as; nobody else can read a report
    #[arg(long, value_name = "USER", env = "SCULL_AGENT_USER", default_value = "slurm")]
    agent_user: String,
    /// munged's socket
    #[arg(long, value_name = "PATH", env = "SCULL_MUNGE_SOCKET", default_value = Munge::DEFAULT_SOCKET)]
    munge_socket: PathBuf,
    /// This node's name in Slurm, until a step shows it [default: the short host name]
    #[arg(long, value_name = "NAME", env = "SCULL_NODE")]
    node: Option<String>,
    /// Print a report as JSON every so many seconds, and send none
    #[arg(long, value_name = "SECONDS", conflicts_with = "agent", value_parser = clap::value_parser!(u64).range(1..=3600))]
    print: Option<u64>,
}

fn main() -> Result<()> {
    scull_probe::serve_if_reader();
    let mut options = Options::parse();
    options.agent.take_if(|address| address.is_empty());
    ensure!(geteuid().is_root(), "the probe must run as root; `scull inspect --pid` is for anyone");
    scull_probe::forbid_core_dumps()?;
    if scull_probe::drop_sys_admin()? {
        _ = writeln!(
            io::stderr(),
            "keeping CAP_SYS_ADMIN, since this kernel gives no samples without it"
        );
    }
    let host = gethostname()?.to_string_lossy().split('.').next().unwrap_or_default().to_owned();
    let mut node = Node::new(options.node.clone().unwrap_or(host));
    let mut tick = options.print.map_or(FIRST_TICK, Duration::from_secs);
    let mut last_outcome = None;
    loop {
        let began = Instant::now();
        let sent = options.find_agent().and_then(|()| node.reports(tick)).and_then(|all| {
            all.into_iter()
                .map(|it| options.deliver(Report { tick_s: tick.as_secs(), ..it }))
                .collect()
        });
        if options.print.is_some() && sent.is_err() {
            let is_closed = |it: &io::Error| it.kind() == io::ErrorKind::BrokenPipe;
            return sent.map(drop).or_else(|it| {
                if it.downcast_ref().is_some_and(is_closed) { Ok(()) } else { Err(it) }
            });
        }
        let outcome = Some(sent.as_ref().err().map(|error| format!("{error:#}")));
        if std::mem::replace(&mut last_outcome, outcome) != last_outcome && options.print.is_none()
        {
            _ = writeln!(
                io::stderr(),
                "{}",
                last_outcome.clone().flatten().unwrap_or("the agent takes the reports".into())
            );
        }
        let asked = sent.ok().and_then(|ticks: Vec<_>| ticks.first().copied()).unwrap_or(tick);
        // Nodes that boot together would otherwise report together for ever.
        let share = RandomState::new().hash_one(()) as f64 / u64::MAX as f64;
        let wait = if asked == tick { tick } else { asked.mul_f64(0.1 + 0.9 * share) };
        tick = asked;
        thread::sleep(wait.saturating_sub(began.elapsed()).max(tick / 10));
    }
}

/// Its address, or else its name. The probe links none of scull's code for Slurm, which can act on jobs.
fn controller() -> Result<String> {
    let shown = Command::new("scontrol").args(["show", "config"]).output()?;
    let shown = String::from_utf8_lossy(&shown.stdout);
    let line = shown.lines().find(|line| line.starts_with("SlurmctldHost[0]"));
    let host = line.and_then(|it| it.trim_end().trim_end_matches(')').rsplit([' ', '(']).next());
    Ok(host.context("it names none")?.to_owned())
}

impl Options {
    fn find_agent(&mut self) -> Result<()> {
        if self.agent.is_none() && self.print.is_none() {
            let host = controller().context("can't ask scontrol for Slurm's controller; set SCULL_AGENT to the agent's HOST:PORT")?;
            self.agent = Some(format!("{host}:{USUAL_PORT}"));
        }
        Ok(())
    }

    /// Gives the time until the next report.
    fn deliver(&self, report: Report) -> Result<Duration> {
        let Some(address) = &self.agent else {
            writeln!(io::stdout(), "{}", serde_json::to_string(&report)?)?;
            return Ok(Duration::from_secs(self.print.unwrap_or(60)));
        };
        let send = || {
            let name = &self.agent_user;
            let user = User::from_name(name)?
                .with_context(|| format!("there is no user {name} (--agent-user)"))?;
            let (addresses, munge) =
                (address.to_socket_addrs()?.collect(), Munge::new(self.munge_socket.clone()));
            let agent = Agent { addresses, uid: user.uid.as_raw(), munge };
            agent.report(report, Instant::now() + PATIENCE)?.map_err(|refusal| anyhow!(refusal))
        };
        let receipt = send().with_context(|| format!("can't report to the agent at {address}"))?;
        Ok(Duration::from_secs(receipt.tick_s.clamp(1, 3600)))
    }
}
