# mpi4py's executor works off a long list of tiny tasks, while the main thread awaits the last one.
# Run: $OPENMPI python3 $PROGRAM
# State: progressing
from mpi4py.futures import MPICommExecutor

with MPICommExecutor() as executor:
    if executor is not None:
        print("READY")
        while True:
            futures = [executor.submit(abs, number) for number in range(100_000)]
            futures[-1].result()
