#!/usr/bin/env python3
"""`scull inspect` on the hung and healthy programs of tests/programs/cases.

It exits 1 if a case did not run as meant or inspect gave no answer. A miss is only reported.
"""

import argparse
import os
import random
import re
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from pathlib import Path

from hangs_build import build
from hangs_cases import LARGE_SETS, SETS, Case, all_cases
from hangs_job import CONDITIONS, Job
from hangs_processes import adopt_orphans, end_descendants
from hangs_report import report
from hangs_trial import ERROR, Gate, Plan, run
from hangs_waiting import BrokenCaseError, InterruptError, catch_interrupts, interrupted
from harness import SCULL

PERIOD_S, TICKS_S, AT_ONCE = 180, (60, 10), 60
QUICK_PERIOD_S, QUICK_TICKS_S, QUICK_AT_ONCE = 8, (2,), 20
CORES = len(os.sched_getaffinity(0))


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def conditions(text: str) -> list[str]:
    if not set(text.split(",")) <= set(CONDITIONS):
        raise argparse.ArgumentTypeError(f"choose from {','.join(CONDITIONS)}")
    return sorted(set(text.split(",")))


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--only", metavar="REGEX", default="", help="the cases with this in their listed names")
    add("--set", choices=SETS, help="only this set's cases (the first two)")
    add("--conditions", type=conditions, help=f"some of {','.join(CONDITIONS)} (all)")
    add("--list", action="store_true", help="print the cases, and the state written for each")
    add("--hold", metavar="CASE", help="start one case, print its script's pid, and wait")
    add("--quick", action="store_true", help="alone, for 8 s, with a look every 2 s")
    add("--for", dest="period", metavar="SECONDS", type=positive, help="how long each is watched")
    add("--keep", metavar="DIR", type=Path, help="save each recording and answer there")
    add("--at-once", type=positive, help=f"the most that run ({AT_ONCE}, or {QUICK_AT_ONCE} quick)")
    add("--starting", type=positive, default=3 * CORES, help="the most that start (3 a core)")
    args = parser.parse_args()
    try:
        pattern = re.compile(f"(^|/){re.escape(args.hold)}$" if args.hold else args.only)
    except re.error as error:
        parser.error(f"--only: {error}")
    sets = [args.set] if args.set else [name for name in SETS if name not in LARGE_SETS]
    in_set = [case for case in all_cases() if case.set in sets]
    args.cases = [case for case in in_set if pattern.search(case.full_name)]
    if not args.cases:
        parser.error(f'no case matches "{args.hold or args.only or args.set}"; see --list')
    if not (args.list or args.hold or SCULL.exists()):
        parser.error(f"{SCULL} is missing; build it, or set SCULL_BUILD to its folder")
    args.conditions = args.conditions or (["alone"] if args.quick or args.hold else CONDITIONS)
    usual = 1 if args.set in LARGE_SETS else QUICK_AT_ONCE if args.quick else AT_ONCE
    args.at_once = args.at_once or usual
    return args


def hold(case: Case, condition: str) -> None:
    with ExitStack() as cleanup:
        job = Job(case, condition, cleanup)
        print(f"Expect {case.expectation}. It runs in {job.root} until Ctrl-C.", file=sys.stderr)
        print(job.pid, flush=True)
        while not interrupted.wait(1):
            job.check_alive()


def evenly_mixed(runs: list[tuple[Case, str]]) -> list[tuple[Case, str]]:
    """So that the load stays the same from start to end."""
    places: dict[tuple[Case, str], float] = {}
    for spins in (True, False):
        alike = [(case, condition) for case, condition in runs if case.likely_spins == spins]
        random.Random(0).shuffle(alike)
        places |= {each: index / len(alike) for index, each in enumerate(alike)}
    return sorted(runs, key=places.__getitem__)


def measure(args: argparse.Namespace) -> bool:
    """Whether every case ran, and every inspection answered."""
    period_s, ticks_s = (QUICK_PERIOD_S, QUICK_TICKS_S) if args.quick else (PERIOD_S, TICKS_S)
    period_s = args.period or period_s
    plan = Plan(period_s, ticks_s, args.keep, len(args.conditions) * len(ticks_s) > 1)
    gate = Gate(args.starting)
    if args.keep:
        args.keep.mkdir(parents=True, exist_ok=True)
    order = evenly_mixed([(case, each) for case in args.cases for each in args.conditions])
    with ThreadPoolExecutor(args.at_once) as pool:
        runs = [pool.submit(run, case, condition, plan, gate) for case, condition in order]
        try:
            for count, done in enumerate(as_completed(runs), 1):
                trial = done.result()
                if not args.quick:
                    states = ", ".join(answer.state for answer in trial.answers)
                    line = f"{trial.case.name}, {trial.condition}: {trial.broken or states}"
                    print(f"{count}/{len(runs)} {line}", file=sys.stderr)
        finally:
            interrupted.set()
    trials = [done.result() for done in runs]
    print(report(trials, plan, gate.most_at_once, CORES))
    has_errors = any(answer.state == ERROR for trial in trials for answer in trial.answers)
    return not (has_errors or any(trial.broken for trial in trials))


def main() -> int:
    args = arguments()
    if args.list:
        for case in args.cases:
            print(f"{case.full_name:64}{case.expectation}")
        return 0
    build(args.cases)
    catch_interrupts()
    adopt_orphans()
    try:
        if args.hold:
            hold(args.cases[0], args.conditions[0])
            return 0
        return 0 if measure(args) else 1
    except BrokenCaseError as error:
        raise SystemExit(f"{args.hold}: {error}") from None
    except InterruptError:
        return 130
    finally:
        end_descendants()


if __name__ == "__main__":
    sys.exit(main())
