# Each thread runs a command that polls for the end of another job.
# Run: python3 $PROGRAM
# State: idle
import subprocess
from concurrent.futures import ThreadPoolExecutor, as_completed


def await_job(number):
    return subprocess.check_output(f"until test -e {number}.done; do sleep 15; done", shell=True)


with ThreadPoolExecutor(3) as executor:
    futures = [executor.submit(await_job, number) for number in range(6)]
    print("READY")
    for future in as_completed(futures):
        future.result()
