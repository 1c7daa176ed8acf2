# Rank 0 waits for a steering client on a named Unix socket, and rank 1 waits for its command.
# Run: $OPENMPI_TCP python3 $PROGRAM | tee steering.log
# State: idle
from multiprocessing.connection import Listener

from mpi4py import MPI

world = MPI.COMM_WORLD
command = None
if world.rank == 0:
    with Listener("steering.sock") as listener:
        print("READY", flush=True)
        command = listener.accept().recv_bytes()
print(world.bcast(command))
