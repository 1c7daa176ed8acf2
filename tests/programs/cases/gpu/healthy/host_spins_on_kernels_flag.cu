// The host spins on a flag in mapped memory, which is set once a long, light kernel has ended.
// Run: $PROGRAM
// State: progressing
#include "../gpu_work.h"

__global__ void raise_flag(volatile int *flag) { *flag = 1; }

int main() {
    volatile int *flag;
    cudaHostAlloc(&flag, sizeof *flag, cudaHostAllocMapped);
    raise_flag<<<1, 1>>>(flag);
    float *out = work_hard();
    *flag = 0;
    iterate<<<1, 32>>>(out, 1800 * SECOND);
    raise_flag<<<1, 1>>>(flag);
    while (!*flag) {}
}
