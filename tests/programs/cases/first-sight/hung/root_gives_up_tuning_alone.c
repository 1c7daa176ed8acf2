// Rank 0 gives up on tuning and goes on with defaults, while rank 1 waits for the tuned cutoff.
// Run: $MPICH_TCP $PROGRAM 2>&1 | tee md.log
// State: stuck
// Source: https://github.com/scafacos/scafacos/pull/36
#include <mpi.h>
#include <stdio.h>

static int tune(int rank, double tolerance, double *cutoff) {
    if (rank == 0) {
        while (1 / (*cutoff * *cutoff) > tolerance)
            if ((*cutoff += 0.5) > 50) return -1;
    }
    MPI_Bcast(cutoff, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD); // FAULT
    return 0;
}

int main(int argc, char **argv) {
    int rank;
    double cutoff = 1, energy = 1, energies[2];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    puts("READY");
    fflush(stdout);
    if (tune(rank, 1e-12, &cutoff) != 0) fputs("Tuning failed, so the defaults apply.\n", stderr);
    MPI_Gather(&energy, 1, MPI_DOUBLE, energies, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
    MPI_Finalize();
}
