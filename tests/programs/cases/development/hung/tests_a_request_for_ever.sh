# shellcheck shell=bash
# Both ranks call MPI_Test in a loop, for a message that nobody sends.
# Program: hangs/ranks.c
# Ready: begins
# State: stuck
$OPENMPI_TCP "$PROGRAM" poll
