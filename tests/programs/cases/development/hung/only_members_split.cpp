// Only the rank that will write output calls the split that makes the writers' communicator.
// Run: $OPENMPI_TCP $PROGRAM
// State: stuck
// Source: https://github.com/glotzerlab/hoomd-blue/issues/54
#include <iostream>
#include <mpi.h>

int main(int argc, char **argv) {
    int rank, go = 1;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        MPI_Comm writers;
        std::cout << "READY" << std::endl;
        MPI_Comm_split(MPI_COMM_WORLD, 0, rank, &writers); // FAULT
        MPI_Send(&go, 1, MPI_INT, 1, 0, MPI_COMM_WORLD);
    } else {
        MPI_Recv(&go, 1, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    return MPI_Finalize();
}
