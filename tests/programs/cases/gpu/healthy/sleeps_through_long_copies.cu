// The host sleeps in the driver while the GPU works off a queue of large copies, with no kernel.
// Run: $PROGRAM
// State: progressing or unknown
#include "../gpu_work.h"

int main() {
    cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync);
    const size_t size = 8L << 30;
    char *host, *device;
    cudaMallocHost(&host, size);
    cudaMalloc(&device, size);
    puts("READY");
    fflush(stdout);
    for (int batch = 0; batch < 20; batch++) {
        for (int copy = 0; copy < 500; copy++) cudaMemcpyAsync(device, host, size, cudaMemcpyDefault);
        cudaDeviceSynchronize();
    }
}
