// A signal handler logs, and so takes the lock that the interrupted code holds.
// Run: $PROGRAM
// State: stuck
#include <pthread.h>
#include <signal.h>
#include <stdio.h>

static pthread_mutex_t log_lock = PTHREAD_MUTEX_INITIALIZER;

static void log_signal(int number) {
    pthread_mutex_lock(&log_lock); // FAULT
    printf("signal %d\n", number);
    pthread_mutex_unlock(&log_lock);
}

int main(void) {
    signal(SIGUSR1, log_signal);
    puts("READY");
    fflush(stdout);
    pthread_mutex_lock(&log_lock);
    raise(SIGUSR1);
    pthread_mutex_unlock(&log_lock);
}
