# Both ranks wait to receive, and a timer thread of rank 0 will send to them in an hour.
# Run: $OPENMPI python3 $PROGRAM
# State: idle
import threading

from mpi4py import MPI

world = MPI.COMM_WORLD


def start_next_cycle():
    for rank in range(world.size):
        world.send("go", rank)


if world.rank == 0:
    threading.Timer(3600, start_next_cycle).start()
print("READY")
print(world.recv(source=0))
