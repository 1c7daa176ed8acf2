# Every thread of an executor waits for a task that is queued behind it.
# Run: python3 $PROGRAM
# State: stuck
from concurrent.futures import ThreadPoolExecutor

executor = ThreadPoolExecutor(1)


def total(numbers):
    return executor.submit(sum, numbers).result()  # FAULT


print("READY")
print(executor.submit(total, range(10)).result())
