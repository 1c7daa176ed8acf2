// Both ranks poll a request without sleeping, and give up on it when an hour has passed.
// Run: $MPICH $PROGRAM
// State: idle or progressing
#include <mpi.h>
#include <stdio.h>
#include <time.h>

int main(void) {
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    int hint, has_come = 0;
    MPI_Request request;
    MPI_Irecv(&hint, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, &request);
    puts("READY");
    fflush(stdout);
    for (time_t deadline = time(NULL) + 3600; !has_come && time(NULL) < deadline;)
        MPI_Test(&request, &has_come, MPI_STATUS_IGNORE);
    if (!has_come) MPI_Cancel(&request);
    return MPI_Finalize();
}
