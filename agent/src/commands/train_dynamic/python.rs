//! The Python side of training: the package, which travels inside the binary, and its environment.

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::{
    fs, io,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};
use scull_protocol::ReservedPort;

const PACKAGE: &str = "scull_train";
const REQUIREMENTS: &str = include_str!("../../../../models/train/requirements.txt");

macro_rules! sources {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../../models/train/scull_train/", $name)))),*]
    };
}

const SOURCES: [(&str, &str); 7] = sources!(
    "__init__.py",
    "__main__.py",
    "calibration.py",
    "export.py",
    "fitting.py",
    "networks.py",
    "samples.py"
);

/// The Python of scull's own environment, which is made, or brought up to date, if need be.
pub fn set_up(state_dir: &Path) -> Result<PathBuf> {
    let environment = std::path::absolute(state_dir.join("python"))?;
    let python = environment.join("bin/python");
    // Two installs at once would each find the other's half-written packages.
    let turn = fs::File::create(state_dir.join("python.lock"))?;
    turn.lock()?;
    // Written last, so that an install that was cut short is run again.
    let installed = environment.join("requirements.txt");
    if python.exists() && fs::read_to_string(&installed).is_ok_and(|text| text == REQUIREMENTS) {
        return Ok(python);
    }
    note!("Installing PyTorch into {}; this takes minutes, and 6 GB", environment.display());
    let install = || {
        run(Command::new("python3").args(["-m", "venv"]).arg(&environment))?;
        run(Command::new(&python)
            .args(["-m", "pip", "install", "--quiet", "--no-compile"])
            .args(REQUIREMENTS.lines()))
    };
    install().context(
        "can't set up Python 3.11 or later for training; name one that has PyTorch with --python",
    )?;
    fs::write(installed, REQUIREMENTS)?;
    Ok(python)
}

/// Runs the package on the samples in `folder`, with so many processes on each of so many nodes.
pub fn train(python: &Path, folder: &Path, nodes: u32, processes: u32) -> Result<()> {
    fs::create_dir(folder.join(PACKAGE))?;
    for (name, source) in SOURCES {
        fs::write(folder.join(PACKAGE).join(name), source)?;
    }
    // The command runs in `folder`, where a relative path would mean something else.
    let in_path = python.components().count() == 1;
    let python = if in_path { python.into() } else { std::path::absolute(python)? };
    // Held until the training has ended.
    let port;
    let mut command = match (nodes, processes) {
        (1, 1) => Command::new(python),
        (1, _) => torchrun_here(&python, processes),
        _ => {
            port = ReservedPort::new()?;
            torchrun_on_nodes(&python, nodes, processes, port.address.port())
        }
    };
    run(command.args(["-m", PACKAGE, "."]).current_dir(folder)).with_context(|| {
        format!("the training failed; it needs {}", REQUIREMENTS.trim().replace('\n', " "))
    })
}

fn torchrun_here(python: &Path, processes: u32) -> Command {
    let mut command = Command::new(python);
    command.args(["-m", "torch.distributed.run", "--nnodes=1", "--rdzv-backend=c10d"]);
    command.args(["--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]);
    command.arg(format!("--nproc-per-node={processes}"));
    command
}

/// A batch script runs on its job's first node, so that is where srun starts and the ranks meet.
fn torchrun_on_nodes(python: &Path, nodes: u32, processes: u32, port: u16) -> Command {
    const ON_EACH_NODE: &str = r#"exec "$0" -m torch.distributed.run \
        --node-rank="$SLURM_NODEID" --master-addr="$SLURM_LAUNCH_NODE_IPADDR" "$@""#;
    let mut command = Command::new("srun");
    command.args([format!("--nodes={nodes}"), format!("--ntasks={nodes}")]);
    command.args(["--ntasks-per-node=1", "--whole", "--kill-on-bad-exit"]);
    command.args(["sh", "-c", ON_EACH_NODE]).arg(python);
    command.args([format!("--nnodes={nodes}"), format!("--nproc-per-node={processes}")]);
    command.arg(format!("--master-port={port}"));
    command
}

/// All that the command prints is progress, so it goes to stderr. It is passed on from here, since
/// Python would die at a closed pipe.
fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().display().to_string();
    let (printed, pipe) = io::pipe()?;
    let child = command.stdout(pipe.try_clone()?).stderr(pipe).spawn();
    // The command holds the pipe open until it is given something else.
    command.stdout(Stdio::null()).stderr(Stdio::null());
    let mut child = child.with_context(|| format!("can't run {program}"))?;
    for line in BufReader::new(printed).split(b'\n') {
        note!("{}", String::from_utf8_lossy(&line?));
    }
    let status = child.wait()?;
    ensure!(status.success(), "{program} ended with {status}");
    Ok(())
}
