# shellcheck shell=bash
# Rank 0 computes alone on a small array, and rank 1 is in a barrier.
# Program: hangs/ranks.c
# Ready: begins
# State: progressing
$OPENMPI "$PROGRAM" serial
