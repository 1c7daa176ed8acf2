# One of three processes exits on bad input, and the other two wait for it at a barrier.
# Run: python3 $PROGRAM
# State: stuck
import multiprocessing


def simulate(seed, barrier):
    int(seed)
    barrier.wait()  # FAULT


barrier = multiprocessing.Barrier(3)
workers = [multiprocessing.Process(target=simulate, args=(seed, barrier)) for seed in "12x"]
for worker in workers:
    worker.start()
print("READY")
for worker in workers:
    worker.join()
