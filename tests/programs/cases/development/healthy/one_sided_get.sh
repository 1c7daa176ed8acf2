# shellcheck shell=bash
# Rank 0 fetches the same bytes again and again from a rank that is in a barrier.
# Program: hangs/ranks.c
# Ready: begins
# State: progressing
$OPENMPI "$PROGRAM" get
