# The main thread waits for a future, whose thread waits for a remote service.
# Outside: python3 $OUTSIDE/slow_service.py
# Run: python3 $PROGRAM
# State: idle
import os
import socket
from concurrent.futures import ThreadPoolExecutor


def download():
    with socket.create_connection(("127.0.0.1", int(os.environ["PORT"]))) as service:
        print("READY")
        return service.recv(100)


print(ThreadPoolExecutor().submit(download).result())
