// A model and its forked coupler both write a large field before either reads.
// Run: $PROGRAM
// State: stuck
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

static double field[1 << 20];

int main(void) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends))
        return 1;
    int side = fork() == 0;
    close(ends[!side]);
    fputs("READY\n", stderr);
    if (write(ends[side], field, sizeof field) < 0) // FAULT
        return 1;
    return recv(ends[side], field, sizeof field, MSG_WAITALL) < 0;
}
