// Both ranks send a message that is too large to buffer before either receives.
// Run: $OPENMPI $PROGRAM
// State: stuck
// Source: https://github.com/open-mpi/ompi/issues/1669
#include <mpi.h>
#include <stdio.h>

enum { CELLS = 200000 };
static double mine[CELLS], theirs[CELLS];

int main(void) {
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    puts("READY");
    fflush(stdout);
    MPI_Send(mine, CELLS, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD); // FAULT
    MPI_Recv(theirs, CELLS, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
