// The mixer, with FTI to save and restore its state.
// Usage: fti_job CONFIG STEPS MILLISECONDS_A_STEP
#include <fti.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static volatile sig_atomic_t asked;

static void ask(int number) { asked = number; }

int main(int argc, char **argv) {
    signal(SIGUSR1, ask);
    setlinebuf(stdout);
    if (argc != 4) return 2;
    MPI_Init(&argc, &argv);
    if (FTI_Init(argv[1], MPI_COMM_WORLD) != FTI_SCES) abort();
    int rank, id = 0, step = 0;
    unsigned long own = 0, sum = 0;
    MPI_Comm_rank(FTI_COMM_WORLD, &rank);
    FTI_Protect(0, &id, 1, FTI_INTG);
    FTI_Protect(1, &step, 1, FTI_INTG);
    FTI_Protect(2, &own, 1, FTI_ULNG);
    FTI_Protect(3, &sum, 1, FTI_ULNG);
    if (FTI_Status() && FTI_Recover() != FTI_SCES) abort();
    printf("rank %d starts at step %d\n", rank, step);

    while (step < atoi(argv[2])) {
        usleep(1000 * atol(argv[3]));
        own = own * 6364136223846793005u + (sum >> 7) + step++ + rank;
        MPI_Allreduce(&own, &sum, 1, MPI_UNSIGNED_LONG, MPI_SUM, FTI_COMM_WORLD);

        int mine = asked, all;
        MPI_Allreduce(&mine, &all, 1, MPI_INT, MPI_MIN, FTI_COMM_WORLD);
        if (all) {
            asked = 0;
            if (FTI_Checkpoint(++id, 4) != FTI_DONE) abort();
            if (rank == 0) printf("saved step %d\n", step);
        }
    }
    if (rank == 0) printf("answer %lu\n", sum);
    FTI_Finalize();
    return MPI_Finalize();
}
