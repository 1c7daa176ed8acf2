"""Stands in for the commands of a Slurm that is far larger than the test cluster.

Each slot of nodes runs one job after another, so the state at any time follows from the clock.
"""

import calendar
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

# So many steps of so many nodes: 5,000 on 10,000.
MIX = [(1, 2000), (1, 512), (2, 256), (4, 128), (8, 64), (8, 32), (16, 16), (160, 4), (4800, 1)]
COMMANDS = ["squeue", "sacct", "sinfo", "scontrol", "sacctmgr"]
SACCT = (
    "JobID User Account Partition Submit Start End Timelimit State NNodes AllocCPUS NodeList "
    "JobName"
)


class Job(NamedTuple):
    id: int
    first_node: int
    nodes: int
    start: int
    end: int

    @property
    def hangs(self) -> bool:
        """Halfway, on its first node."""
        return self.id * 7919 % 101 < 5

    def watts(self, node: int, at: int) -> int:
        has_hung = self.hangs and node == self.first_node and 2 * at > self.start + self.end
        return (70 if has_hung else 300) + (at + node) * at * 7919 % 23

    def fields(self) -> dict[str, object]:
        user, last = self.first_node % 500, self.first_node + self.nodes - 1
        nodes = f"n[{self.first_node:06}-{last:06}]" if self.nodes > 1 else f"n{last:06}"
        name = f"once{self.id}" if self.id % 5 == 0 else f"solve{self.first_node % 7}"
        same = {
            "JobID JobArrayID": self.id,
            "StepID": f"{self.id}.0",
            "UserID": 1000 + user,
            "User UserName": f"u{user}",
            "Account": f"a{user // 5}",
            "Partition QOS": "main",
            "Name JobName StepName": name,
            "Submit SubmitTime Start StartTime": self.start,
            "End": self.end,
            "Timelimit TimeLimit": "7-00:00:00",
            "State": "FAILED" if self.hangs else "COMPLETED",
            "NNodes": self.nodes,
            "AllocCPUS": 64 * self.nodes,
            "tres-alloc": f"cpu={64 * self.nodes},node={self.nodes}",
            "NodeList Nodes": nodes,
            "BatchFlag Requeue": 1,
        }
        return {key: value for keys, value in same.items() for key in keys.split()}


class World(NamedTuple):
    """`share` is of 10,000 nodes. A slot's jobs last from `shortest` to `longest` ticks."""

    share: float
    epoch: int
    tick_s: int
    shortest: int
    longest: int

    def sizes(self) -> list[int]:
        return [nodes for steps, nodes in MIX for _ in range(int(steps * self.share))]

    def jobs(self, first: int, last: int) -> Iterator[Job]:
        """Those that run at some time in a period."""
        sizes, first_node = self.sizes(), 0
        for slot, nodes in enumerate(sizes):
            length = (self.shortest + slot * 389 % (self.longest - self.shortest)) * self.tick_s
            origin = self.epoch - slot * 104_729 % length
            for turn in range(max(first - origin, 0) // length, (last - origin) // length + 1):
                start = origin + turn * length
                yield Job(1 + slot + turn * len(sizes), first_node, nodes, start, start + length)
            first_node += nodes

    def install(self, folder: Path) -> dict[str, str]:
        """Gives an environment with these commands. Each call adds a line to `calls`."""
        for command in COMMANDS:
            (folder / command).write_text(
                f"#!{sys.executable} -SBI\nimport sys\n"
                f"sys.path.append({str(Path(__file__).parent)!r})\nfrom stand_in import World\n"
                f"print({self!r}.answer({command!r}, sys.argv[1:]), end='')\n"
                f"print({command!r}, file=open({str(folder / 'calls')!r}, 'a'), flush=True)\n"
            )
            (folder / command).chmod(0o755)
        return {**os.environ, "PATH": f"{folder}:{os.environ['PATH']}", "TZ": "UTC"}

    def answer(self, command: str, arguments: list[str]) -> str:
        now, options = int(time.time()), dict(it.partition("=")[::2] for it in arguments)
        nodes = range(sum(self.sizes()))
        if command == "squeue":
            wanted = [field.split(":") for field in options["--Format"].split(",")]
            rows = [job.fields() | {"State": "RUNNING"} for job in self.jobs(now, now)]
            return table(rows, [key for key, _ in wanted], wanted[0][1])
        if command == "sacct":
            rows = list(self.accounts(options, now))
            return table(rows, options["--format"].split(","), options["--delimiter"])
        if command == "sinfo":
            row = options["--format"].replace("%c", "64").replace("%m", "256000")
            row = row.replace("%G", "(null)").replace("%f", "(null)")
            return "".join(row.replace("%N", f"n{node:06}") + "\n" for node in nodes)
        if "batch_script" in arguments:
            return "#!/bin/sh\nsrun ./solve\n"
        if "nodes" in arguments:
            return "".join(
                f"NodeName=n{node:06} State=ALLOCATED CurrentWatts={job.watts(node, now)}\n"
                for job in self.jobs(now, now)
                for node in range(job.first_node, job.first_node + job.nodes)
            )
        return ""

    def accounts(self, options: dict[str, str], now: int) -> Iterator[dict[str, object]]:
        if "--jobs" in options:
            ids = set(map(int, options["--jobs"].split(",")))
            jobs = [job for job in self.jobs(now - 3 * self.tick_s - 400, now) if job.id in ids]
        else:
            first, last = (
                calendar.timegm(time.strptime(options[key], "%Y-%m-%dT%H:%M:%S"))
                for key in ["--starttime", "--endtime"]
            )
            jobs = [job for job in self.jobs(first, last) if job.end <= last]
        for job in jobs:
            if job.end <= now:
                yield job.fields()
                yield job.fields() | {"JobID": f"{job.id}.0", "User": "", "Timelimit": ""}

    def history(self, until: int) -> str:
        """As a file for `scull import`."""
        ended = (job.fields() for job in self.jobs(self.epoch, until) if job.end <= until)
        return "|".join(SACCT.split()) + "|\n" + table(list(ended), SACCT.split(), "|")


def table(rows: list[dict[str, object]], keys: list[str], delimiter: str) -> str:
    return "".join("".join(f"{row.get(key, '')}{delimiter}" for key in keys) + "\n" for row in rows)
