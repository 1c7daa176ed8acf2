# shellcheck shell=bash
# Two ranks reduce the same number again and again, over TCP.
# Program: hangs/ranks.c
# Ready: begins
# State: progressing
$OPENMPI_TCP "$PROGRAM" allreduce
