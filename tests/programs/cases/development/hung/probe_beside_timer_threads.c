// Both ranks probe for a message, beside timer threads that may not call MPI.
// Run: $MPICH $PROGRAM
// State: stuck or idle
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static _Atomic long ticks;

static void *count_ticks(void *unused) {
    for (;; ticks++) usleep(250000);
    return unused;
}

int main(void) {
    int level;
    pthread_t timer;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level);
    for (int i = 0; i < 5; i++) pthread_create(&timer, NULL, count_ticks, NULL);
    puts("READY");
    fflush(stdout);
    MPI_Probe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); // FAULT
    return MPI_Finalize();
}
