#!/usr/bin/env bash
# A job only sleeps, and its owner works in an ssh login that pam_slurm_adopt has put into it.
# `scripts/test machines` runs this in a virtual machine, with Slurm 26.05 and cgroup v2.
set -euo pipefail
probe=$PWD/target/debug/scull-probe
cp -a /etc /tmp/etc && mount --bind /tmp/etc /etc
mount -t tmpfs none /var
cd /tmp
mkdir -p /run/{munge,sshd} /var/{lib/munge,log/munge,spool/slurmd,state} /sys/fs/cgroup/system.slice
useradd --create-home --home-dir /tmp/alice --shell /bin/bash --password '*' alice
cat >/etc/slurm/slurm.conf <<END
ClusterName=adoption
SlurmctldHost=machine
StateSaveLocation=/var/state
SlurmdSpoolDir=/var/spool/slurmd
SlurmdLogFile=/var/log/slurmd.log
ProctrackType=proctrack/cgroup
TaskPlugin=task/cgroup
PrologFlags=Contain
NodeName=machine
PartitionName=main Nodes=ALL Default=YES
END
printf '%s\n' CgroupPlugin=cgroup/v2 IgnoreSystemd=yes EnableControllers=yes >/etc/slurm/cgroup.conf
echo '+cpu +cpuset +memory' | tee /sys/fs/cgroup/{,system.slice/}cgroup.subtree_control >/dev/null
printf '%s\n' 'account required pam_slurm_adopt.so' {auth,session}' required pam_permit.so' >/etc/pam.d/sshd

await() {
    for _ in {1..120}; do
        ! "$@" || return 0
        sleep 1
    done
    echo "gave up waiting for: $*" && tail /var/log/slurmd.log && tail -n 1 reports && exit 1
}
as_alice() { setpriv --reuid alice --regid alice --clear-groups env HOME=/tmp/alice "$@"; }
last_report() { tail -n 1 reports | jq --exit-status ".jobs[0] | $1" &>/dev/null; }

munged --force
slurmctld && slurmd && /usr/sbin/sshd -o ListenAddress=127.0.0.1
slurmd -V
"$probe" --print 2 >reports &
as_alice sh -c 'ssh-keygen -q -N "" -f ~/.ssh/id_ed25519 && cp ~/.ssh/id_ed25519.pub ~/.ssh/authorized_keys'
as_alice sbatch --quiet --chdir /tmp/alice --wrap 'sleep 900'
await last_report '.look.work == null and .look.doubt == null'

as_alice ssh -o StrictHostKeyChecking=no -o LogLevel=error 127.0.0.1 \
    'cat /proc/self/cgroup; exec sha256sum /dev/zero' &
await last_report '(.look.work | contains("sha256sum")) and any(.steps[]; .step == "extern" and .cores > 0.1)'
echo "the adopted login counts as the job's work"
