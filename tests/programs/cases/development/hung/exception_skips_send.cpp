// Rank 1 catches an exception that skipped its send, and rank 0 waits for all of its requests.
// Run: $OPENMPI_TCP $PROGRAM
// State: stuck
#include <iostream>
#include <mpi.h>
#include <stdexcept>
#include <vector>

int main() {
    int rank;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    std::vector<double> edge(4);
    std::cout << "READY" << std::endl;
    try {
        if (rank == 1) {
            edge.at(4) = 1; // FAULT
            MPI_Send(edge.data(), 4, MPI_DOUBLE, 0, 0, MPI_COMM_WORLD);
        } else {
            MPI_Request request;
            MPI_Irecv(edge.data(), 4, MPI_DOUBLE, 1, 0, MPI_COMM_WORLD, &request);
            MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
        }
    } catch (const std::out_of_range &error) {
        std::cerr << error.what() << '\n';
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
