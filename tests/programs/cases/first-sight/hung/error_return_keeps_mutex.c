// A compression routine returns an error with its mutex held, and rank 1 then calls it again.
// Run: $MPICH $PROGRAM
// State: stuck
// Suspect: 1
// Source: https://github.com/Blosc/c-blosc/issues/251
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>

static pthread_mutex_t context = PTHREAD_MUTEX_INITIALIZER;

static int compress_block(int bytes, int level) {
    pthread_mutex_lock(&context); // FAULT
    if (level > 9) return -1;
    int packed = bytes / (level + 1);
    pthread_mutex_unlock(&context);
    return packed;
}

int main(int argc, char **argv) {
    int rank, total;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    puts("READY");
    fflush(stdout);
    int packed = compress_block(1 << 20, 9 + rank);
    if (packed < 0) packed = compress_block(1 << 20, 5);
    MPI_Allreduce(&packed, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    MPI_Finalize();
}
