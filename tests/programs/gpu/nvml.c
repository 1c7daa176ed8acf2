// Stands in for NVIDIA's library. Each line of the file STATE is a GPU: its use in percent (-1 as
// under MIG, which gives none), its memory activity, its watts, the megabytes a second that it reads
// from the host, and the pid that runs on it, or 0. While that file is a FIFO, a query blocks as one
// of a sick GPU does. Each start adds a line to the file STATE.starts.
#include <fcntl.h>
#include <stdio.h>

enum { NOT_SUPPORTED = 3, INSUFFICIENT_SIZE = 7, MOST = 8, USE_SAMPLES = 1, BURST = 3 };

static struct gpu {
    int percent;
    unsigned memory_percent, watts, host_reads, pid;
} gpus[MOST];

// The real one keeps the driver open from here on, too.
int nvmlInit_v2(void) {
    FILE *starts = fopen(STATE ".starts", "a");
    return fputs("started\n", starts), fclose(starts), open("/dev/nvidiactl", O_RDONLY) < 0;
}

int nvmlShutdown(void) { return 0; }

int nvmlDeviceGetCount_v2(unsigned *count) {
    FILE *file = fopen(STATE, "r");
    struct gpu *next = gpus;
    while (file && next < gpus + MOST &&
           fscanf(file, "%d %u %u %u %u", &next->percent, &next->memory_percent, &next->watts, &next->host_reads, &next->pid) == 5)
        next++;
    if (file) fclose(file);
    return *count = next - gpus, 0;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, struct gpu **gpu) { return *gpu = gpus + index, 0; }
int nvmlDeviceGetPowerUsage(struct gpu *gpu, unsigned *milliwatts) { return *milliwatts = 1000 * gpu->watts, 0; }

int nvmlDeviceGetUtilizationRates(struct gpu *gpu, unsigned *rates) {
    rates[0] = gpu->percent == BURST ? 0 : gpu->percent, rates[1] = gpu->memory_percent;
    return gpu->percent < 0 ? NOT_SUPPORTED : 0;
}

// A use of BURST percent is a burst that has just ended, so only the driver's samples show it.
int nvmlDeviceGetSamples(struct gpu *gpu, int kind, unsigned long long since, int *type, unsigned *count, unsigned long long *samples) {
    if (gpu->percent != BURST || kind != USE_SAMPLES) return NOT_SUPPORTED;
    *type = 1, *count = 2;
    if (samples) samples[0] = since + 1, samples[1] = 2 * BURST, samples[2] = since + 2, samples[3] = 0;
    return 0;
}

int nvmlDeviceGetPcieThroughput(struct gpu *gpu, int way, unsigned *kilobytes) { return *kilobytes = 1000 * gpu->host_reads, 0; }

// After a version come the total, reserved, free and used bytes.
int nvmlDeviceGetMemoryInfo_v2(struct gpu *gpu, unsigned long long *facts) { return facts[4] = 1 << 30, 0; }

int nvmlDeviceGetComputeRunningProcesses_v3(struct gpu *gpu, unsigned *count, unsigned *first_pid) {
    unsigned room = *count;
    *count = gpu->pid > 0;
    if (room < *count) return INSUFFICIENT_SIZE;
    if (*count) *first_pid = gpu->pid;
    return 0;
}
