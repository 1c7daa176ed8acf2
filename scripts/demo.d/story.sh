# What the demo shows. scripts/demo runs it as root, from the top of the checkout.
# Each claim is checked before it is made, so the demo fails rather than tell a tale.
# shellcheck shell=bash
set -euo pipefail
# shellcheck source=scripts/demo.d/stage.sh
source scripts/demo.d/stage.sh
declare serial deadlocked frozen unwatched unwatched_too piped polling narrow leaking printed

chapter "A private cluster"
say "Starting real Slurm, munge and MariaDB on loopback, with scull's agent and its probe. All eight" \
    "nodes are this machine. There is no source of power, and no program below knows about scull."
start_cluster 2000
show slurm "cat scull.toml"
start_agent
start_probe
show slurm "scull check | grep -A1 probes"

chapter "Four real MPI jobs"
say "alice's has a long serial phase: rank 0 computes, and rank 1 waits in a barrier. In bob's and" \
    "dave's, both ranks receive and neither sends. dave only wants to be told. carol runs LAMMPS," \
    "and wants it restarted if it hangs."
mpicc.mpich -g -O2 -pthread tests/programs/hangs/ranks.c -o "$SCULL_CLUSTER/bin/ranks"
install -m 644 scripts/demo.d/melt.{sh,lmp} "$SCULL_CLUSTER/home/carol"
submit unwatched dave "--scull=notify -N2 -t 1 --wrap 'srun --mpi=pmi2 ranks recv'"
submit serial alice "--scull=aggressive -N2 -t 60 --wrap 'srun --mpi=pmi2 ranks serial'"
submit deadlocked bob "--scull=balanced -N2 -t 60 --wrap 'srun --mpi=pmi2 ranks recv'"
submit frozen carol "--scull=balanced --scull-stop=requeue --open-mode=append melt.sh"

chapter "Two jobs that wait"
say "carol's Python script waits for a child whose output it never reads, while vmstat keeps writing" \
    "beside it. In dave's MPI job, rank 0 looks for an input file that has yet to come."
install -m 644 tests/programs/hangs/full_pipe.py "$SCULL_CLUSTER/home/carol/run.py"
mpicc.mpich -g tests/programs/hangs/awaits_input.c -o "$SCULL_CLUSTER/bin/awaits_input"
submit piped carol "--scull=balanced -t 60 --wrap 'vmstat 1 >vmstat.log & python3 run.py'"
submit polling dave "--scull=aggressive -N2 -t 60 --wrap 'srun --mpi=pmi2 awaits_input'"

chapter "A deadlock at full CPU"
await "bob's ranks" grep -qs 'rank 1 begins' "$SCULL_CLUSTER/home/bob/slurm-$deadlocked.out"
say "To Slurm, to ps and to a power meter, bob's ranks look just like alice's: each takes all the CPU it can get."
show root "ps -C ranks -o user,state,pcpu,args"
await "scull to stop job $deadlocked" is_in_state "$deadlocked" CANCELLED
show bob "grep scull: slurm-$deadlocked.out"
[[ $printed == *"2 ranks are waiting in MPI_Recv"* ]] || fail "the deadlock was not described"

chapter "A frozen rank of LAMMPS"
nodes_of() { as root "squeue -h -t R -j $frozen -o %N | xargs -r scontrol show hostnames" | xargs; }
read -r _ suspect <<<"$(nodes_of)"
show carol "kill -STOP \$(cat rank1.pid)"
await "carol's warning" grep -q scull: "$SCULL_CLUSTER/home/carol/slurm-$frozen.out"
show carol "scull inspect $frozen"
[[ $printed == *"Rank 1 on $suspect is stopped"* ]] || fail "rank 1 was not named"
has_moved() { [[ $(nodes_of) && " $(nodes_of) " != *" $suspect "* ]]; }
await "job $frozen to run without $suspect" has_moved
show carol "grep scull: slurm-$frozen.out"
show carol "scontrol show job $frozen | grep -oE '(Restarts|ExcNodeList| NodeList)=\S+' | xargs"
[[ $printed == *"ExcNodeList=$suspect"* ]] || fail "$suspect was not excluded"

