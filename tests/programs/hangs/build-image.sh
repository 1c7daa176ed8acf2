#!/usr/bin/env bash
# Usage: build-image.sh FOLDER FILE...
# Makes the files of a small container in FOLDER: a shell, Python, and each FILE in /opt, with the
# libraries that they need. So nothing that runs in it comes from the host's own files.
set -euo pipefail
root=$1
python=$(realpath /usr/bin/python3)
mkdir -p "$root"/{dev,etc,home,opt,proc,sys,tmp,usr/{bin,lib,lib64},var/tmp}
ln -s -t "$root" usr/{bin,lib,lib64}
touch "$root"/etc/{passwd,group,hosts,resolv.conf}
cp "${@:2}" "$root/opt"
cp -L /bin/{sh,bash,env,seq,sleep} /usr/bin/python3 "$root/usr/bin"
tar --create --exclude={test,__pycache__,'config-*'} --directory / "usr/lib/${python##*/}" |
    tar --extract --directory "$root"
{ ldd "$root"/{opt,usr/bin}/* 2>/dev/null || true; } | grep -o '/[^ ]* (' | tr -d ' (' | sort -u |
    while read -r library; do install -D "$library" "$root$library"; done
chmod -R a+rX "$root"
