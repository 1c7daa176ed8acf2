// The host spins on a flag that a device will set. The mapping has no name any more.
// Outside: python3 $OUTSIDE/accelerator.py
// Run: $PROGRAM
// State: idle or unknown
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

int main(void) {
    int device = open("doorbell", O_RDWR);
    volatile char *is_done = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, device, 0);
    if (is_done == MAP_FAILED || close(device) || unlink("doorbell")) return 1;
    puts("READY");
    fflush(stdout);
    while (!*is_done) {}
}
