// Rank 0 checks for another model's boundary file, and rank 1 waits to open the restart file.
// Run: $OPENMPI $PROGRAM 2>&1 | tee run.log
// State: idle
#include <chrono>
#include <filesystem>
#include <iostream>
#include <mpi.h>
#include <thread>

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    std::cout << "READY" << std::endl;
    while (rank == 0 && !std::filesystem::exists("boundary.ready"))
        std::this_thread::sleep_for(std::chrono::milliseconds(500));
    MPI_File restart;
    MPI_File_open(MPI_COMM_WORLD, "restart.bin", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL,
                  &restart);
    MPI_File_close(&restart);
    MPI_Finalize();
}
