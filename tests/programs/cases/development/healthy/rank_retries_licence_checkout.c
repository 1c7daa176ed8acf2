// Rank 1 asks for a licence every half minute, while rank 0 waits at a barrier.
// Run: $OPENMPI $PROGRAM
// State: idle
#include <arpa/inet.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int check_out(void) {
    struct sockaddr_in server = {AF_INET, htons(atoi(getenv("PORT"))), {htonl(INADDR_LOOPBACK)}};
    int link = socket(AF_INET, SOCK_STREAM, 0);
    int failed = connect(link, (struct sockaddr *)&server, sizeof server);
    close(link);
    return !failed;
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    fputs("READY\n", stderr);
    while (rank == 1 && !check_out())
        sleep(30);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
