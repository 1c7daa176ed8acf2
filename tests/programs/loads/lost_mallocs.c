// Loses about 8 MB at each step, in small pieces: lost_mallocs SECONDS_A_STEP
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int count, char **arguments) {
    for (int step = 0; count == 2 && step < 200; step++) {
        for (int piece = 0; piece < 2000; piece++) {
            size_t size = 1 + rand() % 8000;
            char *volatile lost = malloc(size);
            memset(lost, 1, size);
        }
        sleep(atoi(arguments[1]));
    }
}
