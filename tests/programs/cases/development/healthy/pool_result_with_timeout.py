# A worker died, but the script waits for its result for only an hour.
# Run: python3 $PROGRAM
# State: idle
import multiprocessing
import os

with multiprocessing.Pool(2) as pool:
    result = pool.apply_async(os._exit, [1])
    print("READY")
    try:
        result.get(timeout=3600)
    except multiprocessing.TimeoutError:
        print("skipping this sample")
