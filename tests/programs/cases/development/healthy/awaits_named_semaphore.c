// It waits for a licence token on a named semaphore, which any process may post.
// Run: $PROGRAM
// State: idle
#include <fcntl.h>
#include <semaphore.h>
#include <stdio.h>
#include <unistd.h>

int main(void) {
    char name[40];
    snprintf(name, sizeof name, "/licence-%d", getpid());
    sem_t *tokens = sem_open(name, O_CREAT, 0600, 0);
    if (tokens == SEM_FAILED) return 1;
    puts("READY");
    fflush(stdout);
    sem_wait(tokens);
    return sem_unlink(name);
}
