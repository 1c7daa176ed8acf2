# A Dask task sleeps until its data is due, and the client waits for its result.
# Run: python3 $PROGRAM
# State: idle
import time

from distributed import Client


def fetch_when_due():
    print("READY")
    time.sleep(3600)


if __name__ == "__main__":
    client = Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    client.submit(fetch_when_due).result()
