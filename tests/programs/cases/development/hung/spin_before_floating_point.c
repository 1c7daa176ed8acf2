// It spins on a flag that nothing sets, and floating-point code follows the loop.
// Run: $PROGRAM
// State: stuck
#include <stdio.h>

static volatile int has_mesh;
static volatile double width = 2;

int main(void) {
    puts("READY");
    fflush(stdout);
    while (!has_mesh) {} // FAULT
    double area = width * width, sum = 0;
    for (int i = 1; i < 1000; i++) sum += area / (i + width);
    return sum > 3;
}
