# The sampler on rank 0 raises without closing its pool, and the worker waits for another task.
# Run: $OPENMPI python3 $PROGRAM 2>&1 | tee sampler.log
# State: stuck
# Source: https://github.com/adrn/schwimmbad/issues/23
import math

from mpi4py import MPI

world = MPI.COMM_WORLD
if world.rank == 1:
    while (width := world.recv(source=0)) is not None:  # FAULT
        world.send(1 / width**2, dest=0)
else:
    print("READY", flush=True)
    for step in range(1000):
        world.send(1.0 + step, dest=1)
        likelihood = math.log(world.recv(source=1) - 1e-4)
    world.send(None, dest=1)
