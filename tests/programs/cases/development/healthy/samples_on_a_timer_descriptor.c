// A sampler blocks in a read with no timeout, on a timer that fires every half hour.
// Run: $PROGRAM
// State: idle
#include <stdint.h>
#include <stdio.h>
#include <sys/timerfd.h>
#include <unistd.h>

int main(void) {
    uint64_t ticks;
    int timer = timerfd_create(CLOCK_MONOTONIC, 0);
    timerfd_settime(timer, 0, &(struct itimerspec){{1800, 0}, {1800, 0}}, NULL);
    fputs("READY\n", stderr);
    while (read(timer, &ticks, sizeof ticks) > 0)
        puts("sample");
}
