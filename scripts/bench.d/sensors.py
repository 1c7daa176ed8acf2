#!/usr/bin/env python3
"""Outliers among 10,000 simulated nodes of 100 sensors, from one table, beside pandas."""

import csv
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from harness import SCULL, json_of, median_seconds, show

NODES, SENSORS, KINDS, PLANTED = 10_000, 100, 4, 50
TURNS = 21
# Each sensor's name, unit, middle and spread.
FAMILIES = [
    *[("Temp", "degrees C", 45, 2)] * 5,
    *[("Fan", "RPM", 8000, 450)] * 2,
    *[("Voltage", "Volts", 12, 0.15)] * 2,
    ("Power", "Watts", 300, 30),
]


def write(path: Path) -> set[str]:
    """Gives the nodes that were made hot."""
    dice, nodes = np.random.default_rng(1), np.array([f"n{it:05}" for it in range(NODES)])
    hot, columns = dice.choice(NODES, PLANTED, replace=False), []
    for sensor in range(SENSORS):
        name, unit, middle, spread = FAMILIES[sensor % len(FAMILIES)]
        values = middle + spread * dice.normal(size=NODES).clip(-3, 3)
        values[hot] += 25 * (sensor == 0)
        own = {"sensor": f"{name} {sensor}", "value": values.round(2), "unit": unit}
        columns.append(pd.DataFrame({"node": nodes, "kind": np.arange(NODES) % KINDS, **own}))
    pd.concat(columns).sort_index(kind="stable").to_csv(path, index=False)
    return set(nodes[hot])


def by_pandas(path: Path) -> set[str]:
    table = pd.read_csv(path, dtype={"sensor": "category", "unit": "category"})
    peers = [table.kind, table.sensor]
    distance = (table.value - table.value.groupby(peers).transform("median")).abs()
    sigma = 1.4826 * distance.groupby(peers).transform("median")
    return set(table.node[distance > 5 * sigma])


def each_its_own_kind(path: Path, nodes: int) -> float:
    rows = (f"n{it},k{it},Temp {sensor},40\n" for it in range(nodes) for sensor in range(10))
    path.write_text("node,kind,sensor,value\n" + "".join(rows))
    return median_seconds(lambda: by_scull(path, "auto"), TURNS)


def by_scull(path: Path, engine: str) -> set[str]:
    found = json_of([SCULL, "--json", "nodes", "sensors", path, f"--engine={engine}"])
    return {it["node"] for it in found["outliers"]}


def in_turns(path: Path, hot: set[str]) -> dict[str, object]:
    """Taking turns, all meet the same load on the machine."""
    finders: dict[str, Callable[[], set[str]]] = {
        "pandas": lambda: by_pandas(path),
        "descriptive": lambda: by_scull(path, "descriptive"),
        "auto": lambda: by_scull(path, "auto"),
    }
    turns = [[median_seconds(find, 1) for find in finders.values()] for _ in range(TURNS)]
    results: dict[str, object] = {}
    for (name, find), seconds in zip(finders.items(), np.median(turns, axis=0), strict=True):
        found = find()
        counts = {"planted": len(found & hot), "others": len(found - hot)}
        results[name] = {"seconds": round(seconds, 3), **counts}
    return results


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "sensors.csv"
        hot = write(path)
        show(in_turns(path, hot))
        table = pd.read_csv(path)
        table.to_csv(path, index=False, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\r\n")
        show({"with quotes and CRLF": in_turns(path, hot)})
        table.assign(time="2026-03-01T14:30:00").to_csv(path, index=False)
        show({"with times": in_turns(path, hot)})
        show({"each its own kind": {it: each_its_own_kind(path, it) for it in [1010, 10_100]}})


if __name__ == "__main__":
    main()
