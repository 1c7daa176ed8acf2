// Rank 0 looks for its input file a thousand times a second, and rank 1 waits for a broadcast.
// Run: $OPENMPI $PROGRAM
// State: idle
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int cells = 0;
    puts("READY");
    fflush(stdout);
    while (rank == 0 && access("forcing.nc", R_OK)) usleep(1000);
    MPI_Bcast(&cells, 1, MPI_INT, 0, MPI_COMM_WORLD);
    return MPI_Finalize();
}
