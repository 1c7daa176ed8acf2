# Nothing will fill a Dask queue, but its reader gives up after an hour and goes on.
# Run: python3 $PROGRAM
# State: idle or progressing
from distributed import Client, Queue, TimeoutError

if __name__ == "__main__":
    client = Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    results = Queue("results")
    print("READY")
    try:
        results.get(3600)
    except TimeoutError:
        print("no result came")
