// What the CUDA cases share.
#include <cstdio>

// It does arithmetic for so many of the GPU's cycles.
__global__ void iterate(float *out, long long cycles) {
    float a = threadIdx.x, b = a + 1, c = a + 2, d = a + 3;
    for (long long start = clock64(); clock64() - start < cycles;)
        for (int i = 0; i < 256; i++) {
            a = 3.9f * a * (1 - a), b = b * c + d, c = c * d + a, d = d * a + b;
        }
    out[threadIdx.x] = a + b + c + d;
}

const long long SECOND = 1900000000;

// It fills the GPU for some seconds after READY, so that scull sees what its work draws.
inline float *work_hard() {
    float *out;
    char *block;
    cudaMalloc(&out, 4096);
    cudaMalloc(&block, 2L << 30);
    puts("READY");
    fflush(stdout);
    cudaStream_t copies;
    cudaStreamCreateWithFlags(&copies, cudaStreamNonBlocking);
    for (int step = 0; step < 2600; step++) {
        iterate<<<132, 1024>>>(out, SECOND / 200);
        for (int copy = 0; copy < 4; copy++)
            cudaMemcpyAsync(block, block + (1L << 30), 1L << 30, cudaMemcpyDeviceToDevice, copies);
    }
    cudaDeviceSynchronize();
    return out;
}
