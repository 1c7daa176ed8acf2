// It reads a pipe that only it could write to, and an alarm will end the read in an hour.
// Run: $PROGRAM
// State: idle
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void interrupt(int number) { (void)number; }

int main(void) {
    int ends[2];
    char byte;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt}, NULL);
    if (pipe(ends)) return 1;
    alarm(3600);
    puts("READY");
    fflush(stdout);
    if (read(ends[0], &byte, 1) < 0) puts("no hint came, so the defaults are used");
}
