// Rank 0 enters a barrier with a window locked, and rank 1 needs that lock to get there.
// Run: $OPENMPI $PROGRAM
// State: stuck
#include <mpi.h>
#include <stdio.h>

int main(void) {
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int *counter, one = 1;
    MPI_Win window;
    MPI_Win_allocate(sizeof one, sizeof one, MPI_INFO_NULL, MPI_COMM_WORLD, &counter, &window);
    if (rank == 0) MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window); // FAULT
    MPI_Barrier(MPI_COMM_WORLD);
    puts("READY");
    fflush(stdout);
    if (rank == 1) {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
        MPI_Put(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
        MPI_Win_unlock(0, window);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
