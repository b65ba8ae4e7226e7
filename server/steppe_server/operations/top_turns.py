"""How the callers of `top` share a server, so that they leave room for logs and exec."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from steppe_model.errors import OverloadedError

MAX_CALLERS = 16
BATCHES_AT_ONCE = 3  # of nodes, for all callers together


class TopTurns:
    def __init__(self) -> None:
        self.batches = asyncio.Semaphore(BATCHES_AT_ONCE)
        self._callers = 0

    @contextmanager
    def admitted(self) -> Iterator[None]:
        if self._callers >= MAX_CALLERS:
            raise OverloadedError(f"this server already measures for {MAX_CALLERS} callers")
        self._callers += 1
        try:
            yield
        finally:
            self._callers -= 1
