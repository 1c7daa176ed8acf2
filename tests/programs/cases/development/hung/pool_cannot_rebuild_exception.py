# A task's exception can't be unpickled, which kills the pool's result thread.
# Run: python3 $PROGRAM
# State: stuck
# Source: https://github.com/python/cpython/issues/103061
from multiprocessing import Pool


class BadRecordError(Exception):
    def __init__(self, path, line):
        super().__init__(f"{path}:{line}")


def parse(line):
    if line == 5:
        raise BadRecordError("reads.tsv", line)
    return line


with Pool(2) as pool:
    print("READY")
    pool.map(parse, range(20))  # FAULT
