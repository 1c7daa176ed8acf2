# An exception leaves the executor's block before the writer is told to stop, so the exit waits.
# Run: bash -c 'set -e; echo "Started on $(date)"; time python3 "$0"; echo Finished' $PROGRAM
# State: stuck
import json
import queue
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def write(rows):
    with Path("rows.jsonl").open("w") as table:
        while (row := rows.get()) is not None:
            print(json.dumps(row), file=table)


rows = queue.SimpleQueue()
with ThreadPoolExecutor(2) as executor:  # FAULT
    executor.submit(write, rows)
    print("READY", flush=True)
    for reading in ["1.5", "2.25", "n/a", "4.0"]:
        rows.put({"flux": float(reading)})
    rows.put(None)
