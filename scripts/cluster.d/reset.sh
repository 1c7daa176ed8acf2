# Clears the running cluster in folder $1 of what its users did. It runs inside, as root.
# Slurm keeps its accounts and its next job id.
# shellcheck shell=bash
set -euo pipefail
cd "$1"

# Only what `scripts/cluster run` started has this variable, and only this cluster is seen here.
mapfile -t processes < <(grep -slz '^LOGNAME=' /proc/[0-9]*/environ | cut -d/ -f3)
for process in "${processes[@]}"; do
    ((process == $$)) || kill -KILL "$process" 2>/dev/null || true
done

limit=$((SECONDS + 60))
while jobs=$(squeue --noheader --format=%F | sort -u) && [[ $jobs ]]; do
    ((SECONDS < limit)) || { echo "these jobs won't end: $jobs" >&2 && exit 1; }
    xargs scancel --quiet <<<"$jobs" || true
    sleep 0.3
done
scontrol --oneliner show reservation | sed -n 's/^\(ReservationName=[^ ]*\).*/\1/p' |
    xargs --no-run-if-empty -n1 scontrol delete

cp etc/plugstack.conf.first etc/plugstack.conf
find home -mindepth 2 -delete
rm -rf home/root
# Backfill leaves a free node marked as planned if a job ended before its next round.
[[ $(sinfo --noheader --Node -p main -o %t | grep -cxE 'idle|plnd') == 8 ]] || { sinfo >&2 && exit 1; }
