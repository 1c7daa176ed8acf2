// The host's side of a GPU program. It opens a device, and starts a thread in a function of each
// library that is named. Then its main thread locks a mutex twice.
// Usage: host DEVICE [LIBRARY FUNCTION]...
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

int main(int count, char **words) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_t thread;
    if (open(words[1], O_RDWR) < 0) return perror(words[1]), 1;
    for (int word = 2; word + 1 < count; word += 2)
        pthread_create(&thread, NULL, dlsym(dlopen(words[word], RTLD_NOW), words[word + 1]), NULL);
    dprintf(STDOUT_FILENO, "%d\n", getpid());
    pthread_mutex_lock(&lock);
    pthread_mutex_lock(&lock);
}
