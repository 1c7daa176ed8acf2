# It waits for a child to exit before it reads the child's output, which fills the pipe.
# Run: python3 $PROGRAM
# State: stuck
import subprocess

child = subprocess.Popen(["head", "--bytes=1M", "/dev/zero"], stdout=subprocess.PIPE)
print("READY")
child.wait()  # FAULT
print(len(child.stdout.read()))
