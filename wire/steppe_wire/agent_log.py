"""This process's log, for those who follow it over the API."""

import asyncio
import contextlib
import logging
import sys
import threading
import time
from collections import deque
from collections.abc import AsyncGenerator, Callable, Mapping
from typing import Any

from steppe_model.errors import InvalidError, OverloadedError, quoted
from steppe_model.node_protocol.calls import LogLevel, LogLine

AUDIT = "audit"  # the message of every audit line
LEVELS: dict[LogLevel, int] = {
    "debug": logging.DEBUG,
    "info": logging.INFO,
    "warn": logging.WARNING,
    "error": logging.ERROR,
}
# As users write them. Nothing is logged below debug.
LEVEL_NAMES: dict[str, LogLevel] = {"trace": "debug", **{name: name for name in LEVELS}}
MAX_READERS = 32
MAX_WAITING_LINES = 1000  # for one reader
MAX_BATCH_LINES = 100
MAX_VALUE_CHARACTERS = 1000
HEARTBEAT_S = 1.0  # each empty batch has the reader's token checked again


class _Reader:
    """Any thread may log, so `offer` takes a lock and never waits for the loop."""

    def __init__(self, level: int) -> None:
        self.level = level
        self._lines: deque[LogLine] = deque()
        self._dropped = 0
        self._lock = threading.RLock()
        self._loop = asyncio.get_running_loop()
        self._woken = asyncio.Event()

    def offer(self, line: LogLine) -> None:
        with self._lock:
            if len(self._lines) == MAX_WAITING_LINES:
                self._lines.popleft()
                self._dropped += 1
            self._lines.append(line)
            if len(self._lines) == 1:
                self._loop.call_soon_threadsafe(self._woken.set)

    async def take(self) -> list[LogLine]:
        self._woken.clear()
        if not self._lines:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(HEARTBEAT_S):
                    await self._woken.wait()
        with self._lock:
            batch = [self._lines.popleft() for _ in range(min(len(self._lines), MAX_BATCH_LINES))]
            dropped, self._dropped = self._dropped, 0
        if dropped:
            fields = {"lines": str(dropped)}
            batch.insert(
                0, LogLine(batch[0].time, "warn", "skipped lines for a slow reader", fields)
            )
        return batch


_readers: set[_Reader] = set()


def publish(level: int, event: Mapping[str, Any]) -> None:
    """`event` is structlog's."""
    if readers := [each for each in tuple(_readers) if level >= each.level]:
        line = _line_of(level, event)
        for reader in readers:
            reader.offer(line)


def _line_of(level: int, event: Mapping[str, Any]) -> LogLine:
    fields = {name: _text(value) for name, value in event.items() if name != "exc_info"}
    if error := event.get("exc_info"):
        # The class alone: its message may quote a request or a template's values.
        kind = type(error if isinstance(error, BaseException) else sys.exception())
        fields["exception"] = kind.__name__
    name = next(name for name in reversed(LEVELS) if level >= LEVELS[name])
    return LogLine(time.time_ns(), name, fields.pop("event", ""), fields)


def _text(value: object) -> str:
    return str(value)[:MAX_VALUE_CHARACTERS].encode(errors="replace").decode()


def check_level(level: LogLevel) -> None:
    if level not in LEVELS:
        raise InvalidError(f"{quoted(level)} is not a log level; use {', '.join(LEVELS)}")


async def follow(
    level: LogLevel, agent: Mapping[str, str], may_audit: Callable[[], bool] = lambda: False
) -> AsyncGenerator[tuple[LogLine, ...], None]:
    """Batches of new lines, without end. The first line names the agent."""
    check_level(level)
    if len(_readers) >= MAX_READERS:
        raise OverloadedError(f"{MAX_READERS} readers already follow this agent's log")
    reader = _Reader(LEVELS[level])
    _readers.add(reader)
    try:
        yield (LogLine(time.time_ns(), "info", "following the log", dict(agent)),)
        while True:
            batch = await reader.take()
            yield tuple(line for line in batch if line.message != AUDIT or may_audit())
    finally:
        _readers.discard(reader)
