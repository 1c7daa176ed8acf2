// After its kernels have ended, the host takes a lock that it already holds.
// Run: $PROGRAM
// State: stuck
#include <mutex>

#include "../gpu_work.h"

std::mutex results;

int main() {
    results.lock();
    work_hard();
    results.lock();  // FAULT
    puts("saved");
}
