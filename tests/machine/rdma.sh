#!/usr/bin/env bash
# Open MPI and UCX over RDMA in software. `scripts/test machines` runs this in a virtual machine.
set -euo pipefail
scull=${SCULL_BUILD:-$PWD/target/debug}/scull
ip link add port up type veth peer far
ip link set far up
ip address add 203.0.113.1/24 dev port
rdma link add rxe0 type rxe netdev port
mpicc.openmpi -g -O2 -pthread tests/programs/hangs/ranks.c -o /tmp/ranks
cd /tmp

# The last two are because rdma_rxe writes the header of a datagram otherwise than UCX expects.
export UCX_TLS=rc_verbs,ud_verbs,self UCX_NET_DEVICES=rxe0:1 UCX_IB_GID_INDEX=1 UCX_UD_VERBS_ETH_DGID_CHECK=n
export OMPI_MCA_pml=ucx OMPI_MCA_osc=ucx OMPI_MCA_btl=self
export OMPI_MCA_opal_common_ucx_tls=any OMPI_MCA_opal_common_ucx_devices=any

packets() { cat /sys/class/infiniband/rxe0/ports/1/hw_counters/sent_pkts; }

# Prints the state after each look at process $2, and fails unless two in a row are $3. Only a hang may ever be stuck.
expect() {
    local before began=$SECONDS states
    before=$(packets)
    states=$("$scull" --json inspect --pid "$2" --for 30s --every 3s | tee answer.json | jq -r '.states | join(" ")')
    echo "$1, at $((($(packets) - before) / (SECONDS - began))) packets a second: $states"
    jq -r .summary answer.json
    [[ $states == *"$3 $3"* && ($3 == stuck || $states != *stuck*) ]]
}

ranks() {
    mpirun.openmpi --allow-run-as-root --oversubscribe -n 2 ./ranks "$1" &>"$1.out" &
    local launcher=$!
    until grep -q 'rank 1 begins' "$1.out"; do
        kill -0 $launcher || { cat "$1.out" && exit 1; }
        sleep 1
    done
    expect "$1" $launcher "$2"
    kill $launcher
    wait $launcher || true
}

for mode in allreduce pingpong put get; do
    ranks $mode progressing
done

traffic=(nice -n 19 ib_write_bw --duration 900 --size 1024 --CPU-freq)
"${traffic[@]}" >/dev/null &
server=$!
until ss -ltn | grep -q :18515; do kill -0 $server && sleep 1 || exit 1; done
"${traffic[@]}" 127.0.0.1 >/dev/null &
client=$!
ranks recv stuck
kill $server $client

# It spins on its own memory, which a program outside the job writes to until that is stopped.
ib_write_lat --port 18600 --iters 5000000 >/dev/null &
server=$!
until ss -ltn | grep -q :18600; do kill -0 $server && sleep 1 || exit 1; done
ib_write_lat --port 18600 --iters 5000000 127.0.0.1 >/dev/null &
client=$!
sleep 15
expect "one-sided writes from outside" $server progressing
kill -STOP $client
expect "the same, once the writer is stopped" $server idle
kill -KILL $server $client