chapter "A hung Python job, and its line"
await "scull to stop job $piped" is_in_state "$piped" CANCELLED
show carol "scull explain $piped"
[[ $printed == *"full pipe"*"run.py:6"* ]] || fail "the line of job $piped was not shown"

chapter "The healthy jobs are left alone"
say "alice's job has written nothing and sent nothing all this time, at the boldest level."
show alice "scull inspect $serial"
[[ $printed == *"is making progress"* ]] || fail "job $serial was not seen to work"
! grep -q scull: "$SCULL_CLUSTER/home/alice/slurm-$serial.out" || fail "scull wrote to job $serial"
as alice "scancel $serial"
echo
say "dave's job does no work, but a file from outside could end its wait. So he is only told."
await "dave's warning" grep -q scull: "$SCULL_CLUSTER/home/dave/slurm-$polling.out"
show dave "grep scull: slurm-$polling.out"
[[ $printed == *"waiting for a file"*"only a warning"* ]] || fail "dave was not told what job $polling waits for"
show dave "touch input.dat"
await "job $polling to finish" is_in_state "$polling" COMPLETED

chapter "What is being wasted right now"
say "dave's script has deadlocked on 16 cores, and he has not asked for stops. alice's works on one of" \
    "her eight cores. bob's uses the one core that he asked for, but its memory keeps growing."
cc -g -pthread tests/programs/hangs/locked.c -o "$SCULL_CLUSTER/bin/locked"
install -m 644 tests/programs/loads/load.py "$SCULL_CLUSTER/bin"
submit unwatched_too dave "--scull=notify -J mesh -N2 -c8 -t 60 --wrap 'srun locked'"
submit narrow alice "-J analyse -c8 -t 60 --wrap 'python3 ../../bin/load.py 1 50 45'"
submit leaking bob "-J train --mem=400 -t 60 --wrap 'python3 ../../bin/load.py 0.3 20 45 8'"
await "bob's warning" grep -qs 'At this rate' "$SCULL_CLUSTER/home/bob/slurm-$leaking.out"
show slurm "scull top | cut -c -200"
order=$(grep -oE '^[0-9]+ .* (mesh|analyse|train) ' <<<"$printed" | cut -d' ' -f1 | xargs)
[[ $order == "$unwatched_too $narrow $leaking" ]] || fail "the jobs were not in the order of their waste"
show bob "grep scull: slurm-$leaking.out"
[[ $(as bob "scull --json top") =~ \"memory_bytes\":\ ([0-9]+) && ${BASH_REMATCH[1]} -lt $((400 << 20)) ]] ||
    fail "bob was not warned before his limit"
as dave "scancel $unwatched_too"
is_explained() { [[ $(as alice "scull explain $narrow 2>&1") == *--cpus-per-task* ]]; }
await "job $narrow to end" is_explained
show alice "scull explain $narrow"

chapter "A warning at submit"
say "While LAMMPS runs again, alice and bob each run 16 short jobs. Hers complete and his fail. scull" \
    "fits a tree to that history, and warns bob when he tries once more."
for _ in {1..16}; do
    as alice 'srun -J climate true' &
    as bob 'srun -J fold false' 2>/dev/null &
    wait
    # Slurm keeps times in seconds, and a job learns only from those that ended before it.
    sleep 1
done
is_recorded() { [[ $(as slurm "scull jobs" | grep -c 'climate\|fold') == 32 ]]; }
await "the history" is_recorded
show slurm "scull train static | sed '/^Importance/,\$d'"
await "the tree to be in force" grep -q 'the static model is' "$SCULL_CLUSTER/log/agent.log"
submit _ bob "-J fold --wrap false"
[[ $printed == scull:* ]] || fail "bob was not warned"

chapter "The report"
await "job $frozen to finish" is_in_state "$frozen" COMPLETED
await "job $unwatched to reach its limit" is_in_state "$unwatched" TIMEOUT
show slurm "sacct -a -X -D -j $unwatched,$serial,$deadlocked,$frozen,$piped,$polling -o jobid,user,nodelist,elapsed,state%18"
say "dave's deadlock was left alone and ran into its limit, which shows what the stopped ones would have cost."
has_estimate() { [[ $(as slurm "scull report") == *"saved about"* ]]; }
await "the estimate" has_estimate
show slurm "scull report"

chapter "Removing the cluster"
