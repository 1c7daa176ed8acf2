// Rank 0 reads records from a slow child, while rank 1 waits for the broadcast of their count.
// Run: $MPICH $PROGRAM
// State: progressing or idle
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, records = 0;
    char line[64];
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        FILE *input = popen("for n in $(seq 900); do echo $n; sleep 4; done", "r");
        fputs("READY\n", stderr);
        while (fgets(line, sizeof line, input))
            records++;
    }
    MPI_Bcast(&records, 1, MPI_INT, 0, MPI_COMM_WORLD);
    return MPI_Finalize();
}
