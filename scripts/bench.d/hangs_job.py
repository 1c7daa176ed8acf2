"""Starts a case as a batch script would be started, under one condition, and ends it."""

import itertools
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from hangs_build import program_of
from hangs_cases import CASES, GPU_SET, PROGRAMS, Case
from hangs_processes import (
    PR_SET_CHILD_SUBREAPER,
    Family,
    lower_priority,
    named_semaphores,
    rank_of,
    state,
    tree,
)
from hangs_waiting import BrokenCaseError, sleep

CONDITIONS = ("alone", "monitor", "shared")
MONITOR = "vmstat 2 >vmstat.log &\nwhile :; do date >>monitor.log; sleep 3; done &\n"
BUSY_LOOP = "while :; do :; done"
HOST = "127.0.0.1"
PATIENCE_S = 300
# A job's orphans stay in its cgroup under Slurm. Here they stay below its script.
KEEP_ORPHANS = (
    f"import ctypes, os, sys; ctypes.CDLL(None).prctl({PR_SET_CHILD_SUBREAPER}, 1, 0, 0, 0);"
    "os.execvp(sys.argv[1], sys.argv[1:])"
)

cores = itertools.cycle(sorted(os.sched_getaffinity(0)))


def launchers(port: int) -> dict[str, str]:
    open_mpi = "mpirun.openmpi --allow-run-as-root --oversubscribe --bind-to none -n 2"
    mpich = "mpiexec.mpich -launcher fork -n 2"
    torchrun = f"--nproc_per_node=2 --master_addr={HOST} --master_port={port}"
    return {
        "OPENMPI": f"{open_mpi} --mca btl self,vader",
        "OPENMPI_TCP": f"{open_mpi} --mca btl self,tcp",
        "MPICH": mpich,
        "MPICH_TCP": f"env MPIR_CVAR_NOLOCAL=1 UCX_TLS=tcp,self {mpich}",
        # Debian 12's torchrun fails on its own defaults for the last two, so they name no rank.
        "TORCHRUN": f"python3 -m torch.distributed.run {torchrun} --redirects=9:1 --tee=9:1",
    }


def gpu_environment() -> dict[str, str]:
    """The caller's paths lead to the driver, and to a Python whose PyTorch is built for CUDA."""
    paths = {name: os.environ.get(name, "") for name in ("PATH", "LD_LIBRARY_PATH")}
    return paths | {"PYTHONPATH": str(CASES / GPU_SET)}


class Job:
    """It has reached its lasting state once it is made, and ends with `cleanup`."""

    def __init__(self, case: Case, condition: str, cleanup: ExitStack) -> None:
        sleep(0)
        self.case, self.cleanup = case, cleanup
        self.scripts: list[int] = []
        self.root = Path(cleanup.enter_context(TemporaryDirectory(prefix="hangs-")))
        self.folder = self.root / "job"
        self.folder.mkdir()
        self.env = self.environment()
        if case.outside:
            self.start_and_wait(case.outside, "outside")
        core = next(cores) if condition == "shared" else None
        script = MONITOR * (condition == "monitor") + case.script
        self.pid = self.start_and_wait(script, "output", case.ready, core)
        if case.then:
            pids = tree(self.pid)
            self.env["JOB_PIDS"] = " ".join(map(str, pids))
            for pid in reversed(pids):
                if (rank := rank_of(pid)) is not None:
                    self.env[f"RANK_{rank}_PID"] = str(pid)
            self.start_and_wait(case.then, "then")
        if core is not None:
            self.start(BUSY_LOOP, "neighbour", core)

    def environment(self) -> dict[str, str]:
        # Open MPI and joblib leave their shared memory behind when they are killed.
        memory = self.cleanup.enter_context(TemporaryDirectory(prefix="hangs-", dir="/dev/shm"))
        port = self.reserve_port()
        return {
            "PATH": "/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "HOME": str(self.root),
            "TMPDIR": str(self.root),
            "OMP_NUM_THREADS": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONUNBUFFERED": "1",
            "GFORTRAN_UNBUFFERED_PRECONNECTED": "y",
            "GLOO_SOCKET_IFNAME": "lo",
            "UCX_NET_DEVICES": "lo",
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl_tcp_if_include": "lo",
            "OMPI_MCA_oob_tcp_if_include": "lo",
            "OMPI_MCA_btl_vader_backing_directory": memory,
            "JOBLIB_TEMP_FOLDER": memory,
            "PROGRAM": str(program_of(self.case)),
            "PROGRAMS": str(PROGRAMS),
            "OUTSIDE": str(CASES / "outside"),
            "PORT": str(port),
            **launchers(port),
            **(gpu_environment() if self.case.set == GPU_SET else {}),
        }

    def reserve_port(self) -> int:
        """So that no other case is given it while this one loads. The job may still bind it."""
        holder = self.cleanup.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((HOST, 0))
        return int(holder.getsockname()[1])

    def start(self, script: str, log: str, core: int | None) -> int:
        command = [sys.executable, "-S", "-c", KEEP_ORPHANS, "env", "--default-signal"]
        command += [] if core is None else ["taskset", "--cpu-list", str(core)]
        with (self.root / log).open("a") as output:
            process = subprocess.Popen(
                # Without the last line, bash would become the script's last command.
                [*command, "bash", "-c", f"{script}\nexit"],
                cwd=self.folder,
                env=self.env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.cleanup.callback(end, process, Family(process.pid))
        self.scripts.append(process.pid)
        return process.pid

    def start_and_wait(
        self, script: str, log: str, ready: str = "READY", core: int | None = None
    ) -> int:
        pid = self.start(script, log, core)
        deadline = time.monotonic() + PATIENCE_S
        while True:
            has_ended = state(pid) == "Z"
            if ready in self.read(log):
                return pid
            if has_ended or time.monotonic() > deadline:
                raise self.broken(f"it never printed {ready}", log)
            sleep(0.2)

    def read(self, log: str) -> str:
        return (self.root / log).read_text(errors="replace")

    def broken(self, what: str, log: str) -> BrokenCaseError:
        return BrokenCaseError(f"{what}; its output ends {self.read(log)[-600:]!r}")

    def make_way(self) -> None:
        """For scull, and for the cases that are still starting."""
        for script in self.scripts:
            for pid in tree(script):
                lower_priority(pid)

    def bytes_of_output(self) -> int:
        files = [self.root / "output", *self.folder.iterdir()]
        total = 0
        for file in files:
            with suppress(FileNotFoundError):
                total += file.stat().st_size
        return total

    def check_alive(self) -> None:
        if state(self.pid) == "Z":
            raise self.broken("it ended", "output")


def end(process: subprocess.Popen[bytes], family: Family) -> None:
    semaphores = named_semaphores(tree(process.pid))
    family.kill_all()
    process.wait()
    family.reap_orphans()
    for semaphore in semaphores:
        semaphore.unlink(missing_ok=True)
