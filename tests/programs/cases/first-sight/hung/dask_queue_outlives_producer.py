# A Dask task fails before it has filled a queue, and the client goes on waiting at the queue.
# Run: python3 $PROGRAM 2>&1 | tee client.log
# State: stuck
from distributed import Client, Queue


def extract(tiles):
    for tile in range(10):
        tiles.put(100 // (5 - tile))


if __name__ == "__main__":
    client = Client(n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None)
    tiles = Queue("tiles")
    producer = client.submit(extract, tiles)
    print(tiles.get(), "READY", flush=True)
    for _ in range(9):
        print(tiles.get())  # FAULT
