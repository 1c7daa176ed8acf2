// A forked child enters a parallel region, and waits for threads that only its parent has.
// Run: $PROGRAM
// State: stuck
// Source: https://github.com/dmlc/xgboost/issues/2094
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

static double harmonic(void) {
    double sum = 0;
#pragma omp parallel for num_threads(2) reduction(+ : sum)
    for (int i = 1; i < 10000; i++) sum += 1.0 / i;
    return sum;
}

int main(void) {
    printf("%f\n", harmonic());
    puts("READY");
    fflush(stdout);
    if (fork() == 0) return harmonic() < 0; // FAULT
    wait(NULL);
}
