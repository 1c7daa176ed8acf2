// A parent holds the lock on a file while it waits for a child that wants the same lock.
// Run: $PROGRAM
// State: stuck
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

static int lock_cache(void) { return flock(open("cache.lock", O_CREAT | O_RDWR, 0600), LOCK_EX); }

int main(void) {
    if (lock_cache()) return 1;
    puts("READY");
    fflush(stdout);
    if (fork() == 0) return lock_cache(); // FAULT
    wait(NULL);
}
