// One OpenMP task counts the solutions of a large board, and the other thread has no task left.
// Run: OMP_NUM_THREADS=2 $PROGRAM | tee search.log
// State: progressing
#include <iostream>

static long queens(unsigned board, unsigned columns, unsigned left, unsigned right) {
    if (columns == board) return 1;
    long found = 0;
    for (unsigned free = board & ~(columns | left | right); free != 0; free &= free - 1) {
        const unsigned square = free & -free;
        found += queens(board, columns | square, (left | square) << 1, (right | square) >> 1);
    }
    return found;
}

int main() {
    long small = 0, large = 0;
    std::cout << "READY" << std::endl;
#pragma omp parallel num_threads(2)
#pragma omp single
    {
#pragma omp task shared(small)
        small = queens((1u << 8) - 1, 0, 0, 0);
#pragma omp task shared(large)
        large = queens((1u << 22) - 1, 0, 0, 0);
#pragma omp taskwait
    }
    std::cout << small << ' ' << large << '\n';
}
