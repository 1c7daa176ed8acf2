// It pauses until its owner sends SIGUSR1.
// Run: $PROGRAM
// State: idle
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static void wake(int number) { (void)number; }

int main(void) {
    signal(SIGUSR1, wake);
    puts("READY");
    fflush(stdout);
    pause();
}
