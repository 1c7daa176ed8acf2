"""Reads processes' counters from /proc, and ends a tree of them."""

import ctypes
import os
import re
import signal
import time
from contextlib import suppress
from pathlib import Path

PROC = Path("/proc")
PR_SET_CHILD_SUBREAPER = 36
NICENESS = 15
GONE = (FileNotFoundError, ProcessLookupError)


def read(path: Path) -> str:
    """Empty once the process has gone."""
    try:
        return path.read_text(errors="replace")
    except GONE:
        return ""


def threads(pid: int) -> list[Path]:
    try:
        return list(Path(f"/proc/{pid}/task").iterdir())
    except GONE:
        return []


def tree(pid: int) -> list[int]:
    """The process and its descendants, parents first."""
    children = [int(child) for task in threads(pid) for child in read(task / "children").split()]
    return [pid, *(descendant for child in children for descendant in tree(child))]


def state(pid: int) -> str:
    """The letter that ps shows, with Z also for a process that has gone."""
    return read(Path(f"/proc/{pid}/stat")).rpartition(") ")[2][:1] or "Z"


def runnable_seconds(pid: int) -> float:
    """On a CPU or waiting for one: the CPU time that it would have had on an empty machine."""
    counts = [read(task / "schedstat").split()[:2] for task in threads(pid)]
    return sum(int(nanoseconds) for count in counts for nanoseconds in count) / 1e9


def rank_of(pid: int) -> int | None:
    """As its launcher told it."""
    found = re.search(
        r"(?:^|\0)(?:OMPI_COMM_WORLD_|PMI_)?RANK=(\d+)", read(PROC / f"{pid}/environ")
    )
    return int(found[1]) if found else None


def available_gigabytes() -> float:
    return int(read(PROC / "meminfo").partition("MemAvailable:")[2].split()[0]) * 1024 / 1e9


def lower_priority(pid: int) -> None:
    # Where the kernel schedules by session, only the session's own niceness counts.
    with suppress(OSError):
        (PROC / f"{pid}/autogroup").write_text(str(NICENESS))
    for task in threads(pid):
        with suppress(ProcessLookupError):
            os.setpriority(os.PRIO_PROCESS, int(task.name), NICENESS)


def named_semaphores(pids: list[int]) -> list[Path]:
    """They outlive a killed process. Each is mapped under another name, so its inode tells."""
    maps = [line for pid in pids for line in read(PROC / f"{pid}/maps").splitlines()]
    inodes = {int(line.split()[4]) for line in maps if " /dev/shm/sem." in line}
    return [Path(entry.path) for entry in os.scandir("/dev/shm") if entry.inode() in inodes]


def adopt_orphans() -> None:
    """Makes this process the parent of any descendant whose own parent ends."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def end_descendants() -> None:
    while children := tree(os.getpid())[1:]:
        for pid in children:
            with suppress(ChildProcessError):
                # This raises unless it is our own child, whose id nobody else can be given.
                if os.waitpid(pid, os.WNOHANG)[0] == 0:
                    os.kill(pid, signal.SIGKILL)
        time.sleep(0.05)


class Family:
    """A process and its descendants, held by pidfds so that no signal can reach a reused id.

    Launchers give their ranks process groups of their own, so no one group holds them all.
    """

    def __init__(self, root: int) -> None:
        self.pidfds = {root: os.pidfd_open(root)}

    def adopt_children(self) -> bool:
        known = len(self.pidfds)
        for parent in [pid for pid in self.pidfds if self.send(pid, 0)]:
            for pid in set(tree(parent)) - self.pidfds.keys():
                with suppress(ProcessLookupError):
                    self.pidfds[pid] = os.pidfd_open(pid)
        return len(self.pidfds) > known

    def send(self, pid: int, number: int) -> bool:
        try:
            signal.pidfd_send_signal(self.pidfds[pid], number)
        except ProcessLookupError:
            return False
        return True

    def stop_all(self) -> None:
        """Also the children that are being started meanwhile."""
        while True:
            for pid in self.pidfds:
                self.send(pid, signal.SIGSTOP)
            time.sleep(0.05)
            if not self.adopt_children():
                return

    def kill_all(self) -> None:
        self.stop_all()
        for pid in self.pidfds:
            self.send(pid, signal.SIGKILL)

    def reap_orphans(self) -> None:
        """Each `scull inspect` reads every process, so a thousand zombies would slow them all."""
        for pidfd in self.pidfds.values():
            with suppress(ChildProcessError):
                os.waitid(os.P_PIDFD, pidfd, os.WEXITED)
            os.close(pidfd)
