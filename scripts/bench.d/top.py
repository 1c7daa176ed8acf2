#!/usr/bin/env python3
"""How long `scull top` takes over 20,000 running jobs, from the store and through the agent.

Slurm's commands are stand-ins, and the probes are simulated.
"""

import os
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from harness import BUILD, SCULL, free_address, median_seconds, munged, output_of, running, show
from probes import nodes_of
from stand_in import World

TICK_S = 20


def main() -> None:
    now, address = int(time.time()), free_address()
    world = World(4, now, TICK_S, 100_000, 200_000)
    with tempfile.TemporaryDirectory() as name, munged(Path(name)) as (socket, _):
        folder = Path(name)
        access = f'agent = "{address}", agent_user = "{os.getuid()}", munge_socket = "{socket}"'
        (folder / "remote.toml").write_text(f'state_dir = "{folder}/none"\naccess = {{ {access} }}')
        (folder / "scull.toml").write_text(
            f"""state_dir = "{folder}/state"\ntick = "{TICK_S}s"
            access = {{ listen = "{address}", munge_socket = "{socket}" }}"""
        )
        command: list[str | Path] = [SCULL, "--config", folder / "scull.toml", "agent"]
        options = [f"--agent={address}", f"--agent-uid={os.getuid()}", f"--tick-s={TICK_S}"]
        options += [f"--munge-socket={socket}", "--ticks=3"]
        with running(command, folder / "agent.log", world.install(folder)):
            time.sleep(5)
            probes: list[str | Path] = [BUILD / "scull-bench", "probes", *options]
            subprocess.run(probes, input=nodes_of(world, now), text=True, check=True)
            for config in ["scull.toml", "remote.toml"]:
                top: list[str | Path] = [SCULL, "--config", folder / config, "top"]
                seconds = median_seconds(partial(output_of, top))
                show({"config": config, "seconds": seconds, "top": output_of(top).split("\n")[:4]})


if __name__ == "__main__":
    main()
