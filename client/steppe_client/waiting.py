"""Waiting for conditions on state that the event loop's other tasks change."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import Any

from steppe_model.base import SECOND, Timestamp


class Changes:
    """Whoever changes the state calls `notify`."""

    def __init__(self) -> None:
        self._next = asyncio.Event()

    def notify(self) -> None:
        self._next.set()
        self._next = asyncio.Event()

    async def next(self, timeout_s: float | None = None) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await self._next.wait()

    async def until(self, condition: Callable[[], object], timeout_s: float | None = None) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                while not condition():
                    await self._next.wait()
        return bool(condition())


def seconds_until(moment: Timestamp) -> float:
    return max(0, moment - time.time_ns()) / SECOND


async def cancel(*tasks: "asyncio.Future[Any] | None") -> None:
    """Cancel tasks and wait until they have cleaned up."""
    present = [task for task in tasks if task is not None]
    for task in present:
        task.cancel()
    await asyncio.gather(*present, return_exceptions=True)
