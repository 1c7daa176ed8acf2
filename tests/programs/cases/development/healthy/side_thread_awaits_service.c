// Both main threads wait to receive. A side thread will send when a remote service answers.
// Outside: python3 $OUTSIDE/slow_service.py
// Run: $OPENMPI $PROGRAM
// State: idle
#include <arpa/inet.h>
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void *relay(void *unused) {
    struct sockaddr_in address = {AF_INET, htons(atoi(getenv("PORT"))), {htonl(INADDR_LOOPBACK)}};
    int service = socket(AF_INET, SOCK_STREAM, 0);
    char answer;
    if (connect(service, (struct sockaddr *)&address, sizeof address)) abort();
    puts("READY");
    fflush(stdout);
    if (read(service, &answer, 1) != 1) abort();
    for (int rank = 0; rank < 2; rank++) MPI_Send(&answer, 1, MPI_CHAR, rank, 0, MPI_COMM_WORLD);
    return unused;
}

int main(void) {
    int level, rank;
    char answer;
    pthread_t thread;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) pthread_create(&thread, NULL, relay, NULL);
    MPI_Recv(&answer, 1, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
