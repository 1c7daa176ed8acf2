// A child reads to the end of a pipe whose write end it forgot to close.
// Run: $PROGRAM
// State: stuck
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

int main(void) {
    int ends[2];
    char byte;
    if (pipe(ends)) return 1;
    puts("READY");
    fflush(stdout);
    if (fork() == 0) {
        while (read(ends[0], &byte, 1) > 0) {} // FAULT
        return 0;
    }
    if (write(ends[1], "data", 4) != 4) return 1;
    close(ends[1]);
    wait(NULL);
}
