#!/bin/busybox sh
# Debian's kernel has its drivers in modules. This loads them, and then mounts the real root.
# shellcheck shell=sh
for module in /modules/*; do
    /bin/busybox insmod "$module"
done
/bin/busybox mount -t 9p -o ro,trans=virtio,msize=512000,cache=loose root /root
exec /bin/busybox switch_root /root /bin/bash "$@"
