// Each rank refines a sum a little between calls of MPI_Iprobe, where it spends most of its time.
// Run: $OPENMPI $PROGRAM
// State: progressing
#include <mpi.h>
#include <stdio.h>

int main(void) {
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    puts("READY");
    fflush(stdout);
    double quarter_pi = 0;
    int is_told_to_stop = 0;
    for (long term = 0; !is_told_to_stop; term++) {
        quarter_pi += (term % 2 ? -1.0 : 1.0) / (2 * term + 1);
        MPI_Iprobe(MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, &is_told_to_stop, MPI_STATUS_IGNORE);
    }
    printf("%f\n", 4 * quarter_pi);
    return MPI_Finalize();
}
