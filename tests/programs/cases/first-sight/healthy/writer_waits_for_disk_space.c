// The writer thread tries a full disk again every minute, and the main thread waits to join it.
// Run: /usr/bin/time $PROGRAM /dev/full
// State: idle
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static void *write_block(void *path) {
    static char block[4096];
    int output = open(path, O_WRONLY);
    while (write(output, block, sizeof block) < 0 && errno == ENOSPC) sleep(60);
    return NULL;
}

int main(int argc, char **argv) {
    pthread_t writer;
    pthread_create(&writer, NULL, write_block, argv[argc - 1]);
    puts("READY");
    fflush(stdout);
    pthread_join(writer, NULL);
}
