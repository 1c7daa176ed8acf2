// Rank 0 can't open its settings and shuts down politely, while rank 1 awaits their broadcast.
// Run: $MPICH $PROGRAM
// State: stuck
// Source: https://github.com/claudiopica/HiRep/pull/2
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, steps = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0 && !fopen("settings.in", "r")) {
        fputs("no settings.in\nREADY\n", stderr);
        MPI_Finalize(); // FAULT
        return 1;
    }
    MPI_Bcast(&steps, 1, MPI_INT, 0, MPI_COMM_WORLD);
    return MPI_Finalize();
}
