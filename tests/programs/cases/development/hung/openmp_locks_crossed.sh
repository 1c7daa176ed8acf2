# shellcheck shell=bash
# Two OpenMP threads each spin for the lock that the other holds.
# Program: hangs/threads.c
# Ready: begins
# State: stuck
OMP_WAIT_POLICY=active "$PROGRAM" lock
