"""Waits in several threads, and prints what Python itself says their stacks are."""

import ctypes
import os
import sys
import threading
import time
import traceback

never = threading.Event()


class Grid:
    def __init__(self):
        for _ in rows():
            pass


def rows():
    yield sorted(
        [1],
        key=lambda _: größe(),
    )


def größe():
    计算()


def 计算():
    never.wait()


def recurses(depth):
    return recurses(depth - 1) if depth else time.sleep(600)


def far_down(timeout=600):
    lines = "def generated():\n" + "\n" * 700 + " x = 1\n" * 300 + " time.sleep(600)"
    exec(compile(lines, "/made/\N{SNAKE}.py", "exec"), globals())
    generated()


def stacks():
    ids = {thread.ident: thread.native_id for thread in threading.enumerate()}
    ids[threading.main_thread().ident] = os.getpid()
    for ident, frame in sorted(sys._current_frames().items()):
        if ident != threading.get_ident():
            for frame, line in list(traceback.walk_stack(frame))[:128]:
                name = getattr(frame.f_code, "co_qualname", frame.f_code.co_name)
                timeout = frame.f_locals.get("timeout", "")
                yield f"{ids[ident]},{name},{frame.f_code.co_filename},{line},{timeout}"


def report():
    before = None
    while before != (now := list(stacks())):
        before = now
        time.sleep(0.3)
    os.write(1, ";".join([str(os.getpid()), *now]).encode() + b"\n")


def run():
    for target in Grid, far_down, lambda: recurses(300), report:
        threading.Thread(target=target).start()
    time.sleep(600)


def fork():
    os.wait() if os.fork() else run()


def keep_waking():
    while True:
        time.sleep(0.2)


def hold_the_lock():
    threading.Thread(target=keep_waking).start()
    ctypes.PyDLL(None).system(b"sleep 0.5; echo ready; sleep 600")


{
    "threads": run,
    "fork": fork,
    "fork in a thread": lambda: (threading.Thread(target=fork).start(), never.wait()),
    "lock": hold_the_lock,
}[sys.argv[1]]()
