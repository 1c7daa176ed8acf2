# shellcheck shell=bash
# Two threads of rank 1 each hold the lock that the other wants, and rank 0 is in a barrier.
# Program: hangs/ranks.c
# Ready: begins
# State: stuck
# Suspect: 1
$OPENMPI "$PROGRAM" lock
