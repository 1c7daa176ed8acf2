// The ranks disagree on whether a function is shared, and so broadcast on different communicators.
// Run: time $MPICH $PROGRAM
// State: stuck
// Source: https://github.com/MRChemSoft/mrchem/pull/351
#include <iostream>
#include <mpi.h>
#include <vector>

struct Function {
    std::vector<double> coefficients = std::vector<double>(500000);
    bool shared = false;

    void broadcast(MPI_Comm orbitals, MPI_Comm sharers) {
        const MPI_Comm group = shared ? sharers : orbitals;
        MPI_Bcast(coefficients.data(), coefficients.size(), MPI_DOUBLE, 0, group); // FAULT
        MPI_Barrier(group);
    }
};

int main(int argc, char **argv) {
    int rank;
    MPI_Comm orbitals, sharers;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_dup(MPI_COMM_WORLD, &orbitals);
    MPI_Comm_dup(MPI_COMM_WORLD, &sharers);
    Function density;
    density.shared = rank == 0;
    std::cout << "READY" << std::endl;
    density.broadcast(orbitals, sharers);
    MPI_Finalize();
}
