"""Programs that leak, and healthy ones that look alike: `memory.py NAME SECONDS_A_STEP`.

Each is written for a limit of 512 MB. A leak reaches that in about 60 steps, and the others end
after 80.
"""

import functools
import gc
import io
import logging.handlers
import mmap
import multiprocessing
import random
import sqlite3
import sys
import tempfile
import threading
import time

MB = 2**20


def steps(count=80):
    began = time.monotonic()
    for step in range(count):
        yield step
        time.sleep(max(0, began + (step + 1) * float(sys.argv[2]) - time.monotonic()))


def block(megabytes):
    return b"x" * int(megabytes * MB)


def train(keep):
    import torch

    torch.set_num_threads(1)
    model = torch.nn.Sequential(torch.nn.Linear(16, 512), torch.nn.Tanh(), torch.nn.Linear(512, 1))
    optimizer, kept = torch.optim.Adam(model.parameters()), []
    for _ in steps(200 if keep else 80):
        inputs = torch.randn(3000, 16)
        if keep:
            kept.append(model(inputs).square().mean())
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()


def leak_growing_list():
    rows = []
    for _ in steps(200):
        rows += [(number, str(number)) for number in range(55_000)]


def leak_kept_tensors():
    train(keep=True)


def leak_unbounded_cache():
    lookup = functools.cache(lambda key: block(0.1))
    for _ in steps(200):
        for _ in range(random.randrange(40, 130)):
            lookup(random.random())


def leak_after_large_load():
    held = [block(330)]
    for _ in steps(200):
        held.append(block(3))


def leak_under_sawtooth():
    kept, batch = [], []
    for step in steps(200):
        batch = [] if step % 4 == 0 else [*batch, block(35)]
        kept.append(block(6.5))


def leak_unjoined_threads():
    def wait(_held):
        time.sleep(1e6)

    for _ in steps(200):
        threading.Thread(target=wait, args=[block(8)], daemon=True).start()


def keep_in_worker(_):
    globals().setdefault("kept", []).append(block(2))


def leak_in_pool_workers():
    with multiprocessing.Pool(2) as pool:
        for _ in steps(200):
            pool.map(keep_in_worker, range(4), 1)


def leak_cycles_without_collector():
    gc.disable()
    for _ in steps(200):
        node = {"data": block(8)}
        node["self"] = node


def leak_faster_and_faster():
    kept = []
    for step in steps(200):
        kept.append(block(0.28 * step))


def leak_log_buffer():
    log = logging.getLogger()
    log.addHandler(logging.handlers.BufferingHandler(10**9))
    for step in steps(200):
        for _ in range(80):
            log.warning("state %s", str(step) * (100_000 // len(str(step))))


def load(megabytes, over_steps):
    held = []
    for step in steps():
        if step < over_steps:
            held.append(block(megabytes / over_steps))


def quick_load_to_nine_tenths():
    load(460, 4)


def slow_load_to_two_thirds():
    load(330, 40)


def slow_load_to_nine_tenths():
    load(460, 40)


def growth_that_ends_in_time():
    load(300, 80)


def steady_training():
    train(keep=False)


def sawtooth():
    batch = []
    for step in steps():
        batch = [] if step % 7 == 0 else [*batch, block(72)]


def slow_sawtooth():
    batch = []
    for step in steps():
        batch = [] if step % 25 == 0 else [*batch, block(13)]


def bounded_cache():
    lookup = functools.lru_cache(3200)(lambda key: block(0.1))
    for _ in steps():
        for _ in range(150):
            lookup(random.random())


def cache_that_saturates():
    lookup = functools.cache(lambda key: block(0.1))
    for _ in steps():
        for _ in range(300):
            lookup(random.randrange(4400))


def three_phases():
    held = []
    for step in steps():
        held += [block(145)] if step % 25 == 2 and step < 60 else []


def mesh_that_refines_ever_less():
    cells = []
    for step in steps():
        cells.append(block(44 * ((step + 1) ** 0.5 - step**0.5)))


def spikes():
    held = block(150)
    for step in steps():
        work = block(300) if step % 9 == 8 else None
    del held, work


def random_batches():
    for _ in steps():
        batch = None
        batch = block(random.uniform(100, 450))
    del batch


def writes_more_than_its_memory():
    with tempfile.TemporaryFile(dir=".") as file:
        for _ in steps():
            file.write(block(9))


def maps_a_growing_file():
    with tempfile.TemporaryFile(dir=".") as file:
        file.truncate(720 * MB)
        mapped = mmap.mmap(file.fileno(), 0)
        for _ in steps():
            mapped.write(block(9))


def database_on_disk():
    database = sqlite3.connect("")
    database.execute("PRAGMA cache_size = -250000")
    database.execute("CREATE TABLE rows (value)")
    for _ in steps():
        database.executemany("INSERT INTO rows VALUES (?)", [[block(0.01)]] * 700)


def pool_that_renews_its_workers():
    with multiprocessing.Pool(2, maxtasksperchild=60) as pool:
        for _ in steps():
            pool.map(keep_in_worker, range(8), 1)


def buffer_that_is_flushed():
    buffer = io.BytesIO()
    for _ in steps():
        buffer.write(block(12))
        if buffer.tell() > 200 * MB:
            buffer = io.BytesIO()


def cycles_that_are_collected():
    for step in steps():
        node = {"data": block(20)}
        node["self"] = node
        if step % 15 == 14:
            gc.collect()


if __name__ == "__main__":
    globals()[sys.argv[1]]()
