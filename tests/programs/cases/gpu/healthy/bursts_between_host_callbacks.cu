// A stream alternates short kernels with callbacks that pause, while the main thread awaits its end.
// Run: $PROGRAM
// State: progressing
#include <unistd.h>

#include "../gpu_work.h"

void let_instrument_settle(void *) { usleep(1500000); }

int main() {
    float *out;
    cudaMalloc(&out, 4096);
    puts("READY");
    fflush(stdout);
    for (int batch = 0; batch < 10; batch++) {
        for (int step = 0; step < 100; step++) {
            iterate<<<132, 1024>>>(out, SECOND / 20);
            cudaLaunchHostFunc(0, let_instrument_settle, nullptr);
        }
        cudaDeviceSynchronize();
    }
}
