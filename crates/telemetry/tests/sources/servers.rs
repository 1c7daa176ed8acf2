//! Real servers on loopback, each with a folder of its own. scripts/setup installs them.

use std::{
    fs::{self, File},
    net::TcpStream,
    path::Path,
    process::{Child, Command},
    sync::LazyLock,
    thread,
    time::{Duration, Instant},
};

use scull_protocol::ReservedPort;
use scull_telemetry::Ticks;
use tempfile::TempDir;

use crate::{history, now};

/// Ends when dropped.
pub struct Server {
    pub address: String,
    process: Child,
    folder: TempDir,
    _port: ReservedPort,
}

/// The ticks of the history: some hours ago, and not on a whole minute. The same at every call.
pub fn past_ticks() -> Ticks {
    static FIRST: LazyLock<i64> = LazyLock::new(|| (now() / 60 - 300) * 60 + 7);
    Ticks { first: *FIRST, tick_s: 60, count: history::TICKS }
}

pub fn shell(folder: &Path, line: &str) {
    let output = Command::new("sh").args(["-ec", line]).current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{line}: {output:?}");
}

impl Server {
    /// Runs a command line in `folder`, with a free port in `$ADDRESS`, and waits until it listens.
    pub fn start(folder: TempDir, line: &str) -> Server {
        let mut server = Server::spawn(folder, line);
        server.wait_until(|server| TcpStream::connect(&server.address).is_ok());
        server
    }

    /// The same, with no wait.
    pub fn spawn(folder: TempDir, line: &str) -> Server {
        let port = ReservedPort::new().unwrap();
        let address = port.address.to_string();
        let process = Command::new("sh")
            .args(["-c", &format!("exec {line}")])
            .env("ADDRESS", &address)
            .current_dir(folder.path())
            .stderr(File::create(folder.path().join("log")).unwrap())
            .spawn()
            .unwrap();
        Server { address, process, folder, _port: port }
    }

    /// Prometheus, holding the history, and refusing a query of more than 50 samples.
    pub fn prometheus(ticks: Ticks) -> Server {
        Server::prometheus_with(ticks, "")
    }

    /// The same, with this as its config file.
    pub fn prometheus_with(ticks: Ticks, config: &str) -> Server {
        let folder = with_history(ticks);
        fs::write(folder.path().join("config"), config).unwrap();
        shell(folder.path(), "promtool tsdb create-blocks-from openmetrics history data");
        let mut server = Server::start(
            folder,
            "prometheus --config.file=config --storage.tsdb.path=data \
             --query.max-samples=50 --web.listen-address=$ADDRESS",
        );
        server.wait_until(|server| server.get("-/ready").contains("Ready"));
        server
    }

    /// VictoriaMetrics, holding the history, and refusing a query of more than 25 points.
    pub fn victoria_metrics(ticks: Ticks) -> Server {
        let mut server = Server::start(
            with_history(ticks),
            "victoria-metrics -storageDataPath=data -search.maxPointsPerTimeseries=25 \
             -httpListenAddr=$ADDRESS",
        );
        let import = client().post(format!("http://{}/api/v1/import/prometheus", server.address));
        import.body(history::text(ticks.first)).send().unwrap().error_for_status().unwrap();
        server.wait_until(|server| {
            server.get("internal/force_flush");
            server.get("api/v1/export?match=long_watts").contains("values")
        });
        server
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn get(&self, path: &str) -> String {
        let response = client().get(format!("http://{}/{path}", self.address)).send();
        response.and_then(|response| response.text()).unwrap_or_default()
    }

    pub fn wait_until(&mut self, holds: impl Fn(&Server) -> bool) {
        let started = Instant::now();
        while !holds(self) {
            let is_hopeless = self.process.try_wait().unwrap().is_some()
                || started.elapsed() > Duration::from_secs(120);
            assert!(!is_hopeless, "{}", fs::read_to_string(self.folder().join("log")).unwrap());
            thread::sleep(Duration::from_millis(100));
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}

fn with_history(ticks: Ticks) -> TempDir {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("history"), history::text(ticks.first)).unwrap();
    folder
}

fn client() -> reqwest::blocking::Client {
    reqwest::blocking::Client::builder().no_proxy().build().unwrap()
}
