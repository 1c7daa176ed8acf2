# shellcheck shell=bash
# Each rank waits in MPI_Recv for the other, over TCP.
# Program: hangs/ranks.c
# Ready: begins
# State: stuck
$MPICH_TCP "$PROGRAM" recv
