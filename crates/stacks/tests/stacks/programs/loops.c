// Loops in the way that its argument names.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>

#define APART __attribute__((noipa))
volatile int flag;
volatile double result = 1.5;

APART void rests(void) {
    pause();
    flag += 0;
}

APART long microseconds(void) {
    struct timeval now;
    gettimeofday(&now, 0);
    return now.tv_usec;
}

APART long elapsed(void) { return microseconds() + 1; }

APART void deadline(void) {
    for (time_t end = time(0) + 600; !flag && time(0) < end;) rests();
}

APART void file(void) {
    while (access("/no such file", F_OK)) rests();
}

APART void wrapped(void) {
    while (elapsed() > 0) rests();
}

APART void cycles(void) {
    while (__rdtsc()) rests();
}

APART void nested(void) {
    while (time(0))
        while (!flag) rests();
}

APART void once(void) {
    rests();
    flag++;
}

APART void spins(void) {
    for (int round = 0; round < 1000 + flag; round++) {
        while (!flag) {}
        result = result * result + 1;
    }
}

APART void adds(void) {
    double sum = result;
    while (!flag) sum = sum * 0.5 + 1;
    result = sum;
}

int main(int count, char **arguments) {
    const char *way = arguments[count - 1];
    puts("ready");
    fflush(stdout);
    if (!strcmp(way, "deadline")) deadline();
    if (!strcmp(way, "file")) file();
    if (!strcmp(way, "wrapped")) wrapped();
    if (!strcmp(way, "cycles")) cycles();
    if (!strcmp(way, "nested")) nested();
    if (!strcmp(way, "once")) once();
    if (!strcmp(way, "spins")) spins();
    if (!strcmp(way, "adds")) adds();
    return flag;
}
