# shellcheck shell=bash
# Two ranks pass one integer back and forth, and spend all of their time in MPI.
# Program: hangs/ranks.c
# Ready: begins
# State: progressing
$MPICH "$PROGRAM" pingpong
