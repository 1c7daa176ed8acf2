"""Waits that end when the benchmark is interrupted."""

import signal
import threading

interrupted = threading.Event()


class InterruptError(Exception):
    """SIGINT, SIGTERM or SIGHUP came."""


class BrokenCaseError(Exception):
    """The program did not do what the case says, so the run tells nothing about scull."""


def catch_interrupts() -> None:
    # A flag and not an exception, which could land in the middle of a cleanup.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: interrupted.set())


def sleep(seconds: float) -> None:
    if interrupted.wait(seconds):
        raise InterruptError
