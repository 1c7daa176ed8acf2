#!/usr/bin/env python3
"""The agent's memory and store over months of a simulated cluster, on a clock that is stepped."""

import argparse
import json
import tempfile
import time
from pathlib import Path

from harness import SCULL, free_address, megabytes, metric, running, wait_until
from stand_in import World

DAY_S = 86_400


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=150)
    parser.add_argument("--tick", type=int, default=3600, help="in seconds")
    asked, metrics = parser.parse_args(), free_address()
    start = int(time.time()) // DAY_S * DAY_S
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def set_clock(to: int) -> None:
            (folder / "next").write_text(time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(to)))
            (folder / "next").replace(folder / "clock")

        def step_to(now: int) -> None:
            """A step that lands in the tail of a tick is skipped, as after any overrun."""
            set_clock(now)
            skipped_by, last = time.monotonic() + 5, "scull_last_tick_timestamp_seconds"
            while metric(metrics, last) < now and time.monotonic() < skipped_by:
                time.sleep(0.02)
            time.sleep(0.02)

        (folder / "scull.toml").write_text(
            f"""state_dir = "{folder}/state"
            tick = "{asked.tick}s"
            levels.default = "balanced"
            metrics.listen = "{metrics}"
            power.source = "slurm"
            dynamic.keep_power = "7d"
            retention.history = "90d"
            """
        )
        environment = World(0.05, start, asked.tick, 4, 48).install(folder) | {
            "LD_PRELOAD": str(next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"))),
            "FAKETIME_TIMESTAMP_FILE": str(folder / "clock"),
            "FAKETIME_NO_CACHE": "1",
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        }
        set_clock(start)
        command: list[str | Path] = [SCULL, "--config", folder / "scull.toml", "agent"]
        with running(command, folder / "agent.log", environment) as agent:
            wait_until("the agent", lambda: "ready" in (folder / "agent.log").read_text())
            for now in range(start + asked.tick, start + asked.days * DAY_S + 1, asked.tick):
                step_to(now)
                if (now - start) % (10 * DAY_S) == 0:
                    files = (folder / "state").iterdir()
                    figures = {
                        "day": (now - start) // DAY_S,
                        "ticks": metric(metrics, "scull_tick_duration_seconds_count"),
                        "memory_megabytes": megabytes(agent, "VmRSS"),
                        "store_megabytes": round(sum(it.stat().st_size for it in files) / 1e6, 1),
                        "open_files": len(list(Path(f"/proc/{agent}/fd").iterdir())),
                        "decisions": metric(metrics, "scull_decisions_total"),
                        "tasks_failing": metric(metrics, "scull_failing"),
                    }
                    print(json.dumps(figures), flush=True)


if __name__ == "__main__":
    main()
