// Heat spreads over a plate that is cut into rows: jacobi EXTRA_SHARE_OF_RANK_1
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

enum { WIDTH = 400, ROWS = 120 };

int main(int count, char **arguments) {
    int rank, size;
    MPI_Init(&count, &arguments);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int rows = ROWS * (1 + (rank == 1) * atof(arguments[1]));
    int above = (rank + size - 1) % size, below = (rank + 1) % size;
    double(*plate)[WIDTH] = calloc(rows + 2, sizeof *plate);
    puts("READY");
    fflush(stdout);
    for (double change = 1; change > -1;) {
        MPI_Sendrecv(plate[1], WIDTH, MPI_DOUBLE, above, 0, plate[rows + 1], WIDTH, MPI_DOUBLE, below, 0,
                     MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        change = 0;
        for (int sweep = 0; sweep < 10; sweep++)
            for (int y = 1; y <= rows; y++)
                for (int x = 1; x < WIDTH - 1; x++)
                    change += plate[y][x] = 0.01 + (plate[y - 1][x] + plate[y + 1][x] + plate[y][x - 1] + plate[y][x + 1]) / 4;
        MPI_Allreduce(MPI_IN_PLACE, &change, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    }
}
