# A step failed, and the script goes on to work at about 0.5% of a core.
# Run: false; python3 $PROGRAM
# State: progressing
import hashlib
import time

digest = b""
print("READY")
while True:
    until = time.process_time() + 0.005
    while time.process_time() < until:
        digest = hashlib.sha256(digest).digest()
    time.sleep(1)
