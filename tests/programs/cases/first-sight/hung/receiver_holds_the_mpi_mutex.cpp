// A mutex serialises MPI calls. Each rank's listener holds it in a receive, so nobody can send.
// Run: $OPENMPI $PROGRAM
// State: stuck
#include <future>
#include <iostream>
#include <mpi.h>
#include <mutex>
#include <thread>

int main(int argc, char **argv) {
    int rank, provided, request = 1;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_SERIALIZED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    std::mutex mpi_calls;
    std::promise<void> listening;
    std::thread listener([&] {
        int task;
        std::lock_guard<std::mutex> guard(mpi_calls);
        listening.set_value();
        MPI_Recv(&task, 1, MPI_INT, MPI_ANY_SOURCE, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE); // FAULT
    });
    listening.get_future().wait();
    std::cout << "READY" << std::endl;
    {
        std::lock_guard<std::mutex> guard(mpi_calls);
        MPI_Send(&request, 1, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD);
    }
    listener.join();
    MPI_Finalize();
}
