# shellcheck shell=bash
# Rank 1 spins on a flag that nothing sets, and rank 0 is in a barrier.
# Program: hangs/ranks.c
# Ready: begins
# State: stuck
# Suspect: 1
$MPICH "$PROGRAM" spin
