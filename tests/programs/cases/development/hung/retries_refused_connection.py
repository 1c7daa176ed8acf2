# It tries a port that nobody listens on, and prints the same line each time. The wait is open.
# Run: python3 $PROGRAM
# State: idle or progressing
import os
import socket
import time

print("READY")
while True:
    try:
        socket.create_connection(("127.0.0.1", int(os.environ["PORT"])))
        break
    except ConnectionRefusedError:
        print("The database is not up yet.")
        time.sleep(1)  # FAULT
