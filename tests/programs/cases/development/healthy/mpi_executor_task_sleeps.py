# A worker of mpi4py's executor sleeps in a built-in function, so it shows no line of the user's.
# Run: $OPENMPI python3 $PROGRAM
# State: idle
import time

from mpi4py.futures import MPICommExecutor

with MPICommExecutor() as executor:
    if executor is not None:
        print("READY")
        executor.submit(time.sleep, 3600).result()
