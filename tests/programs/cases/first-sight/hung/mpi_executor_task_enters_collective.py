# A task of mpi4py's executor calls a routine that reduces over all ranks, but it runs on only one.
# Run: $OPENMPI python3 $PROGRAM
# State: stuck
from mpi4py import MPI
from mpi4py.futures import MPICommExecutor


def total_energy(spacing):
    local = sum(1 / (spacing * atom) ** 6 for atom in range(1, 1000))
    print("READY", flush=True)
    return MPI.COMM_WORLD.allreduce(local)  # FAULT


with MPICommExecutor() as executor:
    if executor is not None:
        print(list(executor.map(total_energy, [1.0, 1.1, 1.2])))
