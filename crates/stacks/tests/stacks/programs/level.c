// Asks MPI for a level of thread support, and prints the level that it got.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(int count, char **arguments) {
    int provided;
    MPI_Init_thread(0, 0, atoi(arguments[count - 1]), &provided);
    printf("%d\n", provided);
    fflush(stdout);
    return pause();
}
