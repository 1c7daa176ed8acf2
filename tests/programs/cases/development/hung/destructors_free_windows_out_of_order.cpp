// The ranks drop two arrays in different orders, and each destructor is collective.
// Run: $OPENMPI $PROGRAM
// State: stuck
#include <iostream>
#include <memory>
#include <mpi.h>

struct GlobalArray {
    double *cells;
    MPI_Win window;
    GlobalArray() { MPI_Win_allocate(8192, 8, MPI_INFO_NULL, MPI_COMM_WORLD, &cells, &window); }
    ~GlobalArray() { MPI_Win_free(&window); } // FAULT
};

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    {
        auto density = std::make_unique<GlobalArray>();
        auto pressure = std::make_unique<GlobalArray>();
        std::cout << "READY" << std::endl;
        if (rank == 1)
            density.reset();
    }
    return MPI_Finalize();
}
