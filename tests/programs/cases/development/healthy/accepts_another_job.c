// The ranks have opened a port, and wait in MPI_Comm_accept for another job to connect.
// Run: $OPENMPI_TCP $PROGRAM
// State: idle
#include <mpi.h>
#include <stdio.h>

int main(void) {
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm client;
    if (rank == 0) MPI_Open_port(MPI_INFO_NULL, port);
    puts("READY");
    fflush(stdout);
    MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &client);
    return MPI_Finalize();
}
