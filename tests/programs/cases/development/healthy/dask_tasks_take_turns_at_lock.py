# One task writes slowly under the cluster's lock, and the other waits for its turn.
# Run: python3 $PROGRAM
# State: progressing
import time
from pathlib import Path

from distributed import Client, Lock


def store(part):
    with Lock("store"), Path("store.csv").open("a", buffering=1) as table:
        print("READY")
        for row in range(10**5):
            print(part, sum(range(row, row + 20000)), file=table)
            time.sleep(0.5)


if __name__ == "__main__":
    client = Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    client.gather(client.map(store, range(2)))
