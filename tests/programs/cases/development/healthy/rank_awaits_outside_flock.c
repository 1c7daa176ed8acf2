// Rank 0 waits for a file lock that another job holds, and rank 1 is in a barrier.
// Outside: flock catalogue.lock -c 'echo READY; sleep 3600'
// Run: $MPICH $PROGRAM
// State: idle
#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <sys/file.h>

int main(void) {
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    puts("READY");
    fflush(stdout);
    if (rank == 0) flock(open("catalogue.lock", O_RDWR), LOCK_EX);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
