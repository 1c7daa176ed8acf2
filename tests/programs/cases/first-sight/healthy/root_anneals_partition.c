// Rank 0 anneals a small partition for hours, while rank 1 waits for it in MPI_Waitall.
// Run: $OPENMPI_TCP $PROGRAM | tee partition.log
// State: progressing
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    static int owner[256];
    int rank;
    MPI_Request request;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    puts("READY");
    fflush(stdout);
    for (long move = 0; rank == 0 && move < 1000000000000; move++) {
        int cell = rand() % 256;
        int left = owner[(cell + 255) % 256], right = owner[(cell + 1) % 256];
        int agree = (owner[cell] == left) + (owner[cell] == right);
        if (agree < 2 || rand() % 1000 == 0) owner[cell] ^= 1;
    }
    MPI_Ibcast(owner, 256, MPI_INT, 0, MPI_COMM_WORLD, &request);
    MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
    MPI_Finalize();
}
