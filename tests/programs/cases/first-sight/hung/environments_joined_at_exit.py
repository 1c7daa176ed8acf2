# The learner raises, and at exit Python joins simulator processes that wait for an action.
# Run: python3 $PROGRAM
# State: stuck
# Source: https://github.com/openai/gym/issues/1544
from multiprocessing import Pipe, Process


def simulate(learner):
    position = 0.0
    while True:
        position += learner.recv()  # FAULT
        learner.send(position)


environments = []
for _ in range(2):
    ours, theirs = Pipe()
    Process(target=simulate, args=[theirs]).start()
    environments.append(ours)
print("READY", flush=True)
for step in range(1000):
    for environment in environments:
        environment.send(1 / (200 - step))
    positions = [environment.recv() for environment in environments]
