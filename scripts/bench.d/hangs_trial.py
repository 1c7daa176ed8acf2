"""Runs one case under one condition, and asks `scull inspect` about it at each tick."""

import json
import re
import subprocess
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hangs_cases import Case
from hangs_job import Job
from hangs_processes import available_gigabytes, rank_of
from hangs_waiting import BrokenCaseError, sleep
from harness import SCULL

# A program may print READY up to 2 s before its lasting state.
SETTLE_S = 4
# How long after the end of its period inspect may answer.
PATIENCE_S = 120
SPARE_GIGABYTES = 3
ERROR = "error"


@dataclass(frozen=True)
class Plan:
    period_s: int
    ticks_s: tuple[int, ...]
    keep: Path | None
    inspects_a_case_twice: bool


@dataclass(frozen=True)
class Answer:
    tick_s: int
    state: str
    summary: str
    states: tuple[str, ...] = ()
    names_suspect: bool = False
    shows_line: bool = False


@dataclass
class Trial:
    case: Case
    condition: str
    answers: list[Answer] = field(default_factory=list)
    wrote_nothing: bool = False
    broken: str | None = None


class Gate:
    """Lets a few cases start at a time while memory lasts, and counts those that run."""

    def __init__(self, starting: int) -> None:
        self.starting = threading.Semaphore(starting)
        self.running: set[Job] = set()
        self.most_at_once = 0

    def start(self, case: Case, condition: str, cleanup: ExitStack) -> Job:
        with self.starting:
            while self.running and available_gigabytes() < SPARE_GIGABYTES:
                sleep(1)
            job = Job(case, condition, cleanup)
            self.running.add(job)
            cleanup.callback(self.running.remove, job)
            self.most_at_once = max(self.most_at_once, len(self.running))
            # Once it is niced, its last steps to the lasting state could take very long.
            sleep(SETTLE_S / 4)
        sleep(SETTLE_S / 4)
        job.make_way()
        sleep(SETTLE_S / 2)
        return job


def names_suspect(case: Case, suspects: list[dict[str, Any]]) -> bool:
    ranks = {each.get("rank") for each in suspects}
    if None in ranks:
        ranks = {rank_of(each.get("pid") or 0) for each in suspects}
    return case.suspect is not None and ranks == {case.suspect}


def shows_line(case: Case, stacks: list[dict[str, Any]]) -> bool:
    frames = "\n".join(frame for each in stacks for frame in each["stack"])
    lines = re.findall(rf"\b{re.escape(case.file.name)}:(\d+)", frames)
    return any(int(line) in case.fault_lines for line in lines)


class Inspection:
    def __init__(self, job: Job, condition: str, tick_s: int, plan: Plan) -> None:
        self.case, self.tick_s = job.case, tick_s
        self.deadline = time.monotonic() + plan.period_s + PATIENCE_S
        name = job.case.name + f".{condition}.{tick_s}s" * plan.inspects_a_case_twice
        self.output = (plan.keep or job.root) / f"{name}.answer.json"
        self.errors = job.root / f"{name}.errors"
        command = [str(SCULL), "inspect", "--pid", str(job.pid), "--json"]
        command += ["--for", f"{plan.period_s}s", "--every", f"{tick_s}s"]
        command += ["--record", str(plan.keep / f"{name}.json")] if plan.keep else []
        with self.output.open("w") as output, self.errors.open("w") as errors:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=errors
            )
        job.cleanup.callback(self.process.wait)
        job.cleanup.callback(self.process.kill)

    def answer(self) -> Answer:
        while self.process.poll() is None:
            if time.monotonic() > self.deadline:
                return Answer(self.tick_s, ERROR, f"no answer {PATIENCE_S} s after its period")
            sleep(0.5)
        try:
            said = json.loads(self.output.read_text())
            return Answer(
                self.tick_s,
                said["state"],
                " ".join(said["summary"].split()),
                (*said["states"], said["state"]),
                names_suspect(self.case, said.get("suspects", [])),
                shows_line(self.case, said.get("stacks", [])),
            )
        except (ValueError, KeyError, TypeError) as error:
            why = " ".join(self.errors.read_text().split()) or f"its answer gave {error!r}"
            return Answer(self.tick_s, ERROR, why)


def run(case: Case, condition: str, plan: Plan, gate: Gate) -> Trial:
    try:
        with ExitStack() as cleanup:
            job = gate.start(case, condition, cleanup)
            before = job.bytes_of_output()
            inspections = [Inspection(job, condition, tick_s, plan) for tick_s in plan.ticks_s]
            answers = [inspection.answer() for inspection in inspections]
            job.check_alive()
            return Trial(case, condition, answers, job.bytes_of_output() == before)
    except BrokenCaseError as error:
        return Trial(case, condition, broken=str(error))
