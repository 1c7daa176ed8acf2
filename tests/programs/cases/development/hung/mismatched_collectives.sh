# shellcheck shell=bash
# One rank is in a barrier, and the other in a reduction.
# Program: hangs/ranks.c
# Ready: begins
# State: stuck
$MPICH "$PROGRAM" mismatch
