// Rank 0 looks for the file input.dat until it comes, and the other ranks wait for its broadcast.
// Build: mpicc -g awaits_input.c
#include <mpi.h>
#include <unistd.h>

int main(void) {
    int rank, cells = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    while (rank == 0 && access("input.dat", R_OK)) usleep(100000);
    MPI_Bcast(&cells, 1, MPI_INT, 0, MPI_COMM_WORLD);
    return MPI_Finalize();
}
