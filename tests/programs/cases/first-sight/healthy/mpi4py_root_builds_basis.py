# Rank 0 solves one eigenproblem after another, while rank 1 waits for its share of the result.
# Run: OMP_NUM_THREADS=1 /usr/bin/time $OPENMPI python3 $PROGRAM
# State: progressing
import numpy as np
from mpi4py import MPI

world = MPI.COMM_WORLD
spectra = None
print("READY", flush=True)
if world.rank == 0:
    generator, spectra = np.random.default_rng(1), np.zeros((2, 200))
    for _ in range(10**8):
        matrix = generator.normal(size=(400, 400))
        spectra += np.linalg.eigvalsh(matrix + matrix.T).reshape(2, 200)
world.Scatter(spectra, np.empty(200))
