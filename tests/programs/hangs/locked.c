// Takes a lock that it already holds, and so sleeps in a wait that nothing can end.
// Build: cc -pthread locked.c
#include <pthread.h>

static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;

static void add_entry(void) { pthread_mutex_lock(&ledger); }

int main(void) {
    pthread_mutex_lock(&ledger);
    add_entry();
}
