"""Waiting on a condition."""

import time
from collections.abc import Callable

from bench.cluster import BenchError

TIMEOUT_S = 180


def until(condition: Callable[[], object], what: str) -> None:
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline:
            raise BenchError(f"waited {TIMEOUT_S} s for {what}")
        time.sleep(0.25)
