# A learner exchanges actions with two simulators, which keep to twenty steps a second.
# Run: python3 $PROGRAM
# State: progressing
import random
import time
from multiprocessing import Pipe, Process


def simulate(learner):
    position = 0.0
    while True:
        action = learner.recv()
        for _ in range(5000):
            position += 1e-4 * (action - position) + random.gauss(0, 1e-3)
        time.sleep(0.05)
        learner.send(position)


environments, history = [], []
for _ in range(2):
    ours, theirs = Pipe()
    Process(target=simulate, args=[theirs], daemon=True).start()
    environments.append(ours)
print("READY", flush=True)
for _ in range(100000):
    for environment in environments:
        environment.send(random.uniform(-1, 1))
    history.append([environment.recv() for environment in environments])
