# The master counts its stop message as a task, and awaits a reply from a worker that has left.
# Run: $OPENMPI python3 $PROGRAM
# State: stuck
from mpi4py import MPI

world = MPI.COMM_WORLD
if world.rank == 0:
    for task in [1, 2, 3, None]:
        world.send(task, dest=1)
        if task is None:
            print("READY")
        print(world.recv(source=MPI.ANY_SOURCE))  # FAULT
else:
    while (task := world.recv(source=0)) is not None:
        world.send(task**2, dest=0)
