#!/usr/bin/env python3
"""Whether `scull inspect` names a rank that has a quarter more work, and none of even ranks."""

import argparse
import os
import signal
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

from harness import REPOSITORY, SCULL, free_address, json_of, output_of, show, wait_until

LOADS = REPOSITORY / "tests/programs/loads"
MELT = """units lj
lattice fcc 0.8
region box block 0 36 0 8 0 8
processors 2 1 1
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 2.0 1234
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0
fix motion all nve
balance 0.5 x ${cut}
shell echo READY
run 10000000
"""


def scripts(extra: float) -> dict[str, str]:
    """In each, rank 1 has so much more work than rank 0."""
    address, port = free_address().split(":")
    torch = f"MASTER_ADDR={address} MASTER_PORT={port} GLOO_SOCKET_IFNAME=lo WORLD_SIZE=2"
    open_mpi = "mpirun.openmpi --allow-run-as-root --use-hwthread-cpus --bind-to hwthread -n 2"
    return {
        "LAMMPS, Open MPI": f"{open_mpi} lmp -log none -var cut {1 / (2 + extra)} -in melt.lmp",
        "Jacobi, MPICH": f"mpiexec.mpich -launcher fork -bind-to hwthread -n 2 ./jacobi {extra}",
        "PyTorch, gloo": f"for r in 0 1; do RANK=$r {torch} /usr/bin/python3 {LOADS}/ddp.py {extra}"
        " & done; wait",
    }


def named(script: str, folder: Path, period: str) -> str:
    log = folder / "output"
    with (
        log.open("w") as file,
        subprocess.Popen(
            ["bash", "-c", script], cwd=folder, stdout=file, stderr=file, start_new_session=True
        ) as job,
    ):
        try:
            wait_until("its ranks", lambda: "READY" in log.read_text() or job.poll() is not None)
            answer = json_of([SCULL, "--json", "inspect", "--pid", str(job.pid), "--for", period])
        finally:
            os.killpg(job.pid, signal.SIGTERM)
    if not answer["balance"]:
        return "not measured"
    straggler = answer["balance"]["straggler"]
    return f"rank {straggler['rank']}" if straggler else "nobody"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=20)
    parser.add_argument("--for", dest="period", default="10s")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "melt.lmp").write_text(MELT)
        output_of(["mpicc.mpich", "-O2", LOADS / "jacobi.c", "-o", folder / "jacobi"])
        for program in scripts(0):
            for kind, extra in [("rank 1 has a quarter more", 0.25), ("even", 0)]:
                runs = range(options.runs)
                names = (named(scripts(extra)[program], folder, options.period) for _ in runs)
                show({"program": program, "work": kind, "named": Counter(names)})


if __name__ == "__main__":
    main()
