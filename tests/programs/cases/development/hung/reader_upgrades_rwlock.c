// On a cache miss, threads ask for the write lock while they still hold the read lock.
// Run: $PROGRAM
// State: stuck
#include <pthread.h>
#include <stdio.h>

static pthread_rwlock_t guard = PTHREAD_RWLOCK_INITIALIZER;
static int cached;

static void *look_up(void *unused) {
    pthread_rwlock_rdlock(&guard);
    if (!cached) {
        pthread_rwlock_wrlock(&guard); // FAULT
        cached = 1;
    }
    pthread_rwlock_unlock(&guard);
    return unused;
}

int main(void) {
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, look_up, NULL);
    fputs("READY\n", stderr);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}
