# A simulator crashes, but the parent kept the child's end of its pipe and sees no end of file.
# Run: python3 $PROGRAM
# State: stuck
from multiprocessing import Pipe, Process


def simulate(link, mass):
    while True:
        link.send(link.recv() / mass)


links = [Pipe(), Pipe()]
for mass, (_, theirs) in enumerate(links):
    Process(target=simulate, args=(theirs, mass), daemon=True).start()
for ours, _ in links:
    ours.send(9.8)
print("READY")
for ours, _ in links:
    print(ours.recv())  # FAULT
