// The grid is so small that both ranks spend nearly all of their time in persistent requests.
// Run: time $MPICH_TCP $PROGRAM
// State: progressing
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    double edge = 0, ghost = 0, velocity = 0;
    int rank;
    MPI_Request halo[2];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    edge = rank;
    MPI_Recv_init(&ghost, 1, MPI_DOUBLE, 1 - rank, 7, MPI_COMM_WORLD, &halo[0]);
    MPI_Send_init(&edge, 1, MPI_DOUBLE, 1 - rank, 7, MPI_COMM_WORLD, &halo[1]);
    puts("READY");
    fflush(stdout);
    for (long step = 0; step < 100000000000; step++) {
        MPI_Status statuses[2];
        MPI_Startall(2, halo);
        MPI_Waitall(2, halo, statuses);
        velocity += 0.01 * (ghost - edge);
        edge += 0.01 * velocity;
    }
    MPI_Finalize();
}
