# The ranks walk a set of field names, whose order differs between them, and swap one at a time.
# Run: $OPENMPI_TCP sh -c 'PYTHONHASHSEED=$((OMPI_COMM_WORLD_RANK + 1)) exec python3 "$0"' $PROGRAM
# State: stuck
import numpy as np
from mpi4py import MPI

TAGS = {"density": 1, "pressure": 2, "energy": 3, "salinity": 4, "vorticity": 5, "tracer": 6}

world = MPI.COMM_WORLD
peer = 1 - world.rank
edge, ghost = np.ones(256), np.empty(256)
world.Barrier()
print("READY", flush=True)
for field in set(TAGS):
    world.Sendrecv(edge, peer, TAGS[field], ghost, peer, TAGS[field])  # FAULT
