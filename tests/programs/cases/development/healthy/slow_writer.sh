# shellcheck shell=bash
# Rank 0 writes a block every second, and rank 1 is in a barrier.
# Program: hangs/ranks.c
# Ready: begins
# State: progressing
$MPICH_TCP "$PROGRAM" writer
