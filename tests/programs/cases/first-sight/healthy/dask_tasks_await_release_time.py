# Dask tasks wait for an event, which a timer in the client sets when new forecasts are due.
# Run: python3 $PROGRAM 2>&1 | tee client.log
# State: idle
import threading

from distributed import Client, Event


def downscale(region):
    print("READY", flush=True)
    Event("released").wait()
    return region


if __name__ == "__main__":
    client = Client(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None)
    threading.Timer(3600, Event("released").set).start()
    print(client.gather(client.map(downscale, range(4))))
