# One worker computes the last task, while the parent and the other worker wait.
# Run: python3 $PROGRAM
# State: progressing
import multiprocessing


def count_multiples(limit):
    return sum(number % 7 == 0 for number in range(limit))


with multiprocessing.Pool(2) as pool:
    print("READY")
    print(pool.map(count_multiples, [10, 10**13]))
