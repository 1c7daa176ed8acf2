// Each rank tests for a message that never comes, says so, and sleeps. A timer is an open wait.
// Run: $OPENMPI $PROGRAM
// State: idle or progressing
#include <mpi.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    puts("READY");
    fflush(stdout);
    for (int has_come = 0; !has_come; sleep(1)) {
        MPI_Iprobe(1 - rank, 0, MPI_COMM_WORLD, &has_come, MPI_STATUS_IGNORE); // FAULT
        puts("no boundary data yet");
        fflush(stdout);
    }
    return MPI_Finalize();
}
