// After a heavy phase, one block works for half an hour while the host spins in the driver.
// Run: $PROGRAM
// State: progressing
#include "../gpu_work.h"

int main() {
    iterate<<<1, 32>>>(work_hard(), 1800 * SECOND);
    return cudaDeviceSynchronize();
}
