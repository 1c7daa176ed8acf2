# Only the root calls gather, and the other rank waits for the broadcast that follows.
# Run: $OPENMPI_TCP python3 $PROGRAM
# State: stuck
import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
part, parts = np.ones(8), None
print("READY")
if world.rank == 0:
    parts = world.gather(part)  # FAULT
world.bcast(parts)
