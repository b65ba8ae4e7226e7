"""Ending a task's run: its delay, its kill signal, and then force."""

import asyncio
import contextlib
import signal
import time

from steppe_client.drivers.interface import Run
from steppe_client.runner.task_handle import TaskHandle, signal_number
from steppe_client.waiting import seconds_until
from steppe_model.base import SECOND
from steppe_model.errors import SteppeError, UnavailableError

DRIVER_RETRY_S = 1.0
HURRIED_KILL_TIMEOUT = 5 * SECOND


async def stop_when_asked(handle: TaskHandle, run: Run) -> None:
    """Goes on until it is cancelled, which the run's exit calls for."""
    shared, record, node = handle.shared, handle.record, handle.shared.node
    await shared.changes.until(lambda: handle.must_end)
    task = handle.task
    timeout = min(task.kill_timeout, node.config.max_kill_timeout or task.kill_timeout)
    if not record.signalled_at:
        await _let_clients_leave(handle)
        if record.stop:
            waiting = f"Waiting {timeout / SECOND:g}s before force killing"
            handle.note("Killing", f"{record.stop}. Sent interrupt. {waiting}")
        await _deliver(
            run, task.kill_signal or ("SIGTERM" if task.driver == "docker" else "SIGINT")
        )
        record.signalled_at = time.time_ns()
        shared.changed()
    deadline = record.signalled_at + timeout
    if await shared.changes.until(lambda: node.hurried, seconds_until(deadline)):
        deadline = min(deadline, record.signalled_at + HURRIED_KILL_TIMEOUT)
        await asyncio.sleep(seconds_until(deadline))
    while True:
        await _deliver(run, signal.SIGKILL.name)
        await asyncio.sleep(DRIVER_RETRY_S)


async def _let_clients_leave(handle: TaskHandle) -> None:
    shared, task = handle.shared, handle.task
    if task.services:
        await shared.announced()
    if task.shutdown_delay and not shared.record.alloc.no_shutdown_delay:
        handle.note("Waiting for shutdown delay", f"{task.shutdown_delay / SECOND:g}s")
        await shared.changes.until(
            lambda: shared.node.hurried or shared.record.alloc.no_shutdown_delay,
            task.shutdown_delay / SECOND,
        )


async def _deliver(run: Run, name: str) -> None:
    """Outlasts a driver's outage, which must not cost a task its clean end; not a refusal."""
    with contextlib.suppress(SteppeError):
        while True:
            try:
                return await run.signal(signal_number(name))
            except (UnavailableError, OSError):
                await asyncio.sleep(DRIVER_RETRY_S)
