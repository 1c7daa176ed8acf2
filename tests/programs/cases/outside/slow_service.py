"""Stands in for a remote service. It answers each connection to $PORT after an hour."""

import os
import socket
import threading

with socket.create_server(("127.0.0.1", int(os.environ["PORT"]))) as server:
    print("READY")
    while True:
        client, _ = server.accept()
        threading.Timer(3600, client.sendall, [b"done\n"]).start()
