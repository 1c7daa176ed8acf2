# shellcheck shell=bash
# Both ranks read MPI_Wtime until a day has passed.
# Program: hangs/ranks.c
# Ready: begins
# State: idle or progressing
$OPENMPI "$PROGRAM" wtime
