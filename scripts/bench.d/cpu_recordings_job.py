"""Starts a case's program, brings on its fault or its healthy phase, and ends it."""

import os
import re
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from cpu_recordings_cases import FAULTY_RANK, Action, Case
from cpu_recordings_programs import HOST, TRIGGER, Launch
from hangs_processes import Family, state
from hangs_waiting import BrokenCaseError, sleep

PATIENCE_S = 120
# For the other ranks to reach the point where they wait.
SETTLE_S = 1.5


class Job:
    def __init__(self, case: Case, built: Path, cleanup: ExitStack) -> None:
        self.case, self.cleanup = case, cleanup
        self.folder = Path(cleanup.enter_context(TemporaryDirectory(prefix="hangs-")))
        # Open MPI leaves its segments behind when it is killed.
        memory = Path(cleanup.enter_context(TemporaryDirectory(prefix="hangs-", dir="/dev/shm")))
        outlives_a_rank = case.action is Action.KILL_RANK
        launch = case.program.launch(case.mode, built, memory, self.reserve_port(), outlives_a_rank)
        self.launcher, self.family = self.start(launch)
        self.wait_until("its ranks started", lambda: len(self.announced()) >= case.program.ranks)
        if case.program.name == "lammps":
            self.wait_until("its first step", lambda: "Step " in self.output())
        self.ranks = [self.announced()[rank] for rank in range(case.program.ranks)]

    def reserve_port(self) -> int:
        """So that no other case is given it while PyTorch loads. The job may still bind it."""
        holder = self.cleanup.enter_context(socket.socket())
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((HOST, 0))
        return int(holder.getsockname()[1])

    def start(self, launch: Launch) -> tuple[int, Family]:
        env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "TMPDIR": str(self.folder),
            "OMP_NUM_THREADS": str(self.case.program.threads),
            "GLOO_SOCKET_IFNAME": "lo",
            "PYTHONDONTWRITEBYTECODE": "1",
            **launch.env,
        }
        with (self.folder / "output").open("a") as output:
            process = subprocess.Popen(
                launch.command,
                cwd=self.folder,
                env=env,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        family = Family(self.cleanup.enter_context(process).pid)
        self.cleanup.callback(family.kill_all)
        return process.pid, family

    def output(self) -> str:
        return (self.folder / "output").read_text(errors="replace")

    def announced(self) -> dict[int, int]:
        lines = re.findall(r"rank (\d+) is pid (\d+)\s", self.output())
        self.family.adopt_children()
        return {int(rank): int(pid) for rank, pid in lines}

    def broken(self, what: str) -> BrokenCaseError:
        return BrokenCaseError(f"{what}; its output ends {self.output()[-600:]!r}")

    def wait_until(self, what: str, is_so: Callable[[], bool]) -> None:
        deadline = time.monotonic() + PATIENCE_S
        while not is_so():
            if state(self.launcher) == "Z" or time.monotonic() > deadline:
                raise self.broken(f"gave up waiting until {what}")
            sleep(0.1)

    def begin_phase(self) -> None:
        match self.case.action:
            case Action.TRIGGER if self.case.phase != "work":
                (self.folder / TRIGGER).touch()
                line = f"rank {min(FAULTY_RANK, len(self.ranks) - 1)} begins"
                self.wait_until(line, lambda: line in self.output())
            case Action.STOP_RANK:
                self.family.send(self.ranks[FAULTY_RANK], signal.SIGSTOP)
            case Action.KILL_RANK:
                self.family.send(self.ranks[FAULTY_RANK], signal.SIGKILL)
            case Action.DEBUG_RANK:
                pid = self.ranks[FAULTY_RANK]
                self.start(Launch(["gdb", "--quiet", "--nx", "--readnever", f"--pid={pid}"]))
                self.wait_until("gdb held a rank", lambda: "(gdb)" in self.output())
                if state(pid) != "t":
                    raise self.broken("gdb could not attach")
            case Action.STOP_ALL:
                self.family.stop_all()
        sleep(SETTLE_S)

    def check_alive(self) -> None:
        dead = [rank for rank, pid in enumerate(self.ranks) if state(pid) == "Z"]
        if state(self.launcher) == "Z" or dead != [FAULTY_RANK] * (self.case.phase == "dead"):
            raise self.broken(f"it ended, or the wrong ranks did: {dead}")


@contextmanager
def started(case: Case, built: Path) -> Iterator[Job]:
    """Gives a job that is at work, and that ends with the block."""
    sleep(0)
    with ExitStack() as cleanup:
        yield Job(case, built, cleanup)
