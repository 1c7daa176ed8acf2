# Writes a new cluster's files. Sourced by scripts/cluster, which sets the variables below.
# shellcheck shell=bash
: "${dir:?}" "${port_base:?}" "${deadline_ms?}" "${sensor_every?}" "${node_timeout?}"
: "${gpus:?}" "${hosts:?}" "${configless:?}" "${auth_slurm:?}" "${stepmgr:?}"

slurmctld_port=$port_base
slurmdbd_port=$((port_base + 1))
mariadb_port=$((port_base + 2))
prometheus_port=$((port_base + 3))
exporter_port=$((port_base + 4))
agent_port=$((port_base + 5))
munge_socket=$dir/munge/socket
database_password=$(od -An -N16 -tx1 /dev/urandom | tr -d ' ')
host=$(hostname -s)
address=127.0.0.1 gres=''
! $hosts || address=192.0.2.254
# A job that takes a whole node gets its GPUs too, and is then a GPU job to scull.
! $gpus || gres=Gres=gpu:2,shard:4

nodes() {
    local place='NodeHostname=localhost NodeAddr=127.0.0.1'
    ! $hosts || place="NodeAddr=192.0.2.[$1-$2]"
    echo "NodeName=n[$1-$2] $place" \
        "Port=[$((port_base + 10 + $1))-$((port_base + 10 + $2))]"
}

chmod 755 "$dir"
cat >"$dir/cluster.env" <<END
SCULL_CLUSTER=$dir
SLURM_CONF=$dir/etc/slurm.conf
MUNGE_SOCKET=$munge_socket
AGENT_ADDRESS=$address:$agent_port
PROMETHEUS_ADDRESS=127.0.0.1:$prometheus_port
EXPORTER_ADDRESS=127.0.0.1:$exporter_port
SPARE_ADDRESS=127.0.0.1:$((port_base + 6))
END
mkdir "$dir"/{bin,etc,home,log,spool,tmp}
# PMIx names its files by the job alone, so each node needs a folder of its own.
mkdir -m 1777 "$dir"/tmp/n{1..8}

# init mounts these two over the machine's. The ids are from a range that no tool hands out.
grep -E '^(root|nobody):' /etc/passwd >"$dir/etc/passwd"
grep -E '^(root|nogroup|tty):' /etc/group >"$dir/etc/group"
add_user() {
    echo "$1:*:$2:$2::$3:/bin/bash" >>"$dir/etc/passwd"
    echo "$1:*:$2:" >>"$dir/etc/group"
    install -d -o "$2" -g "$2" "$3"
}
# Debian's id for slurm, so that root can also use Slurm's commands from outside.
slurm_uid=64030
add_user slurm $slurm_uid "$dir/home/slurm"
uid=60600
for daemon in munge mysql prometheus; do add_user $daemon $((++uid)) "$dir/$daemon"; done
for user in alice bob carol dave; do add_user $user $((++uid)) "$dir/home/$user"; done
mkdir "$dir/home/scratch"
install -d -o $slurm_uid -g $slurm_uid "$dir/slurm"

cat >"$dir/etc/slurm.conf" <<END
ClusterName=scull
SlurmctldHost=$host($address)
SlurmctldPort=$slurmctld_port
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=slurm
AuthInfo=socket=$munge_socket
StateSaveLocation=$dir/slurm
SlurmctldPidFile=$dir/slurm/slurmctld.pid
SlurmdSpoolDir=$dir/spool/%n
SlurmdPidFile=$dir/spool/%n.pid
SlurmdLogFile=$dir/log/slurmd-%n.log
TmpFS=$dir/tmp/%n
MailProg=/bin/true

AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=$address
AccountingStoragePort=$slurmdbd_port
AccountingStoragePass=$munge_socket
AccountingStorageTRES=gres/gpu
AccountingStoreFlags=job_comment
JobCompType=jobcomp/filetxt
JobCompLoc=$dir/slurm/jobcomp.log

# Every node is this machine, so there are no cgroups and the hardware is made up.
ProctrackType=proctrack/pgid
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
MpiDefault=none
SlurmdParameters=config_overrides
GresTypes=gpu,shard
TopologyPlugin=topology/tree
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=900

SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1,bf_interval=1
KillWait=2
MaxJobCount=30000
MessageTimeout=30
ReturnToService=2
ScronParameters=enable

$(nodes 1 2) CPUs=4 RealMemory=4000 Features=thin
$(nodes 3 4) CPUs=8 RealMemory=16000 Features=fat $gres
$(nodes 5 6) CPUs=4 RealMemory=4000 Features=thin
$(nodes 7 8) CPUs=8 RealMemory=16000 Features=fat $gres
PartitionName=main Nodes=ALL Default=YES MaxTime=1-0
PartitionName=debug Nodes=ALL MaxTime=30
END

