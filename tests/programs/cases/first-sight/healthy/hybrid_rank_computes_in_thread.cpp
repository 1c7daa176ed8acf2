// Rank 0 is in a receive, and rank 1's main thread waits for a helper thread that samples.
// Run: $MPICH $PROGRAM
// State: progressing
#include <future>
#include <iostream>
#include <mpi.h>
#include <random>

static double transmitted(long photons) {
    std::mt19937_64 generator(1);
    std::exponential_distribution<double> path(1.0);
    long passed = 0;
    for (long photon = 0; photon < photons; photon++) passed += path(generator) > 3;
    return double(passed) / photons;
}

int main(int argc, char **argv) {
    int rank, provided;
    double share;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    std::cout << "READY" << std::endl;
    if (rank == 0) {
        MPI_Recv(&share, 1, MPI_DOUBLE, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else {
        share = std::async(std::launch::async, transmitted, 1000000000000).get();
        MPI_Send(&share, 1, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
    }
    MPI_Finalize();
}
