#!/usr/bin/env bash
# Runs at boot in the site that site.sh made, and does what the manual tells an admin to.
set -Eeuo pipefail
exec &>/dev/ttyS1
trap 'echo "FAILED at lines $LINENO ${BASH_LINENO[*]}: $BASH_COMMAND"; journalctl -n 25 -u scull\* -u slurm\*; tail /home/alice/*.out' ERR
export DEBIAN_FRONTEND=noninteractive
cd /home/alice

as() { runuser -u "$1" -- "${@:2}"; }
not() { ! "$@"; }
unit() { systemctl show --value --property "$1" scull; }
is() { [[ $("${@:2}") == "$1" ]]; }
has() { last_output=$("${@:2}" 2>&1) || true; [[ $last_output == *"$1"* ]]; }
probe_has_sys_admin() { ((0x$(awk '/^CapPrm/ { print $2 }' "/proc/$(pidof scull-probe)/status") >> 21 & 1)); }
ending() { sacct -n -P -X -o state -j "$1"; }
metrics() { python3 -c 'import urllib.request as it; print(it.urlopen("http://127.0.0.1:7452/metrics").read().decode())'; }
sbatch_as_alice() { as alice sbatch --parsable "$@"; }

wait_until() {
    local limit=$((SECONDS + 300))
    until "$@"; do
        ((SECONDS < limit)) || { echo "gave up waiting for: $*; it said: ${last_output:-}" && return 1; }
        sleep 2
    done
}

start_site() {
    echo '127.0.0.1 localhost head' >/etc/hosts
    ip link set lo up
    # Slurm resolves no address on a host that has only 127.0.0.1.
    ip address add 127.0.0.2/8 dev lo
    install /checkout/scripts/{exporter,simulated-rank} /usr/local/bin
    systemd-run --quiet exporter 127.0.0.1:9300 head
    systemctl start dbus munge mariadb prometheus
    mariadb --execute 'CREATE USER slurm@localhost; GRANT ALL ON slurm_acct_db.* TO slurm@localhost'
    systemctl start slurmdbd
    wait_until sacctmgr --noheader show cluster 2>/dev/null
    systemctl start slurmctld slurmd
    wait_until is idle sinfo -h -o %t
}

