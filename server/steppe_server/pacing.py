"""Sharing the loop with Raft and heartbeats."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

Value = TypeVar("Value")

TURN_S = 0.02
BREATH_S = 0.001  # unlike sleep(0), long enough for a socket's whole chain of callbacks


async def breathe() -> None:
    await asyncio.sleep(BREATH_S)


class Pacer:
    """Runs steps of heavy work one at a time, so that many callers cannot fill one turn."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._spent = 0.0

    async def run(self, step: Callable[[], Value]) -> Value:
        async with self._lock:
            if self._spent > TURN_S:
                self._spent = 0.0
                await breathe()
            clock = asyncio.get_running_loop().time
            start = clock()
            try:
                return step()
            finally:
                self._spent += clock() - start
