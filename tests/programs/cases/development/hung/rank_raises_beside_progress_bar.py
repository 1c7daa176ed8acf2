# Rank 0 raises and goes to MPI_Finalize. Rank 1 waits in a reduction, with a tqdm bar open.
# Run: $OPENMPI python3 $PROGRAM
# State: stuck
# Suspect: 0
from mpi4py import MPI
from tqdm import tqdm

world = MPI.COMM_WORLD
weights = [4, 2, 1, world.rank, 1]
print("READY")
for weight in tqdm(weights):
    world.allreduce(1 / weight)  # FAULT
