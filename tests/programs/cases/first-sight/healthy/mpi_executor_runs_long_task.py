# Rank 0 waits for a future of mpi4py's executor, while the worker integrates an orbit.
# Run: $OPENMPI python3 $PROGRAM
# State: progressing
from mpi4py.futures import MPICommExecutor


def integrate(steps):
    position, velocity = 1 + 0j, 1.1j
    print("READY", flush=True)
    for _ in range(steps):
        velocity -= 1e-4 * position / abs(position) ** 3
        position += 1e-4 * velocity
    return position


with MPICommExecutor() as executor:
    if executor is not None:
        print(list(executor.map(integrate, [10**12, 10**3])))
