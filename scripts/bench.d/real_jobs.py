#!/usr/bin/env python3
"""The shipped model and the idle rules on real jobs' CPU use, as it was and with hangs put in."""

import argparse
from itertools import groupby
from typing import Any

from harness import BUILD, json_of

HEADER = """\
| Detector | Level | Wrong notices | Their hours | Wrong stops | Hang, no use | Hang, daemons \
| One core |
|---|---|--:|--:|--:|--:|--:|--:|"""
RACE_HEADER = """\
| Level | Jobs | Wrong stops | The model's delay | The best idle rule's | That rule |
|---|---|--:|--:|--:|---|"""


def caught(hangs: dict[str, Any]) -> str:
    """The share that is stopped, and the minutes by which half were and nine in ten."""
    times = [hangs[key] for key in ("median_minutes", "nine_in_ten_minutes") if hangs[key]]
    return f"{hangs['share']:.0%}" + (f": {' / '.join(map(str, times))} min" if times else "")


def line(row: dict[str, Any]) -> str:
    notices, stops = row["wrong_notices"], row["wrong_stops"]
    cells = [
        row["detector"],
        f"`{row['level']}`",
        f"{notices['jobs']} ({notices['share_of_jobs']:.1%})",
        f"{notices['share_of_hours']:.1%}",
        f"{stops['jobs']} ({stops['share_of_jobs']:.1%})",
        *map(caught, row["hangs"]),
        f"{row['one_core']['share']:.1%}",
    ]
    return f"| {' | '.join(cells)} |"


def race_line(row: dict[str, Any]) -> str:
    cells = [
        f"`{row['level']}`",
        row["sizes"],
        f"{row['wrong_stops']} of {row['good_jobs']:,}",
        f"{row['minutes']:.0f} min",
        f"{row['rule_minutes']:.0f} min" if row["rule"] else "",
        row["rule"] or "Every rule stops more",
    ]
    return f"| {' | '.join(cells)} |"


def show(results: dict[str, Any]) -> None:
    tables = groupby(results["rows"], lambda row: (row["part"], row["jobs"], row["series"]))
    for (part, jobs, series), alike in tables:
        print(
            f"The {part} ({jobs} series), as {series}:\n", HEADER, *map(line, alike), "", sep="\n"
        )
    print("Beside the best idle rule:\n", RACE_HEADER, *map(race_line, results["race"]), sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="a gzipped table of job and cores, a row a minute")
    parser.add_argument("power", help="a table of a steady job's power, which gives the noise")
    parser.add_argument("--model", help="an ONNX model to measure in place of the shipped one")
    args = parser.parse_args()
    model = ["--model", args.model] if args.model else []
    show(json_of([BUILD / "scull-bench", "real-jobs", args.file, args.power, *model]))


if __name__ == "__main__":
    main()
