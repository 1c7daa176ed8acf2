# shellcheck shell=bash
# Rank 0 changes only floating-point registers, and rank 1 is in a barrier.
# Program: hangs/ranks.c
# Ready: begins
# State: progressing
$MPICH "$PROGRAM" float
