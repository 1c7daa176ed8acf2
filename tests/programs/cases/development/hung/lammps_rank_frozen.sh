# shellcheck shell=bash
# One rank of LAMMPS is stopped, as if its node had frozen.
# Ready: Step
# Then: kill -STOP $RANK_1_PID && echo READY
# State: stuck
# Suspect: 1
$OPENMPI lmp -in "$PROGRAMS/hangs/melt.lmp"
