"""Sharing the loop with Raft and heartbeats."""

import asyncio
from collections.abc import Callable
from typing import TypeVar

Value = TypeVar("Value")

TURN_S = 0.02
BREATH_S = 0.001  # unlike sleep(0), long enough for a socket's whole chain of callbacks


async def breathe() -> None:
    await asyncio.sleep(BREATH_S)


class Ration:
    """Lets callers through until they have used `amount`, then gives the loop a breath."""

    def __init__(self, amount: float) -> None:
        self._amount = amount
        self._used = 0.0
        self._renewed: asyncio.Event | None = None

    async def wait(self) -> None:
        # Unlike a lock, this lets a whole queue go in one turn, so its writes share one commit.
        while self._used >= self._amount:
            if self._renewed is None:
                self._renewed = asyncio.Event()
                asyncio.get_running_loop().call_later(BREATH_S, self._renew, self._renewed)
            await self._renewed.wait()

    def use(self, amount: float) -> None:
        self._used += amount

    def _renew(self, renewed: asyncio.Event) -> None:
        self._used, self._renewed = 0.0, None
        renewed.set()


class Pacer:
    """Runs steps of heavy work so that many callers together cannot fill one turn."""

    def __init__(self) -> None:
        self._seconds = Ration(TURN_S)

    async def run(self, step: Callable[[], Value]) -> Value:
        await self._seconds.wait()
        clock = asyncio.get_running_loop().time
        start = clock()
        try:
            return step()
        finally:
            self._seconds.use(clock() - start)
