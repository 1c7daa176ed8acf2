// The writer thread ends when the disk is full, and the encoder waits for a free output buffer.
// Run: /usr/bin/time $PROGRAM /dev/full
// State: stuck
// Source: https://github.com/samtools/htslib/issues/831
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { BUFFERS = 8, BYTES = 4096 };
static char buffers[BUFFERS][BYTES];
static int encoded, written;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

static void *write_blocks(void *path) {
    int output = open(path, O_WRONLY);
    for (;;) {
        pthread_mutex_lock(&mutex);
        while (written == encoded) pthread_cond_wait(&changed, &mutex);
        pthread_mutex_unlock(&mutex);
        if (write(output, buffers[written % BUFFERS], BYTES) < 0) {
            perror("writing a block");
            return NULL;
        }
        pthread_mutex_lock(&mutex);
        written++;
        pthread_cond_broadcast(&changed);
        pthread_mutex_unlock(&mutex);
    }
}

int main(int argc, char **argv) {
    pthread_t writer;
    pthread_create(&writer, NULL, write_blocks, argv[argc - 1]);
    puts("READY");
    fflush(stdout);
    for (int block = 0; block < 100; block++) {
        pthread_mutex_lock(&mutex);
        while (encoded - written == BUFFERS) pthread_cond_wait(&changed, &mutex); // FAULT
        memset(buffers[encoded++ % BUFFERS], block, BYTES);
        pthread_cond_broadcast(&changed);
        pthread_mutex_unlock(&mutex);
    }
}
