// A worker has deadlocked, but a watchdog that checks every few seconds will end it after an hour.
// Run: $PROGRAM
// State: idle or progressing
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

int main(void) {
    pid_t worker = fork();
    if (worker == 0) {
        int ends[2];
        char byte;
        return pipe(ends) || read(ends[0], &byte, 1);
    }
    if (fork() == 0) {
        for (time_t start = time(NULL); time(NULL) - start < 3600;) sleep(2);
        return kill(worker, SIGKILL);
    }
    puts("READY");
    fflush(stdout);
    waitpid(worker, NULL, 0);
    puts("trying again");
}
