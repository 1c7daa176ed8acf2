// After a regrid the ranks restart only the first of their persistent requests, the receive.
// Run: time $OPENMPI $PROGRAM
// State: stuck
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    static double edge[512], ghost[512];
    int rank;
    MPI_Request halo[2];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Recv_init(ghost, 512, MPI_DOUBLE, 1 - rank, 7, MPI_COMM_WORLD, &halo[0]);
    MPI_Send_init(edge, 512, MPI_DOUBLE, 1 - rank, 7, MPI_COMM_WORLD, &halo[1]);
    int neighbours = 1, active = 2 * neighbours;
    puts("READY");
    fflush(stdout);
    for (int step = 0; step < 1000; step++) {
        if (step == 20) active = neighbours;
        MPI_Startall(active, halo);
        MPI_Waitall(active, halo, MPI_STATUSES_IGNORE); // FAULT
        for (int cell = 0; cell < 512; cell++) edge[cell] = (edge[cell] + ghost[cell] + 1) / 2;
    }
    MPI_Finalize();
}
