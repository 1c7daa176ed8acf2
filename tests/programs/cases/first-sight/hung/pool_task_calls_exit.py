# A task calls sys.exit when its tool fails. The pool replaces the worker and loses the task.
# Run: /usr/bin/time -v python3 $PROGRAM
# State: stuck
# Source: https://github.com/bonsai-team/matam/issues/92
import subprocess
import sys
from multiprocessing import Pool

from tqdm import tqdm


def assemble(component):
    if subprocess.call(["test", str(component), "-ne", "7"]) != 0:
        sys.exit(f"The assembly of component {component} failed.")
    return component


with Pool(2) as pool:
    print("READY", flush=True)
    contigs = list(tqdm(pool.imap_unordered(assemble, range(20)), total=20))  # FAULT
