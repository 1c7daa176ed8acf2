# Process 1 of the cluster in folder $1: starts its daemons in order, then waits for its owner.
# When this script ends, the kernel kills everything else in the namespace.
# shellcheck shell=bash
set -euo pipefail
dir=$1
cd "$dir"
set -a
# shellcheck source=/dev/null
source cluster.env
set +a
nodes=(n{1..8})

owner_lives() { [[ -e /proc/1/fd/8/stat ]]; }

as() { setpriv --reuid "$1" --regid "$1" --clear-groups "${@:2}" 8<&- 9>&-; }

daemon() {
    local user=$1 program=$2
    { as "$user" "${@:2}" || echo "${program##*/}" >ended; } >>"log/${program##*/}.log" 2>&1 &
}

await() {
    local program=$1 limit=$((SECONDS + 120))
    until "${@:2}" >/dev/null 2>&1; do
        owner_lives || exit
        if [[ -s ended ]] || ((SECONDS > limit)); then
            [[ ! -s ended ]] || program=$(<ended)
            echo "$program did not come up. Its log ends:"
            tail -n 15 "log/$program.log"
            exit 1
        fi
        sleep 0.2
    done
    echo "$program is ready after $SECONDS s"
}

listens() { [[ $(ss -Htln "sport = $(sed -n "s/^$1=//p" "$2")") ]]; }
all_nodes_idle() { [[ $(sinfo -h -p main -o '%t %D') == "idle ${#nodes[@]}" ]]; }
power_is_scraped() {
    curl -sf --noproxy '*' "$PROMETHEUS_ADDRESS/api/v1/query?query=simulated_node_power_watts" |
        grep -q '"node"'
}

mount --bind etc/passwd /etc/passwd
mount --bind etc/group /etc/group
[[ ! -d sensor ]] || mount --bind sensor /sys/devices/platform
# Slurm has fixed paths in /run, and the machine's name cache there would not know these users.
mount -t tmpfs -o mode=755 none /run
install -d -o slurm /run/{slurmctld,slurmdbd}
# With auth/slurm the nodes would race to make this folder, and the loser would exit.
install -d -o slurm /run/slurm
# A configless node asks munged before it has a config to say where that is.
if [[ ${CONF_SERVER:-} ]]; then
    mkdir /run/munge
    ln -s "$MUNGE_SOCKET" /run/munge/munge.socket.2
fi
# Tests add stand-ins for the GPUs' devices there.
if [[ -d dev ]]; then
    mount -t tmpfs -o mode=755 none dev
    cp --archive --one-file-system /dev/. dev
    mount --rbind /dev/pts dev/pts && mount --rbind /dev/shm dev/shm
    mount --move dev /dev
fi
# shellcheck source=scripts/cluster.d/hosts.sh
[[ ! -f etc/hosts ]] || source "${0%/*}/hosts.sh"

daemon root bin/exporter "$EXPORTER_ADDRESS" "${nodes[@]}"
daemon prometheus prometheus --config.file=etc/prometheus.yml \
    --storage.tsdb.path=prometheus --web.listen-address="$PROMETHEUS_ADDRESS"

as munge mungekey --keyfile "$dir/munge/key"
daemon munge munged --foreground --socket "$MUNGE_SOCKET" --key-file "$dir/munge/key" \
    --pid-file "$dir/munge/pid" --seed-file "$dir/munge/seed"

database=--defaults-file=$dir/etc/mariadb.cnf
as mysql mariadb-install-db "$database" --skip-test-db >log/mariadb-install-db.log
daemon mysql mariadbd "$database"
await mariadbd mariadb "$database" --execute 'SELECT 1'
mariadb "$database" <etc/slurm.sql
await munged munge --no-input --socket "$MUNGE_SOCKET"

daemon slurm slurmdbd -D
await slurmdbd listens DbdPort etc/slurmdbd.conf
daemon slurm slurmctld -D
await slurmctld listens SlurmctldPort etc/slurm.conf
for node in "${nodes[@]}"; do
    mkdir "spool/$node"
    on_host=()
    [[ ! -f etc/hosts ]] || { add_host "$node" && on_host=(bin/on-node "$node"); }
    daemon root "${on_host[@]}" slurmd -D -N "$node" ${CONF_SERVER:+--conf-server "$CONF_SERVER"}
done
await slurmd all_nodes_idle
await prometheus power_is_scraped

touch ready
while owner_lives; do sleep 1; done
