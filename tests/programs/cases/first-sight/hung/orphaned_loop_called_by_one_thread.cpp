// One thread calls a routine with a work-sharing loop, whose barrier the other never reaches.
// Run: OMP_NUM_THREADS=2 $PROGRAM | tee grid.log
// State: stuck
// Source: https://github.com/OPM/ResInsight/issues/14596
#include <iostream>
#include <vector>

static void rescale(std::vector<double> &cells) {
#pragma omp for // FAULT
    for (std::size_t cell = 0; cell < cells.size(); cell++) cells[cell] *= 0.5;
}

int main() {
    std::vector<double> porosity(10000, 1.0), depth(10000, 2.0);
    std::cout << "READY" << std::endl;
#pragma omp parallel num_threads(2)
    {
        rescale(depth);
#pragma omp master
        {
            rescale(porosity);
            rescale(porosity);
        }
    }
    std::cout << porosity[0] << '\n';
}
