// A reducer blocks until an instrument drops a file into its folder.
// Run: $PROGRAM
// State: idle
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

int main(void) {
    char events[4096];
    int watch = inotify_init();
    mkdir("incoming", 0700);
    if (inotify_add_watch(watch, "incoming", IN_CLOSE_WRITE) < 0)
        return 1;
    fputs("READY\n", stderr);
    return read(watch, events, sizeof events) < 0;
}
