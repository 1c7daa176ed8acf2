# shellcheck shell=bash
# Every process of the job is stopped, as Slurm's suspend does it.
# Program: hangs/ranks.c
# Ready: begins
# Then: kill -STOP $JOB_PIDS; echo READY
# State: unknown
$OPENMPI "$PROGRAM" work
