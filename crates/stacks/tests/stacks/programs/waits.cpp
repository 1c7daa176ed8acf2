// Waits in a member of a template.
#include <cstdio>
#include <unistd.h>

namespace grid {
template <typename T> struct Solver {
    __attribute__((noipa)) int step(T) {
        std::puts("ready");
        std::fflush(stdout);
        return pause() + 1; // in step
    }
};
}

int main() { return grid::Solver<double>().step(1) + 1; }