follow_the_manual() {
    local commands hung
    mapfile -t commands < <(sed -n '/^## 2\./,/^```$/p' /checkout/docs/guide/start.md | grep ^sudo)
    ((${#commands[@]} == 5))
    (cd /packages && for command in "${commands[@]}"; do bash -c "$command" </dev/null >/dev/null; done)
    hung=$(sbatch_as_alice --wrap 'srun /opt/hangs/alone spin')
    wait_until has 'spinning in a loop' as alice scull inspect "$hung"
    has 'jobs by cgroup v2; can profile them; can read' as slurm scull check
    probe_has_sys_admin
    # From here on, CAP_PERFMON is enough.
    sysctl --quiet kernel.perf_event_paranoid=2
    scancel "$hung"
    echo "ok: after the manual's five commands, a dead spin is found under cgroup v2"
    apt-get -qq purge scull scull-probe >/dev/null
    rm -rf /var/lib/scull /etc/scull
}

upgrade_from_the_release() {
    local format=released first config
    plugin_from() { dpkg --install "/$1/scull-plugin-slurm$slurm"_*.deb &>/dev/null; }
    apt-get -qq install /released/scull{,-plugin-slurm"$slurm"}_*.deb >/dev/null
    systemctl enable --now scull
    enable_and_stop_a_job
    first=$job config=$(</etc/scull/scull.toml)

    plugin_from packages
    format=new-plugin stop_a_job
    echo "ok: the new plugin works with the released agent"
    plugin_from released
    dpkg --force-confold --install /packages/scull_*.deb &>/dev/null
    wait_until has "scull_build_info{version=\"$(scull --version | cut -d' ' -f2)" metrics
    is "$config" cat /etc/scull/scull.toml
    has 'What to do next' as alice scull explain "$first"
    format=old-plugin stop_a_job
    echo "ok: the upgraded agent has the release's store and config, and works with its plugin"
    rm /etc/slurm/plugstack.conf.d/scull.conf
    apt-get -qq purge scull 'scull-plugin-*' >/dev/null
    rm -rf /var/lib/scull /etc/scull
}

check_that_nothing_changed() {
    is inactive unit ActiveState
    is disabled unit UnitFileState
    not has scull sbatch --help
    is ran as alice srun echo ran
    has --walk-forward man scull-replay-static
    cmp /usr/share/scull/models/dynamic.onnx /checkout/models/dynamic.onnx
    test -s /usr/share/bash-completion/completions/scull -a -s /usr/share/scull/train/scull_train/fitting.py
    echo "ok: installing changes nothing for a job"

    systemctl enable --now scull
    is active unit ActiveState
    is 'slurm 700' stat --format '%U %a' /var/lib/scull
    wait_until has 'ready, in shadow mode' journalctl "_SYSTEMD_INVOCATION_ID=$(unit InvocationID)"
    echo "ok: the agent starts as shipped, in shadow mode"
}

enable_and_stop_a_job() {
    sed -i 's/^mode = .*/mode = "enforce"\ntick = "3s"/' /etc/scull/scull.toml
    cat >>/etc/scull/scull.toml <<END
plugin.listen = "127.0.0.1:7450"
access.agent = "127.0.0.1:7450"
power = { source = "prometheus", url = "http://127.0.0.1:9090", query = "simulated_node_power_watts" }
dynamic.detectors = ["idle_rule"]
dynamic.idle_rule = { ticks = 4, below_watts = 100 }
stop.grace = "2s"
sparing.share = 0
END
    # An emulated machine is too slow for the usual deadline.
    sed '/^optional/s/$/ deadline_ms=5000/' /usr/lib/scull/plugstack.conf >/etc/slurm/plugstack.conf.d/scull.conf
    systemctl restart scull
    stop_a_job
    echo "ok: a hung job is cancelled, and its owner can ask why"
}

# With [plugin] in the config, only a job that the plugin has reported is stopped.
stop_a_job() {
    wait_until as slurm scull check >/dev/null
    job=$(sbatch_as_alice -J "$format" --scull=aggressive --wrap 'srun simulated-rank --hang-after 3')
    wait_until has CANCELLED ending "$job"
    grep 'scull: step 0' "slurm-$job.out"
    wait_until has "Threshold" as alice scull explain "$job"
}

catch_a_dead_spin() {
    is inactive systemctl show --value --property ActiveState scull-probe
    echo SCULL_AGENT=127.0.0.1:7450 >>/etc/scull/probe.conf
    systemctl enable --now scull-probe
    wait_until has 'can profile them; can read' as slurm scull check
    not has "can't profile" as slurm scull check
    not probe_has_sys_admin
    local hung
    hung=$(sbatch_as_alice --wrap 'srun /opt/hangs/alone spin')
    wait_until has 'spinning in a loop' as alice scull inspect "$hung"
    has main as alice scull inspect "$hung"
    scancel "$hung"
    echo "ok: the probe, with its unit's few capabilities, finds a dead spin and its stack"
    systemd-analyze security --threshold=40 scull-probe | tail -n 1
}

check_upgrade() {
    local pid config
    pid=$(unit MainPID) config=$(</etc/scull/scull.toml)
    "upgrade_$format"
    wait_until not is "$pid" unit MainPID
    wait_until is active unit ActiveState
    is "$config" cat /etc/scull/scull.toml
    has "\"$job\"" as slurm scull decisions --json
    echo "ok: an upgrade restarts the agent, and keeps its config and data"
}

check_reload_and_watchdog() {
    systemctl reload scull
    wait_until has 'reloaded the config' journalctl -u scull
    mkdir /run/systemd/system/scull.service.d
    printf '[Service]\nWatchdogSec=30s\nRestartSec=1s\n' >/run/systemd/system/scull.service.d/quick.conf
    systemctl daemon-reload
    systemctl restart scull
    kill -STOP "$(unit MainPID)"
    wait_until has "result 'watchdog'" journalctl -u scull
    wait_until is active unit ActiveState
    rm -r /run/systemd/system/scull.service.d
    systemctl daemon-reload
    echo "ok: it reloads, and the watchdog replaces an agent that is stuck"
    systemd-analyze security --threshold=25 scull | tail -n 1
}

switch_off_and_remove() {
    sed -i '/^optional/s/$/ off/' /etc/slurm/plugstack.conf.d/scull.conf
    has 'switched off' as alice srun -v --scull=aggressive true
    rm /etc/slurm/plugstack.conf.d/scull.conf
    "remove_$format"
    is inactive unit ActiveState
    is inactive systemctl show --value --property ActiveState scull-probe
    test ! -e /usr/bin/scull -a ! -e /usr/lib/scull -a -s /var/lib/scull/scull.db
    has 'unrecognized option' as alice srun --scull=off true
    is ran as alice srun echo ran
    echo "ok: removal stops the agent and keeps its data"
    rm -rf /var/lib/scull /etc/scull
}

install_deb() { apt-get -qq install /packages/scull{,-probe}_*.deb /packages/scull-plugin-slurm"$slurm"_*.deb >/dev/null; }
remove_deb() { apt-get -qq purge scull scull-probe 'scull-plugin-*' >/dev/null; }
upgrade_deb() {
    dpkg-deb --raw-extract /packages/scull_*.deb /tmp/newer
    sed -i 's/^Version: .*/&+newer/' /tmp/newer/DEBIAN/control
    echo '# A newer comment.' >>/tmp/newer/etc/scull/scull.toml
    dpkg-deb -Znone --build /tmp/newer >/dev/null
    dpkg --force-confold --install /tmp/newer.deb &>/dev/null
}

# --nodeps, since rpm knows nothing of what apt has installed.
rpms() { rpm --nodeps "$@" /packages/scull-{[0-9],probe,plugin-slurm"$slurm"-}*."$(uname -m)".rpm 2>/dev/null; }
install_rpm() { rpms --install; }
upgrade_rpm() { rpms --reinstall; }
remove_rpm() { rpm --erase scull scull-probe "scull-plugin-slurm$slurm"; }

slurm=$(slurmd -V | grep -oE '[0-9]{2}\.[0-9]{2}')
start_site
follow_the_manual
upgrade_from_the_release
for format in deb rpm; do
    echo "== $format"
    "install_$format"
    check_that_nothing_changed
    enable_and_stop_a_job
    catch_a_dead_spin
    check_upgrade
    [[ $format == rpm ]] || check_reload_and_watchdog
    switch_off_and_remove
done
echo "all passed"
