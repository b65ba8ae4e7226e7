"""Waiting on conditions."""

import asyncio
import inspect
import time

import pytest

POLL_S = 0.02


def until(probe, what, timeout=60):
    """Poll until `probe` returns something true, and return that."""
    deadline = time.monotonic() + timeout
    while not (value := probe()):
        if time.monotonic() > deadline:
            pytest.fail(f"waited {timeout}s for {what}")
        time.sleep(POLL_S)
    return value


async def eventually(probe, what, timeout=60):
    """`until` for async tests; `probe` may be a coroutine function."""
    deadline = time.monotonic() + timeout
    while True:
        value = probe()
        if value := (await value if inspect.isawaitable(value) else value):
            return value
        if time.monotonic() > deadline:
            pytest.fail(f"waited {timeout}s for {what}")
        await asyncio.sleep(POLL_S)
