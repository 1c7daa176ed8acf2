# A task has deadlocked, but the client gives up on it after an hour and goes on.
# Run: python3 $PROGRAM
# State: idle
import threading

from distributed import Client, TimeoutError


def fit():
    print("READY")
    threading.Event().wait()


if __name__ == "__main__":
    client = Client(n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    try:
        client.submit(fit).result(timeout=3600)
    except TimeoutError:
        print("skipping this fit")
