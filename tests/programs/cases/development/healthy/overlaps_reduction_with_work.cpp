// Rank 0 tests a reduction between sweeps, and rank 1 joins it only after a long series.
// Run: $MPICH_TCP $PROGRAM
// State: progressing
#include <cmath>
#include <iostream>
#include <mpi.h>

int main(int argc, char **argv) {
    int rank, done = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    std::cout << "READY" << std::endl;
    double part = 0, total, spare = 0;
    for (long n = 1; rank == 1 && n < 10'000'000'000'000; n++)
        part += std::sin(n) / n;
    MPI_Request request;
    MPI_Iallreduce(&part, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD, &request);
    while (!done) {
        for (int n = 0; n < 1000; n++)
            spare = std::cos(spare + n);
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    }
    std::cout << total + spare << std::endl;
    return MPI_Finalize();
}
