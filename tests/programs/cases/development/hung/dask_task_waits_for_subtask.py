# A task holds the only worker thread while it waits for a task that it submitted.
# Run: python3 $PROGRAM
# State: stuck
# Source: https://github.com/dask/distributed/issues/7047
from distributed import Client, get_client


def summarise(numbers):
    part = get_client().submit(sum, numbers)
    print("READY")
    return part.result()  # FAULT


if __name__ == "__main__":
    client = Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    client.submit(summarise, [1, 2, 3]).result()
