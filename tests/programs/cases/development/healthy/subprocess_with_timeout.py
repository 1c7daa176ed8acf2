# Its child deadlocks, but it will kill the child after an hour and go on.
# Run: python3 $PROGRAM
# State: idle
import subprocess

CHILD = "import threading; print('READY'); threading.Event().wait()"

try:
    subprocess.run(["python3", "-c", CHILD], timeout=3600)
except subprocess.TimeoutExpired:
    print("skipping this sample")
