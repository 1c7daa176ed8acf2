#!/usr/bin/env python3
"""Python's frames from `scull inspect`, beside those of `py-spy dump`: do they agree, and how fast?

It exits 1 if they disagree.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from harness import SCULL, output_of, show

RANKS, RUNS, PERIOD_S = 128, 5, 1
PROGRAM = """
import concurrent.futures, os, queue, threading

class Stage:
    def drain(self, tasks):
        return [task for task in iter(tasks.get, None)]

def nested(depth, pool):
    if depth:
        return nested(depth - 1, pool)
    future = pool.submit(Stage().drain, queue.Queue())
    print("READY", flush=True)
    return future.result()

nested(int(os.environ["RANK"]) % 8, concurrent.futures.ThreadPoolExecutor())
"""

Stack = tuple[tuple[str, str, int], ...]


@contextmanager
def ranks(python: str, program: Path, count: int) -> Iterator[list[int]]:
    with ExitStack() as stack:
        started = []
        for rank in range(count):
            world = {"RANK": rank, "WORLD_SIZE": count, "LOCAL_WORLD_SIZE": count}
            env = os.environ | {name: str(value) for name, value in world.items()}
            process = subprocess.Popen([python, program], env=env, stdout=subprocess.PIPE)
            stack.enter_context(process)
            stack.callback(process.kill)
            started.append(process)
        for process in started:
            assert process.stdout is not None and process.stdout.readline()
        time.sleep(0.5)
        yield [process.pid for process in started]


def by_py_spy(py_spy: str, pid: int) -> set[Stack]:
    threads = json.loads(output_of([py_spy, "dump", "--nonblocking", "--json", "--pid", str(pid)]))
    return {
        tuple((at["name"], Path(at["filename"]).name, at["line"]) for at in thread["frames"])
        for thread in threads
    }


def inspect(pids: list[int], *more: str | Path) -> None:
    times = ["--for", f"{PERIOD_S}s", "--every", f"{PERIOD_S}s"]
    output_of([SCULL, "inspect", "--pid", ",".join(map(str, pids)), *times, *more])


def by_scull(pids: list[int], folder: Path) -> dict[int, set[Stack]]:
    inspect(pids, "--record", folder / "recording.json")
    look = json.loads((folder / "recording.json").read_text())["looks"][0][0]["observation"]
    return {
        process["pid"]: {
            tuple(
                (at["function"], Path(at["source"][0]).name, at["source"][1])
                for at in thread["python"]
            )
            for thread in process["closer"]["seen"]["threads"]
        }
        for process in look["processes"]
    }


def agreement(python: str, py_spy: str, program: Path) -> dict[str, object]:
    with ranks(python, program, 8) as pids:
        ours = by_scull(pids, program.parent)
        theirs = {pid: by_py_spy(py_spy, pid) for pid in pids}
    frames = sum(len(stack) for stacks in theirs.values() for stack in stacks)
    return {"python": output_of([python, "-V"]).strip(), "frames": frames, "agree": ours == theirs}


def speed(python: str, py_spy: str, program: Path) -> dict[str, float]:
    """scull sleeps between its two looks, so both sides are measured by their CPU time."""

    def cpu_s() -> float:
        used = os.times()
        return used.children_user + used.children_system

    ours, theirs = [], []
    with ranks(python, program, RANKS) as pids:
        for _ in range(RUNS):
            began = cpu_s()
            inspect(pids)
            between = cpu_s()
            for pid in pids:
                by_py_spy(py_spy, pid)
            ours.append(between - began)
            theirs.append(cpu_s() - between)
    scull_s, py_spy_s = statistics.median(ours), statistics.median(theirs)
    figures = {"scull_cpu_s": scull_s, "py_spy_cpu_s": py_spy_s, "ratio": scull_s / py_spy_s}
    return {name: round(value, 2) for name, value in figures.items()}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pythons", nargs="*", default=["/usr/bin/python3"], metavar="PYTHON")
    parser.add_argument("--py-spy", default=str(Path(sys.executable).parent / "py-spy"))
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "stages.py"
        program.write_text(PROGRAM)
        results = [agreement(python, asked.py_spy, program) for python in asked.pythons]
        show(
            {"agreement": results, f"{RANKS} ranks": speed(asked.pythons[0], asked.py_spy, program)}
        )
    return 0 if all(result["agree"] for result in results) else 1


if __name__ == "__main__":
    sys.exit(main())
