#!/usr/bin/env python3
"""The agent's whole tick on 10,000 simulated nodes and on ten times that, at its real period.

The power comes from a real VictoriaMetrics. Slurm's commands are stand-ins, and are not counted.
"""

import argparse
import json
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

from harness import (
    SCULL,
    cpu_seconds,
    fetch,
    free_address,
    json_of,
    megabytes,
    metric,
    output_of,
    running,
    show,
    wait_until,
)
from stand_in import World

TICK_S = 60
TICKS_BEHIND, TICKS_AHEAD = 120, 30
OUTAGE_S = 1800


def idle_watts(node: int, at: int) -> int:
    """With some noise, since the agent distrusts a reading that never changes."""
    return 70 + (at // TICK_S + node) * 7 % 5


def load_power(world: World, server: str, now: int, has_outage: bool = False) -> None:
    """Also that of the minutes to come, so that loading takes nothing from the agent."""
    first, last = now - TICKS_BEHIND * TICK_S, now + TICKS_AHEAD * TICK_S
    samples = defaultdict(list)
    for job in world.jobs(first, last):
        begins = max(first, job.start + -job.start % TICK_S)
        times = range(begins, min(last, job.end), TICK_S)
        for node in range(job.first_node, job.first_node + job.nodes):
            samples[node].append((job, times))
    lines = []
    for node, spells in samples.items():
        labels = {"__name__": "watts", "node": f"n{node:06}", "instance": f"n{node:06}-bmc:9290"}
        values = [
            idle_watts(node, at) if has_outage and at > now - OUTAGE_S else job.watts(node, at)
            for job, times in spells
            for at in times
        ]
        stamps = [1000 * at for _, times in spells for at in times]
        lines.append(json.dumps({"metric": labels, "values": values, "timestamps": stamps}))
        if len(lines) == 2000 or node == len(samples) - 1:
            fetch(f"http://{server}/api/v1/import", "\n".join(lines).encode())
            lines.clear()
    fetch(f"http://{server}/internal/force_flush")


def configure(folder: Path, server: str, metrics: str, more: str = "") -> list[str | Path]:
    (folder / "scull.toml").write_text(
        f"""state_dir = "{folder}/state"
        levels.default = "balanced"
        metrics.listen = "{metrics}"
        power = {{ source = "prometheus", url = "http://{server}", metric = "watts" }}
        {more}"""
    )
    return [SCULL, "--config", folder / "scull.toml"]


def victoria_metrics(folder: Path, address: str) -> list[str | Path]:
    options = [f"-storageDataPath={folder}/series", f"-httpListenAddr={address}"]
    return ["victoria-metrics", *options, "-search.maxQueryDuration=5m", "-memory.allowedBytes=2GB"]


def measure(share: float, history_days: int, ticks: int, has_outage: bool) -> dict[str, object]:
    now = int(time.time()) // TICK_S * TICK_S
    world = World(share, now - history_days * 86_400, TICK_S, 30, 720)
    server, metrics = free_address(), free_address()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        environment, scull = world.install(folder), configure(folder, server, metrics)
        (folder / "jobs.txt").write_text(world.history(now))
        stored = json_of([*scull, "--json", "import", folder / "jobs.txt"])["jobs"]
        with running(victoria_metrics(folder, server), folder / "server.log"):
            wait_until("the server", lambda: metric(server, "vm_app_uptime_seconds"))
            load_power(world, server, now, has_outage)
            with running([*scull, "agent"], folder / "agent.log", environment) as agent:

                def after_tick(number: int) -> dict[str, float]:
                    count = "scull_tick_duration_seconds_count"
                    wait_until("a tick", lambda: metric(metrics, count) >= number, 2)
                    time.sleep(TICK_S - 5 - time.time() % TICK_S % (TICK_S - 5))
                    return {
                        "cpu_s": cpu_seconds(agent),
                        "server": metric(server, 'vm_http_requests_total{path="/api/v1/query'),
                        **Counter((folder / "calls").read_text().split()),
                    }

                # The first ticks fetch the past, and record every step that has already hung.
                before, after = after_tick(3), after_tick(3 + ticks)
                calls = {name: (it - before.get(name, 0)) / ticks for name, it in after.items()}
                cpu_s = calls.pop("cpu_s")
                if metric(metrics, "scull_failing"):
                    raise SystemExit((folder / "agent.log").read_text())
                return {
                    "nodes": sum(world.sizes()),
                    "jobs_in_history": stored,
                    "steps_scored": metric(metrics, 'scull_steps{state="scored"}'),
                    "decisions": len(json.loads(output_of([*scull, "--json", "decisions"]))),
                    "cpu_s_a_tick": round(cpu_s, 3),
                    "percent_of_a_core": round(100 * cpu_s / TICK_S, 2),
                    "peak_megabytes": megabytes(agent, "VmHWM"),
                    "calls_a_tick": calls,
                }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ticks", type=int, default=5)
    parser.add_argument("--history-days", type=int, default=1)
    parser.add_argument("--shares", type=float, nargs="+", default=[1, 10], help="of 10,000 nodes")
    parser.add_argument("--outage", action="store_true", help="every node has fallen idle")
    asked = parser.parse_args()
    for share in asked.shares:
        show(measure(share, asked.history_days, asked.ticks, asked.outage))


if __name__ == "__main__":
    main()
