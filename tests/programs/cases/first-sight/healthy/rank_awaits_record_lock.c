// Rank 1 holds a mutex while it waits for another job's lock on a file. Rank 0 is in a reduction.
// Outside: python3 $OUTSIDE/record_lock_holder.py
// Run: $MPICH $PROGRAM
// State: idle
#include <fcntl.h>
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>

static pthread_mutex_t cache = PTHREAD_MUTEX_INITIALIZER;

int main(int argc, char **argv) {
    int rank, entries = 1;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    puts("READY");
    fflush(stdout);
    if (rank == 1) {
        struct flock whole_file = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
        pthread_mutex_lock(&cache);
        if (fcntl(open("cache.lock", O_RDWR), F_SETLKW, &whole_file) != 0) perror("cache.lock");
        pthread_mutex_unlock(&cache);
    }
    MPI_Allreduce(MPI_IN_PLACE, &entries, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Finalize();
}
