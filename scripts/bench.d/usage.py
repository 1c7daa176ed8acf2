#!/usr/bin/env python3
"""Leaks under a real memory limit, and `scull explain` on known loads, on the real test cluster.

The limits are cgroups below this process's own, so it needs version 1 of the memory controller.
"""

import argparse
import json
import re
import shutil
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from cluster import Cluster
from harness import REPOSITORY, output_of, show, wait_until

LOADS = REPOSITORY / "tests/programs/loads"
LIMIT_BYTES = 512 * 2**20
HELPERS = {"steps", "block", "train", "keep_in_worker", "load"}
# The cores and the megabytes of each known load.
KNOWN = [(0.1, 300), (0.25, 1000)]


def programs(tick_s: int) -> dict[str, str]:
    """Each takes one step in a tick. The names of those that leak begin so."""
    names = re.findall(r"^def (\w+)", (LOADS / "memory.py").read_text(), re.MULTILINE)
    python = "/usr/bin/python3 ../scratch/memory.py"
    java = "java -XX:+UseSerialGC -Xms420m -Xmx420m -Xmn390m -XX:SurvivorRatio=20"
    perl = f"for (1..200) {{ $seen{{rand()}} = 1 x 4000 for 1..2000; sleep {tick_s} }}"
    return {
        **{name: f"{python} {name} {tick_s}" for name in names if name not in HELPERS},
        "leak_lost_mallocs": f"../scratch/lost_mallocs {tick_s}",
        "leak_perl_hash": f"perl -e '{perl}'",
        "java_filling_its_heap": f"{java} -cp ../scratch Heap {tick_s}",
    }


def own_cgroup() -> Path:
    found = re.search(r":memory:(.*)", Path("/proc/self/cgroup").read_text())
    if not found:
        raise SystemExit("this needs version 1 of the memory controller")
    return Path("/sys/fs/cgroup/memory" + found[1])


def submit_limited(cluster: Cluster, name: str, command: str, cgroups: Path) -> str:
    step = cgroups / f"job_{name}" / "step_batch"
    step.mkdir(parents=True)
    (step.parent / "memory.limit_in_bytes").write_text(str(LIMIT_BYTES))
    (step / "memory.swappiness").write_text("0")
    (step / "cgroup.procs").chmod(0o666)
    script = f"#!/bin/bash\necho $$ >{step}/cgroup.procs\n{command}"
    return cluster.run("alice", f"sbatch --parsable -t 600 -J {name}", script).strip()


def measure(cluster: Cluster, folder: Path, cgroups: Path, tick_s: int) -> dict[str, object]:
    def scull(command: str) -> Any:  # noqa: ANN401 (it is JSON)
        return json.loads(cluster.run("slurm", f"scull --config scull.toml --json {command}"))

    scratch, settings = folder / "home/scratch", cluster.settings
    shutil.copytree(LOADS, scratch, dirs_exist_ok=True)
    output_of(["cc", LOADS / "lost_mallocs.c", "-o", scratch / "lost_mallocs"])
    output_of(["javac", "-d", scratch, LOADS / "Heap.java"])
    address, munge = settings["AGENT_ADDRESS"], settings["MUNGE_SOCKET"]
    config = f"""mode = "enforce"\nstate_dir = "state"\ntick = "{tick_s}s"
        access = {{ listen = "{address}", munge_socket = "{munge}" }}"""
    cluster.run("slurm", "cat >scull.toml; setsid -f scull --config scull.toml agent &>log", config)
    cluster.run("root", f"setsid -f scull-probe {address} --munge-socket {munge} &>log/probe")
    time.sleep(10 + tick_s)

    jobs = {
        name: submit_limited(cluster, name, command, cgroups)
        for name, command in programs(tick_s).items()
    }
    load = "/usr/bin/python3 ../scratch/load.py"
    known = [
        cluster.run("bob", f"sbatch --parsable --wrap 'srun {load} {cores} {size} 1e6'").strip()
        for cores, size in KNOWN
    ]
    # A pool outlives a worker that the kernel has killed, so the first such kill ends a run.
    killed: dict[str, float] = {}
    while cluster.run("alice", "squeue --me --noheader"):
        for name in jobs.keys() - killed.keys():
            control = (cgroups / f"job_{name}/step_batch/memory.oom_control").read_text()
            if "oom_kill 0" not in control:
                killed[name] = time.time()
                cluster.run("alice", f"scancel {jobs[name]}")
        time.sleep(tick_s / 4)
    cluster.run("bob", "scancel --me")
    wait_until("the accounts", lambda: len(scull("jobs")) == len(jobs) + len(known))
    time.sleep(2 * tick_s)

    def outcome(name: str) -> dict[str, object]:
        said = scull(f"explain {jobs[name]}")
        warnings = [warning for warning in said["warnings"] if warning["trouble"] == "memory"]
        run = {key: said["use"][0][key] for key in ["state", "elapsed_s"]}
        if not warnings:
            return {**run, "share_of_run_left": None}
        start = warnings[0]["job"]["start"]
        end = killed.get(name, start + run["elapsed_s"])
        return {**run, "share_of_run_left": round((end - warnings[0]["at"]) / (end - start), 2)}

    figures = ["cpus_used", "memory_peak_bytes"]
    return {
        "programs": {name: outcome(name) for name in jobs},
        "known_loads": [
            {"cores_and_megabytes": load, **{key: review[key] for key in figures}}
            for load, job in zip(KNOWN, known, strict=True)
            for review in scull(f"explain {job}")["use"]
        ],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tick", type=int, default=60, help="it takes about 85 ticks")
    tick_s = parser.parse_args().tick
    folder = Path(tempfile.mkdtemp(prefix="scull-usage-"))
    cgroups, cluster = own_cgroup() / folder.name, Cluster(folder)
    try:
        show(measure(cluster, folder, cgroups, tick_s))
    finally:
        subprocess.run([*cluster.command, "stop", "--remove"], check=True)
        for cgroup in [*cgroups.glob("*/step_batch"), *cgroups.glob("job_*"), cgroups]:
            with suppress(OSError):
                cgroup.rmdir()


if __name__ == "__main__":
    main()
