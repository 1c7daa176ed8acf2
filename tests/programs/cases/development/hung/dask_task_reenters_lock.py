# A task asks for the cluster's lock while it holds that lock.
# Run: python3 $PROGRAM
# State: stuck
from distributed import Client, Lock


def append_index():
    with Lock("store"):  # FAULT
        pass


def store():
    with Lock("store"):
        print("READY")
        append_index()


if __name__ == "__main__":
    client = Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    client.submit(store).result()
