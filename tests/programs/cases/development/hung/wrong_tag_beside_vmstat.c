// Rank 1 waits for a tag that rank 0 never uses, and the script logs memory use meanwhile.
// Run: vmstat 2 >memory.log & $OPENMPI $PROGRAM
// State: stuck
#include <mpi.h>
#include <stdio.h>

enum { HALO = 7, RESIDUAL = 8 };

int main(void) {
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    double residual = 1;
    puts("READY");
    fflush(stdout);
    if (rank == 0) MPI_Ssend(&residual, 1, MPI_DOUBLE, 1, HALO, MPI_COMM_WORLD); // FAULT
    else MPI_Recv(&residual, 1, MPI_DOUBLE, 0, RESIDUAL, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