# A requeued job waits until its old credential has expired.
if [[ $node_timeout ]]; then
    sed -i "s/^AuthInfo=.*/&,cred_expire=10\nSlurmdTimeout=$node_timeout/" "$dir/etc/slurm.conf"
fi

# This energy plugin reads two files of sysfs, over which init mounts these.
if [[ $sensor_every ]]; then
    mkdir -p "$dir/sensor/aem.0"
    echo 0 >"$dir/sensor/aem.0/power1_average"
    echo 1000000 >"$dir/sensor/aem.0/energy1_input"
    printf '%s\n' AcctGatherEnergyType=acct_gather_energy/ibmaem \
        "AcctGatherNodeFreq=$sensor_every" >>"$dir/etc/slurm.conf"
fi

cat >"$dir/etc/topology.conf" <<END
SwitchName=left Nodes=n[1-4]
SwitchName=right Nodes=n[5-8]
SwitchName=spine Switches=left,right
END

if $gpus; then
    mkdir "$dir/dev"
    mknod "$dir/spool/gpu0" c 1 3
    mknod "$dir/spool/gpu1" c 1 5
    printf 'NodeName=n[3-4,7-8] %s\n' "Name=gpu File=$dir/spool/gpu[0-1]" "Name=shard Count=4" >"$dir/etc/gres.conf"
fi

if $hosts; then
    printf '%s\n' '127.0.0.1 localhost' "$address $host" >"$dir/etc/hosts"
    seq 8 | sed 's/.*/192.0.2.& n&/' >>"$dir/etc/hosts"
    sed -i '/^CommunicationParameters=/d' "$dir/etc/slurm.conf"
fi

# Newer releases load a cgroup plugin unless told not to; older ones refuse the setting.
read -r _ release < <(slurmd -V)
if ((${release%%.*} >= 24)); then
    echo CgroupPlugin=disabled >"$dir/etc/cgroup.conf"
else
    # The plugin for v2 would ask systemd for a scope, though no job is put in a cgroup.
    echo CgroupPlugin=cgroup/v1 >"$dir/etc/cgroup.conf"
fi

echo "optional $dir/bin/libscull_spank.so agent=$address:$agent_port agent_user=slurm" \
    "munge_socket=$munge_socket${deadline_ms:+ deadline_ms=$deadline_ms}" |
    tee "$dir/etc/plugstack.conf.first" >"$dir/etc/plugstack.conf"

install -m 600 -o $slurm_uid /dev/stdin "$dir/etc/slurmdbd.conf" <<END
DbdHost=$host
DbdAddr=$address
DbdPort=$slurmdbd_port
CommunicationParameters=NoInAddrAny
SlurmUser=slurm
AuthInfo=socket=$munge_socket
PidFile=$dir/slurm/slurmdbd.pid
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StoragePort=$mariadb_port
StorageUser=slurm
StoragePass=$database_password
END

if $configless; then
    echo SlurmctldParameters=enable_configless >>"$dir/etc/slurm.conf"
    echo "CONF_SERVER=127.0.0.1:$slurmctld_port" >>"$dir/cluster.env"
fi

if $stepmgr; then
    printf '%s\n' SlurmctldParameters=enable_stepmgr PrologFlags=Contain >>"$dir/etc/slurm.conf"
fi

if $auth_slurm; then
    head -c 1024 /dev/urandom | install -m 600 -o $slurm_uid /dev/stdin "$dir/etc/slurm.key"
    sed -i '/^AccountingStoragePass=/d; s|^AuthInfo=.*|AuthType=auth/slurm|' "$dir"/etc/slurm{,dbd}.conf
    echo CredType=cred/slurm >>"$dir/etc/slurm.conf"
fi

install -m 600 /dev/stdin "$dir/etc/slurm.sql" <<END
CREATE USER slurm@'127.0.0.1' IDENTIFIED BY '$database_password';
GRANT ALL ON slurm_acct_db.* TO slurm@'127.0.0.1';
END

cat >"$dir/etc/mariadb.cnf" <<END
[client-server]
socket=$dir/mysql/socket
[mariadbd]
datadir=$dir/mysql/data
tmpdir=$dir/mysql
bind-address=127.0.0.1
port=$mariadb_port
skip-name-resolve
# The data dies with the cluster, so it is kept small and never flushed.
innodb-log-file-size=8M
innodb-file-per-table=0
innodb-flush-method=nosync
innodb-flush-log-at-trx-commit=0
innodb-use-native-aio=0
debug-no-sync
END

cat >"$dir/etc/prometheus.yml" <<END
scrape_configs:
  - job_name: simulated-power
    scrape_interval: 500ms
    # One exporter speaks for every node, and names each in the instance label.
    honor_labels: true
    static_configs:
      - targets: ["127.0.0.1:$exporter_port"]
END
