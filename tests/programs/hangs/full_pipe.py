"""Waits for a child to exit before it reads the child's output, which fills the pipe."""

import subprocess

child = subprocess.Popen(["seq", "1000000"], stdout=subprocess.PIPE)
child.wait()
print(len(child.stdout.read()))
