#!/usr/bin/env python3
"""What the probe costs a node of the test cluster, and what it does to the speed of LAMMPS."""

import argparse
import json
import os
import re
import shutil
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

from cluster import Cluster
from harness import REPOSITORY, megabytes, output_of, show, wait_until

PROGRAMS = REPOSITORY / "tests/programs/hangs"
RANKS, TICK_S = 128, 60
NODES, OWNERS = 8, 32
# In `serial`, one rank works and the rest wait for it. In `recv`, all of them are hung.
MODES = ["montecarlo", "work", "serial", "recv", "owners"]
PYTHON_HANGS = ["loader_inherits_held_lock.py", "pool_worker_killed.py"]
HUNG_JOBS = [
    "mpiexec.mpich -launcher fork -np 2 ../scratch/ranks recv",
    *(f"/usr/bin/python3 -u ../scratch/{file}" for file in PYTHON_HANGS),
]
LAMMPS = """export OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader
    srun -n2 --mpi=pmix lmp -log none -in ../scratch/melt.lmp"""


@contextmanager
def probe(cluster: Cluster, tick_s: int) -> Iterator[tuple[int, Iterator[str]]]:
    """Its id outside the cluster, and its reports."""
    command = [*cluster.command, "run", "root", "scull-probe", "--print", str(tick_s)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as outer:
        assert outer.stdout is not None
        reports = iter(outer.stdout)
        for _ in range(NODES):
            next(reports)
        pid = int(output_of(["pgrep", "--parent", str(outer.pid)]))
        try:
            yield pid, reports
        finally:
            os.kill(pid, 15)


def family(pid: int) -> list[int]:
    """A process and its living descendants. The probe reads each job in a process of its own."""
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
    found = [pid]
    for member in found:
        found += [child for child, parent in parents.items() if parent == member]
    return found


def nanoseconds(pid: int) -> int:
    """The CPU time of a process and its descendants, ended ones too."""
    total = 0
    for member in family(pid):
        with suppress(OSError):
            fields = Path(f"/proc/{member}/stat").read_text().rpartition(")")[2].split()
            reaped = (int(fields[13]) + int(fields[14])) * 10**9 // os.sysconf("SC_CLK_TCK")
            # /proc has a process's own time only in hundredths of a second.
            total += reaped + time.clock_gettime_ns(~member << 3 | 2)
    return total


def megabytes_of_family(pid: int) -> float:
    """The sum of each living process's peak. Pages that they share count for each."""
    total = 0.0
    for member in family(pid):
        # It may end before it is read, and a zombie has no such field.
        with suppress(OSError, IndexError):
            total += megabytes(member, "VmHWM")
    return total


def cost(cluster: Cluster, tick_s: int, ticks: int) -> dict[str, object]:
    """Of the jobs that run now, which it then cancels."""
    with probe(cluster, tick_s) as (pid, reports):

        def look() -> list[str]:
            jobs = [job for _ in range(NODES) for job in json.loads(next(reports))["jobs"]]
            looks = [job["look"] for job in jobs]
            return ["work" if it["work"] else "doubt" if it["doubt"] else "no work" for it in looks]

        def looks() -> tuple[Counter[str], float]:
            look()
            before = nanoseconds(pid)
            found = Counter(each for _ in range(ticks) for each in look())
            return found, (nanoseconds(pid) - before) / 1e9 / ticks

        peak = 0.0
        with ThreadPoolExecutor() as pool:
            looking = pool.submit(looks)
            while not looking.done():
                peak = max(peak, megabytes_of_family(pid))
                time.sleep(0.01)
        found, seconds = looking.result()
    cluster.run("root", "scancel $(squeue --noheader --format=%i)")
    wait_until("the jobs to end", lambda: not cluster.run("root", "squeue --noheader"), 1)
    return {
        "looks": found,
        "cpu_ms_a_tick": round(1000 * seconds, 1),
        "percent_of_a_core_at_60_s": round(100 * seconds / TICK_S, 3),
        "peak_megabytes": round(peak, 1),
    }


def wait_for_lines(cluster: Cluster, user: str, word: str, files: str, count: int) -> None:
    lines = f"cat {files} 2>/dev/null | grep -c {word} || true"
    wait_until("the jobs", lambda: int(cluster.run(user, lines)) >= count, 2)


def start_ranks(cluster: Cluster, mode: str) -> None:
    ranks = f"srun --overcommit -n{RANKS} --mpi=pmi2 ../scratch/ranks {mode}"
    cluster.run("alice", f"sbatch -N1 -o {mode}.out --wrap '{ranks}'")
    wait_for_lines(cluster, "alice", "begins", f"{mode}.out", RANKS)


def start_owners(cluster: Cluster, folder: Path) -> None:
    """Each has one hung job: two MPI ranks, a DataLoader, or a pool, in turn."""
    for number in range(OWNERS):
        name, uid, home = f"owner{number}", 20_000 + number, folder / f"home/owner{number}"
        home.mkdir()
        os.chown(home, uid, uid)
        for file, line in [("passwd", f"*:{uid}:{uid}::{home}:/bin/bash"), ("group", f"*:{uid}:")]:
            with (folder / "etc" / file).open("a") as table:
                table.write(f"{name}:{line}\n")
        cluster.run(name, f"sbatch -n1 -o hung.out --wrap '{HUNG_JOBS[number % len(HUNG_JOBS)]}'")
    wait_for_lines(cluster, "root", "-E 'READY|rank.0.begins'", "home/owner*/hung.out", OWNERS)
    time.sleep(5)


def lammps(cluster: Cluster, pairs: int) -> dict[str, object]:
    """In turn without the probe, and with one that looks every second."""

    def seconds() -> float:
        return float(re.findall(r"Loop time of ([\d.]+)", cluster.run("alice", LAMMPS))[0])

    def slowdown() -> float:
        alone = seconds()
        with probe(cluster, 1):
            return 100 * (seconds() / alone - 1)

    percents = [slowdown() for _ in range(pairs)]
    return {
        "percent_slower_at_a_tick_of_1_s": round(statistics.mean(percents), 2),
        "standard_error": round(statistics.stdev(percents) / pairs**0.5, 2),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tick", type=int, default=TICK_S, help="seconds between looks")
    parser.add_argument("--ticks", type=int, default=3)
    parser.add_argument("--pairs", type=int, default=10, help="of runs of LAMMPS")
    parser.add_argument("--modes", nargs="*", default=MODES)
    asked = parser.parse_args()
    if os.getuid() != 0:
        raise SystemExit("run this as root, as the probe does")
    folder = Path(tempfile.mkdtemp(prefix="scull-bench-", dir="/tmp"))
    cluster, scratch = Cluster(folder), folder / "home/scratch"
    try:
        output_of(
            ["mpicc.mpich", "-g", "-O2", "-pthread", PROGRAMS / "ranks.c", "-o", scratch / "ranks"]
        )
        endless = (PROGRAMS / "melt.lmp").read_text()
        (scratch / "melt.lmp").write_text(re.sub(r"(?m)^run .*", "run 4000", endless))
        for file in PYTHON_HANGS:
            shutil.copy(REPOSITORY / "tests/programs/cases/development/hung" / file, scratch)
        for mode in asked.modes:
            if mode == "owners":
                start_owners(cluster, folder)
            else:
                start_ranks(cluster, mode)
            show({"jobs": mode} | cost(cluster, asked.tick, asked.ticks))
        if asked.pairs > 1:
            show(lammps(cluster, asked.pairs))
    finally:
        output_of([*cluster.command, "stop", "--remove"])


if __name__ == "__main__":
    main()
