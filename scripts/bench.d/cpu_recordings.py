#!/usr/bin/env python3
"""Writes each rank's CPU use in real programs, hung and healthy, as a file for the simulator."""

import argparse
import re
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from cpu_recordings_cases import CASES, Case
from cpu_recordings_job import Job, started
from cpu_recordings_programs import build
from hangs_processes import runnable_seconds
from hangs_waiting import BrokenCaseError, InterruptError, catch_interrupts, sleep

HEADING = """\
# From `scripts/bench cpu_recordings`. A line is one rank: its case, the reading at which the fault
# or the healthy phase began, and its CPU use in percent, five readings a second.
"""
READING_S = 0.2
READINGS_BEFORE, READINGS_AFTER = 25, 45
AT_ONCE = 3


@contextmanager
def recording(job: Job) -> Iterator[list[list[float]]]:
    """Gives each rank's share of its CPUs at each reading, in a list that grows meanwhile."""
    readings: list[list[float]] = []
    is_over = threading.Event()

    def counters() -> tuple[float, list[float]]:
        return time.monotonic(), [runnable_seconds(pid) for pid in job.ranks]

    def record() -> None:
        then, before = counters()
        while not is_over.wait(READING_S):
            now, after = counters()
            most = (now - then) * job.case.program.threads
            shares = [min(max((b - a) / most, 0), 1) for a, b in zip(before, after, strict=True)]
            readings.append(shares)
            then, before = now, after

    recorder = threading.Thread(target=record)
    recorder.start()
    try:
        yield readings
    finally:
        is_over.set()
        recorder.join()


def lines_of(case: Case, built: Path) -> str:
    with started(case, built) as job, recording(job) as readings:
        sleep(READINGS_BEFORE * READING_S)
        phase = len(readings)
        job.begin_phase()
        sleep(READINGS_AFTER * READING_S)
        job.check_alive()
    ranks = zip(*readings, strict=True)
    percents = (" ".join(f"{100 * share:.0f}" for share in rank) for rank in ranks)
    return "".join(f"{case.name},{phase},{rank}\n" for rank in percents)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="such as crates/sim/src/recordings.txt")
    parser.add_argument("--only", metavar="REGEX", default="", help="the cases named so")
    args = parser.parse_args()
    cases = [case for case in CASES if re.search(args.only, case.name)]
    if not cases:
        parser.error(f'no case matches "{args.only}"')
    catch_interrupts()
    with TemporaryDirectory(prefix="hangs-") as built, ThreadPoolExecutor(AT_ONCE) as pool:
        build(Path(built))
        try:
            lines = "".join(pool.map(lines_of, cases, [Path(built)] * len(cases)))
        except BrokenCaseError as error:
            raise SystemExit(f"{args.file}: {error}") from None
        except InterruptError:
            return 130
    args.file.write_text(HEADING + lines)
    return 0


if __name__ == "__main__":
    sys.exit(main())
