// Rank 0 reads its input from the script's driver, which waits for a remote service.
// Outside: python3 $OUTSIDE/slow_service.py
// Run: cat </dev/tcp/127.0.0.1/$PORT | $OPENMPI $PROGRAM
// State: idle
#include <mpi.h>
#include <stdio.h>

int main(void) {
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    char command[80] = "";
    puts("READY");
    fflush(stdout);
    if (rank == 0 && !fgets(command, sizeof command, stdin)) MPI_Abort(MPI_COMM_WORLD, 1);
    MPI_Bcast(command, sizeof command, MPI_CHAR, 0, MPI_COMM_WORLD);
    return MPI_Finalize();
}
