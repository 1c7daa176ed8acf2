// A rank with no particles to hand over skips its send, but its neighbour always posts a receive.
// Run: $OPENMPI_TCP $PROGRAM | tee particles.log
// State: stuck
// Source: https://github.com/open-mpi/ompi/pull/12269
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    static double leaving[64], arriving[64];
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    puts("READY");
    fflush(stdout);
    for (int step = 0; step < 1000; step++) {
        int count = rank == 0 ? 20 - step : 8, total;
        MPI_Request requests[2] = {MPI_REQUEST_NULL, MPI_REQUEST_NULL};
        MPI_Irecv(arriving, 64, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, &requests[0]);
        if (count > 0)
            MPI_Isend(leaving, count, MPI_DOUBLE, 1 - rank, 0, MPI_COMM_WORLD, &requests[1]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE); // FAULT
        MPI_Allreduce(&count, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    }
    MPI_Finalize();
}
