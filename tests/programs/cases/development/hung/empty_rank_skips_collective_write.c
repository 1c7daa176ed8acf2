// A rank with no data skips a collective write, and goes on to a barrier.
// Run: $MPICH $PROGRAM
// State: stuck
#include <mpi.h>
#include <stdio.h>

int main(void) {
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    double particles[100] = {0};
    int count = rank == 0 ? 100 : 0;
    MPI_File file;
    int mode = MPI_MODE_CREATE | MPI_MODE_WRONLY;
    MPI_File_open(MPI_COMM_WORLD, "particles.dat", mode, MPI_INFO_NULL, &file);
    puts("READY");
    fflush(stdout);
    if (count > 0) // FAULT
        MPI_File_write_at_all(file, 0, particles, count, MPI_DOUBLE, MPI_STATUS_IGNORE);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
