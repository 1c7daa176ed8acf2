# Makes each node a host of its own, on two networks. Sourced by init.sh, inside the cluster.
# shellcheck shell=bash
declare -A networks=([control]=192.0.2 [fabric]=198.51.100)

ip link set lo up
for network in "${!networks[@]}"; do
    ip link add "$network" up type bridge
done
ip address add "${networks[control]}.254/24" dev control
mount --bind etc/hosts /etc/hosts

# The switch's port for node n3 on the fabric is called n3-fabric.
add_host() {
    local node=$1 network keeper
    # shellcheck disable=SC2016
    unshare --net --uts --mount --pid --fork --mount-proc bash -c 'hostname "$0"
        mount -t tmpfs none /dev/shm; ip link set lo up
        touch "spool/$0.up"; while :; do sleep 1000 & wait; done' "$node" 8<&- 9>&- &
    keeper=$!
    echo "$keeper" >"spool/$node.host"
    await "$node" test -e "spool/$node.up"
    for network in "${!networks[@]}"; do
        ip link add "$node-$network" up master "$network" type veth peer "$network" netns "$keeper"
        bin/on-node "$node" ip address add "${networks[$network]}.${node#n}/24" dev "$network"
        bin/on-node "$node" ip link set "$network" up
    done
}
