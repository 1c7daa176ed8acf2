# It polls a lock file that a killed run left. Anyone could remove it, so the wait is open.
# Run: touch build.lock; python3 $PROGRAM
# State: idle
import time
from pathlib import Path

print("READY")
while Path("build.lock").exists():
    time.sleep(0.5)  # FAULT
