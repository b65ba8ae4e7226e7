"""Many tasks' use over one interval. It keeps nothing, so readers cannot disturb each other."""

import asyncio
import time
from collections.abc import Iterable
from typing import NamedTuple

from steppe_client.allocations.task import TaskHandle
from steppe_client.drivers.interface import Run, Usage
from steppe_model.base import SECOND, Duration
from steppe_model.errors import InvalidError, SteppeError
from steppe_model.node_protocol.calls import MeasuredTask

MAX_INTERVAL = 10 * SECOND
READS_AT_ONCE = 16
READ_TIMEOUT_S = 1.0


class Reading(NamedTuple):
    usage: Usage
    at: float


async def measure_tasks(
    tasks: Iterable[TaskHandle], interval: Duration, core_mhz: float
) -> tuple[MeasuredTask, ...]:
    """It leaves out what it cannot measure, since a zero would pass for an idle task."""
    if not 0 < interval <= MAX_INTERVAL:
        raise InvalidError(f"an interval is above 0 and at most {MAX_INTERVAL // SECOND} seconds")
    turns = asyncio.Semaphore(READS_AT_ONCE)

    async def measure(task: TaskHandle, run: Run) -> MeasuredTask | None:
        age = max(time.time_ns() - task.record.state.started_at, 0)
        if not (before := await read_usage(run, turns)):
            return None
        await asyncio.sleep(interval / SECOND)
        if task.run is not run or not (after := await read_usage(run, turns)):
            return None
        spent_s = after.usage.cpu_seconds - before.usage.cpu_seconds
        if spent_s < 0:  # a process has left, and taken its share of the total along
            return None
        mhz = spent_s / (after.at - before.at) * core_mhz
        return MeasuredTask(task.state.alloc.id, task.name, mhz, after.usage.memory_bytes, age)

    found = await asyncio.gather(*(measure(task, task.run) for task in tasks if task.run))
    return tuple(filter(None, found))


async def read_usage(run: Run, turns: asyncio.Semaphore) -> Reading | None:
    try:
        async with turns, asyncio.timeout(READ_TIMEOUT_S):
            usage = await run.usage()
    except (SteppeError, OSError):
        return None
    # A driver that has no figures gives zeros, and whatever runs holds some memory.
    return Reading(usage, time.monotonic()) if usage.memory_bytes else None
