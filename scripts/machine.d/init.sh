# Process 1 of a virtual machine: runs the command in folder $1, notes its status, and powers off.
# shellcheck shell=bash
export PATH=/usr/sbin:/usr/bin HOME=/tmp LANG=C.UTF-8 PYTHONDONTWRITEBYTECODE=1
mount -t proc none /proc
mount -t sysfs none /sys
mountpoint --quiet /dev || mount -t devtmpfs none /dev
ln -s /proc/self/fd /dev/fd
ln -s /proc/self/fd/0 /dev/stdin
mkdir /dev/pts /dev/shm
mount -t devpts none /dev/pts
mount -t cgroup2 none /sys/fs/cgroup
for folder in /dev/shm /run /tmp; do
    mount -t tmpfs none $folder
done
echo machine >/proc/sys/kernel/hostname
echo '127.0.0.1 localhost machine' >/run/hosts
mount --bind /run/hosts /etc/hosts
ip link set lo up
# The C library resolves no name for Slurm while 127.0.0.1 is the only address.
ip address add 127.0.0.2/8 dev lo
# RDMA pins memory.
ulimit -l unlimited

bash "$1/command" </dev/null
echo $? >"$1/status"
sync
echo o >/proc/sysrq-trigger
sleep 10
