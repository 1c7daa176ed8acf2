"""Builds the programs in tests/programs/hangs, and says how to launch each."""

import filecmp
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from harness import REPOSITORY, Command, output_of

SOURCES = REPOSITORY / "tests/programs/hangs"
VENV = REPOSITORY / "target/hangs"
PYTHON = VENV / "bin/python"
TRIGGER = "trigger"
HOST = "127.0.0.1"


@dataclass(frozen=True)
class Launch:
    command: Command
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Program:
    """Each prints "rank N is pid P" once it works, and "rank N begins MODE" at the trigger."""

    name: str
    launcher: str = ""
    transport: str = ""
    ranks: int = 2
    threads: int = 1

    def __str__(self) -> str:
        parts = [self.name, self.launcher, self.transport, f"{self.ranks}" * (self.ranks > 2)]
        return "-".join(filter(None, parts))

    def launch(
        self, mode: str, built: Path, shared_memory: Path, port: int, outlives_a_rank: bool
    ) -> Launch:
        command = self.rank_command(built)
        if self.name != "lammps":
            command = [*command, mode, TRIGGER]
        match self.launcher:
            case "openmpi":
                return self.by_open_mpi(command, shared_memory, outlives_a_rank)
            case "mpich":
                return self.by_mpich(command, built, outlives_a_rank)
            case "torchrun":
                return self.by_torchrun(command, port)
            case "direct":
                return self.by_shell(command, port)
            case "active":
                return Launch(command, {"OMP_WAIT_POLICY": "active"})
        return Launch(command)

    def rank_command(self, built: Path) -> Command:
        announce = 'echo "rank $OMPI_COMM_WORLD_RANK is pid $$"; exec "$@"'
        commands: dict[str, Command] = {
            "lammps": ["sh", "-c", announce, "sh", "lmp", "-in", SOURCES / "melt.lmp"],
            "c": [built / f"ranks-{self.launcher}"],
            "mpi4py": [PYTHON, SOURCES / "power_iteration.py"],
            "ddp": [PYTHON, SOURCES / "ddp.py"],
            "openmp": [built / "threads"],
            "pool": [PYTHON, SOURCES / "pool.py"],
            "alone": [built / "alone"],
        }
        return commands[self.name]

    def by_open_mpi(self, command: Command, shared_memory: Path, outlives_a_rank: bool) -> Launch:
        options = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]
        options += ["--enable-recovery"] * outlives_a_rank
        env = {
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "self,tcp" if self.transport == "tcp" else "self,vader",
            "OMPI_MCA_btl_tcp_if_include": "lo",
            "OMPI_MCA_btl_vader_backing_directory": str(shared_memory),
            "MPI4PY_MPIABI": "openmpi",
        }
        return Launch(["mpirun.openmpi", *options, "-n", str(self.ranks), *command], env)

    def by_mpich(self, command: Command, built: Path, outlives_a_rank: bool) -> Launch:
        options = ["-launcher", "fork"]
        if outlives_a_rank:
            # Hydra ends a job whose rank died of a signal, unless a wrapper script hides that.
            # It then sends SIGUSR1 to the others, which their wrappers have to survive.
            options += ["-disable-auto-cleanup"]
            command = ["sh", "-c", 'trap : USR1; "$@"; exit 0', "sh", *command]
        env = {"UCX_NET_DEVICES": "lo", "MPI4PY_MPIABI": "mpich", "LD_LIBRARY_PATH": str(built)}
        if self.transport == "tcp":
            env |= {"MPIR_CVAR_NOLOCAL": "1", "UCX_TLS": "tcp,self"}
        return Launch(["mpiexec.mpich", *options, "-n", str(self.ranks), *command], env)

    def by_torchrun(self, command: Command, port: int) -> Launch:
        options = f"--nproc_per_node={self.ranks} --master_addr={HOST} --master_port={port}"
        # Debian 12's torchrun fails on its own defaults for these, so they name no real rank.
        options += f" --redirects={self.ranks}:1 --tee={self.ranks}:1"
        return Launch([PYTHON, "-m", "torch.distributed.run", *options.split(), *command[1:]])

    def by_shell(self, command: Command, port: int) -> Launch:
        script = 'for rank in $(seq 0 $((WORLD_SIZE - 1))); do RANK=$rank "$@" & done; wait'
        env = {"MASTER_ADDR": HOST, "MASTER_PORT": str(port), "WORLD_SIZE": str(self.ranks)}
        return Launch(["sh", "-c", script, "sh", *command], env)


def build(built: Path) -> None:
    for compiler, threading, source, name in [
        ("mpicc.openmpi", "-pthread", "ranks.c", "ranks-openmpi"),
        ("mpicc.mpich", "-pthread", "ranks.c", "ranks-mpich"),
        ("cc", "-fopenmp", "threads.c", "threads"),
        ("cc", "-pthread", "alone.c", "alone"),
    ]:
        output_of([compiler, "-O2", threading, SOURCES / source, "-o", built / name])
    # mpi4py's wheel asks for MPICH by its upstream name, which Debian changes.
    (built / "libmpi.so.12").symlink_to(next(Path("/usr/lib").glob("*/libmpich.so.12")))
    install_mpi4py()


def install_mpi4py() -> None:
    """Beside Debian's numpy and PyTorch. Debian's own mpi4py serves Open MPI alone."""
    wanted, installed = SOURCES / "requirements.txt", VENV / "requirements.txt"
    if not (installed.exists() and filecmp.cmp(wanted, installed)):
        output_of(["/usr/bin/python3", "-m", "venv", "--system-site-packages", VENV])
        output_of([PYTHON, "-m", "pip", "install", "--only-binary=:all:", "--requirement", wanted])
        shutil.copy(wanted, installed)
