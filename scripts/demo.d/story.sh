# What the demo shows. scripts/demo runs it as root, from the top of the checkout.
# Each claim is checked before it is made, so the demo fails rather than tell a tale.
# shellcheck shell=bash
set -euo pipefail
# shellcheck source=scripts/demo.d/stage.sh
source scripts/demo.d/stage.sh
declare healthy hung off printed
scull='scull --config scull.toml'

chapter "A private cluster"
say "Starting real Slurm, munge, MariaDB and Prometheus on loopback. All eight nodes are this" \
    "machine, so their power is simulated, from the CPU that each node's jobs really use."
start_cluster 2000
show slurm "cat scull.toml"

chapter "Some history"
say "alice and bob each run 16 short jobs. Hers complete and his fail. scull imports them from" \
    "sacct and fits a tree for each of submit, launch and step. The first is shown."
for _ in {1..16}; do
    as alice 'srun -J climate true' &
    as bob 'srun -J fold false' 2>/dev/null &
    wait
    # Slurm keeps times in seconds, and a job learns only from those that ended before it.
    sleep 1
done
is_recorded() { [[ $(as root 'sacct -a -X -n -o state' | grep -c 'COMPLETED\|FAILED') == 32 ]]; }
await "the accounts" is_recorded
show slurm "$scull import"
show slurm "$scull train static | sed '/^Importance/,\$d'"
start_agent

chapter "Three runs of LAMMPS"
say "alice, carol and dave each run the same molecular dynamics with Debian's LAMMPS, one MPI rank" \
    "on each of two nodes. dave turns scull off."
for user in alice carol dave; do
    install -m 644 scripts/demo.d/melt.{sh,lmp} "$SCULL_CLUSTER/home/$user"
done
show alice "grep -v '^# ' melt.sh"
submit healthy alice "--scull=balanced melt.sh"
submit off dave "--scull=off melt.sh"
submit hung carol "--scull=balanced melt.sh"

chapter "One rank freezes"
say "A third of the way in, rank 1 of carol's job is frozen, and so is rank 1 of dave's. Rank 0" \
    "waits for it at full CPU. Slurm sees nothing wrong, and would let both run to their limit."
for user in dave carol; do
    await "$user's step 100" grep -qs '^ *100 ' "$SCULL_CLUSTER/home/$user/log.lammps"
    show $user "kill -STOP \$(cat rank1.pid)"
done

chapter "The hung job is caught"
say "Each tick, the CNN scores every running step's power, which here is simulated from the ranks'" \
    "real CPU use. It is the shipped model, which was trained on simulated power."
await "scull to stop job $hung" is_in_state "$hung" CANCELLED
show carol "grep scull: slurm-$hung.out"
show slurm "$scull explain $hung"
[[ $printed == *shipped-1* ]] || fail "the CNN did not stop job $hung"

chapter "The other two are left alone"
await "job $healthy to finish" is_in_state "$healthy" COMPLETED
say "alice's job has run all of its 300 steps. dave's has hung like carol's, and runs on, as he asked."
show alice "grep -E '^ *300 |^Total wall' log.lammps"
[[ $printed == *"Total wall time"* ]] || fail "job $healthy did not run to its end"
is_in_state "$off" RUNNING || fail "job $off was not left alone"
! grep -q scull: "$SCULL_CLUSTER"/home/{alice,dave}/slurm-*.out || fail "scull wrote to one of them"
show slurm "sacct -a -X -j $healthy,$off,$hung -o jobid,user,jobname,nnodes,elapsed,state%18"

chapter "A warning at submit"
say "bob tries again. At the default level, notify, scull tells him and lets the job run."
submit _ bob "-J fold --wrap false"
[[ $printed == scull:* ]] || fail "bob was not warned"

chapter "The report"
say "These are the hours of the jobs above, whose power was simulated."
show slurm "$scull report"

chapter "Removing the cluster"
