# shellcheck shell=bash
# LAMMPS runs, and prints only now and then.
# Ready: Step
# State: progressing
$OPENMPI lmp -in "$PROGRAMS/hangs/melt.lmp"
