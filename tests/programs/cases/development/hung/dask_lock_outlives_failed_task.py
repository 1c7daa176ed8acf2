# A task fails while it holds the cluster's lock, and the next task waits for that lock.
# Run: python3 $PROGRAM
# State: stuck
# Source: https://github.com/dask/distributed/issues/7371
from distributed import Client, Lock, wait


def store(part):
    lock = Lock("store")
    lock.acquire()  # FAULT
    if part == 0:
        raise MemoryError
    lock.release()


if __name__ == "__main__":
    client = Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    wait(client.submit(store, 0))
    print("READY")
    client.submit(store, 1).result()
