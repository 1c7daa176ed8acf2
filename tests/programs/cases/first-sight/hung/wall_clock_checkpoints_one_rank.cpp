// Each rank decides by its own clock that a restart file is due, and only one of them opens it.
// Run: $OPENMPI $PROGRAM 2>&1 | tee run.log
// State: stuck
// Source: https://github.com/IAS-Astrophysics/athenak/issues/572
#include <chrono>
#include <iostream>
#include <mpi.h>
#include <thread>

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    // Rank 1 takes longer to build its mesh, so its clock starts later.
    if (rank == 1) std::this_thread::sleep_for(8s);
    const auto started = Clock::now();
    double step = 0.1;
    do {
        MPI_Allreduce(MPI_IN_PLACE, &step, 1, MPI_DOUBLE, MPI_MIN, MPI_COMM_WORLD);
    } while (Clock::now() - started < 4s); // FAULT
    std::cout << "READY" << std::endl;
    MPI_File restart;
    MPI_File_open(MPI_COMM_WORLD, "restart.bin", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL,
                  &restart);
    MPI_File_close(&restart);
    MPI_Finalize();
}
