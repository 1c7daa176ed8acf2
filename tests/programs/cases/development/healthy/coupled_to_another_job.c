// The ranks have connected to another job, and wait for the fields that it sends in an hour.
// Outside: ompi-server --no-daemonize --report-uri server.uri &
//     until test -s server.uri; do sleep 0.2; done;
//     $OPENMPI_TCP --ompi-server file:server.uri $PROGRAM ocean
// Run: $OPENMPI_TCP --ompi-server file:server.uri $PROGRAM
// State: idle
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(int count, char **arguments) {
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    char port[MPI_MAX_PORT_NAME] = "";
    double temperature = 280;
    MPI_Comm other;
    if (count > 1) {
        if (rank == 0) {
            MPI_Open_port(MPI_INFO_NULL, port);
            MPI_Publish_name("ocean", MPI_INFO_NULL, port);
            puts("READY");
            fflush(stdout);
        }
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
        sleep(3600);
        MPI_Send(&temperature, 1, MPI_DOUBLE, rank, 0, other);
    } else {
        if (rank == 0) MPI_Lookup_name("ocean", MPI_INFO_NULL, port);
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other);
        puts("READY");
        fflush(stdout);
        MPI_Recv(&temperature, 1, MPI_DOUBLE, rank, 0, other, MPI_STATUS_IGNORE);
    }
    return MPI_Finalize();
}
