/* Deadlocks at once. On USR1 it takes four seconds to save, and then exits with success. */
#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static void save(int signal_number) {
    (void)signal_number;
    for (int part = 0; part < 20; part++) {
        if (write(STDOUT_FILENO, ".", 1) < 0) _exit(1);
        usleep(200000);
    }
    _exit(write(STDOUT_FILENO, "saved\n", 6) < 0);
}

int main(void) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    signal(SIGUSR1, save);
    pthread_mutex_lock(&lock);
    pthread_mutex_lock(&lock);
    return 1;
}
