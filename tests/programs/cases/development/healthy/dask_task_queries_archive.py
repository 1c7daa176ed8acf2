# A task waits for a remote archive's answer, and the rest of the graph depends on it.
# Run: python3 $PROGRAM
# State: idle
# Outside: python3 $OUTSIDE/slow_service.py
import os
import socket

from distributed import Client


def query():
    with socket.create_connection(("127.0.0.1", int(os.environ["PORT"]))) as archive:
        print("READY")
        return archive.recv(100)


if __name__ == "__main__":
    client = Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    client.submit(len, client.submit(query)).result()
