// One forked worker exits on a bad state, and the parent waits for it at a shared semaphore.
// Run: $PROGRAM
// State: stuck
// Source: https://github.com/facebookresearch/moolib/issues/11
#include <semaphore.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

struct slot {
    sem_t asked, answered;
    double height;
};

int main(void) {
    struct slot *slots =
        mmap(NULL, 2 * sizeof *slots, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    for (int worker = 0; worker < 2; worker++) {
        struct slot *slot = &slots[worker];
        sem_init(&slot->asked, 1, 0);
        sem_init(&slot->answered, 1, 0);
        slot->height = 50 + 1000 * worker;
        if (fork() != 0) continue;
        for (;;) {
            sem_wait(&slot->asked);
            if (--slot->height < 0) _exit(1);
            sem_post(&slot->answered);
        }
    }
    puts("READY");
    fflush(stdout);
    for (int step = 0; step < 500; step++) {
        for (int worker = 0; worker < 2; worker++) sem_post(&slots[worker].asked);
        for (int worker = 0; worker < 2; worker++) sem_wait(&slots[worker].answered); // FAULT
    }
}
