"""What each kind of call does. A refusal comes before the first frame."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Awaitable, Callable

from steppe_client.allocations.allocation import AllocationHandle
from steppe_client.allocations.executor import Executor
from steppe_client.allocations.node_context import NodeContext
from steppe_client.allocations.task import TaskHandle, signal_number
from steppe_client.calls import files, usage
from steppe_client.drivers.interface import Session
from steppe_client.hooks import migration
from steppe_client.runner.events import LifecycleRestartRequested
from steppe_client.runner.requests import refuse_lone_restart
from steppe_client.waiting import Changes, cancel
from steppe_model.errors import ConflictError, DeniedError, InvalidError, NotFoundError
from steppe_model.node_protocol.calls import (
    ApplyMeta,
    Exec,
    Monitor,
    NodeCall,
    NodeMeta,
    NodeReply,
    Restart,
    Signal,
)
from steppe_wire import agent_log

ABOUT_AN_ALLOCATION = (
    *("read_logs", "read_file", "list_files", "exec"),
    *("restart", "signal", "checks", "export_disk"),
)
# The last two are also about one allocation.
ABOUT_THE_NODE = ("monitor", "apply_meta", "measure", "stats", "collect")
STOP_NOTICE_S = 10.0  # how far this node's server may lag behind the asking node's


class Handlers:
    def __init__(
        self,
        node: NodeContext,
        allocations: Executor,
        apply_meta: Callable[[ApplyMeta], Awaitable[NodeMeta]],
    ) -> None:
        self._node = node
        self._allocations = allocations
        self._apply_meta = apply_meta

    async def replies(
        self, call: NodeCall, inputs: asyncio.Queue[NodeCall]
    ) -> AsyncGenerator[NodeReply, None]:
        _check(call)
        if call.read_logs:
            frames = files.read_logs(self._allocations.get(call.alloc_id), call.read_logs)
        elif call.read_file:
            frames = files.read_file(self._allocations.get(call.alloc_id), call.read_file)
        elif call.export_disk:
            frames = _export(self._allocations.get(call.alloc_id), self._allocations.changes)
        elif call.monitor:
            frames = _follow_log(call.monitor, self._node.facts.name)
        elif call.exec:
            if self._node.config.disable_remote_exec:
                raise DeniedError("this node has disable_remote_exec set")
            frames = _exec(self._allocations.get(call.alloc_id), call, call.exec, inputs)
        else:
            yield await self._reply(call)
            return
        async with contextlib.aclosing(frames):
            async for frame in frames:
                yield frame

    async def _reply(self, call: NodeCall) -> NodeReply:
        facts = self._node.facts
        if call.apply_meta:
            return NodeReply(meta=await self._apply_meta(call.apply_meta))
        if call.collect:
            await self._allocations.collect(call.alloc_id)
            return NodeReply()
        if call.measure:
            allocs = self._known(call.measure.alloc_ids)
            data_dir = self._node.config.data_dir
            return await usage.answer_measure(call.measure, allocs, facts, data_dir)
        if call.stats and not call.alloc_id:
            used = await asyncio.to_thread(usage.host_usage, facts, self._node.config.data_dir)
            return NodeReply(host_usage=used)
        alloc = self._allocations.get(call.alloc_id)
        if call.stats:
            return NodeReply(task_usage=await usage.task_usage(alloc, facts))
        if call.checks:
            return NodeReply(checks=alloc.services.results)
        if call.list_files:
            return await asyncio.to_thread(files.list_files, alloc, call.list_files)
        if call.restart:
            _restart(alloc, call.restart)
        elif call.signal:
            await _signal(alloc, call.signal)
        return NodeReply()

    def _known(self, alloc_ids: tuple[str, ...]) -> list[AllocationHandle]:
        known = []
        for alloc_id in dict.fromkeys(alloc_ids):
            with contextlib.suppress(NotFoundError):
                known.append(self._allocations.get(alloc_id))
        return known


def _check(call: NodeCall) -> None:
    asked = [name for name in (*ABOUT_AN_ALLOCATION, *ABOUT_THE_NODE) if getattr(call, name)]
    if len(asked) != 1:
        raise InvalidError(f"a call makes one request, not {' and '.join(asked) or 'none'}")
    if asked[0] in ABOUT_AN_ALLOCATION and not call.alloc_id:
        raise InvalidError(f"{asked[0]} needs an alloc_id")
    if (call.apply_meta or call.monitor or call.measure) and call.alloc_id:
        raise InvalidError(f"{asked[0]} is for a node, and takes no alloc_id")


def _running(alloc: AllocationHandle, name: str) -> list[TaskHandle]:
    """The named task, or all that run."""
    named = [alloc.task(name)] if name else alloc.tasks.values()
    if running := [task for task in named if task.run]:
        return running
    raise ConflictError(f'task "{name}" is not running' if name else "no task is running")


def _restart(alloc: AllocationHandle, request: Restart) -> None:
    if request.all_tasks:
        if request.task:
            raise InvalidError("restart either one task or all tasks")
        alloc.post(LifecycleRestartRequested(alloc.id, "User requested all tasks to restart"))
        return
    tasks = _running(alloc, request.task)
    refuse_lone_restart(task.state for task in tasks)
    for task in tasks:
        task.restart(f"User requested {'task' if request.task else 'running tasks'} to restart")


async def _signal(alloc: AllocationHandle, request: Signal) -> None:
    signal_number(request.signal)
    for task in _running(alloc, request.task):
        await task.signal(request.signal, "User requested")


async def _follow_log(request: Monitor, name: str) -> AsyncGenerator[NodeReply, None]:
    async with contextlib.aclosing(agent_log.follow(request.level, {"node": name})) as batches:
        async for lines in batches:
            yield NodeReply(log_lines=lines)


async def _export(alloc: AllocationHandle, changes: Changes) -> AsyncGenerator[NodeReply, None]:
    """Whether data migrates is for its successor's version to say."""
    record = alloc.record
    yield NodeReply()
    if not await changes.until(lambda: alloc.state.is_leaving, STOP_NOTICE_S):
        raise ConflictError("the previous allocation is still meant to run")
    await changes.until(lambda: record.finished_at)
    if not alloc.state.has_data:
        raise NotFoundError("the previous allocation has no data")
    async with contextlib.aclosing(migration.export_data(alloc.root, alloc.state.group)) as chunks:
        async for chunk in chunks:
            yield NodeReply(data=chunk)


async def _exec(
    alloc: AllocationHandle, call: NodeCall, request: Exec, inputs: asyncio.Queue[NodeCall]
) -> AsyncGenerator[NodeReply, None]:
    if not request.command:
        raise InvalidError("there is no command to run")
    session = await alloc.task(request.task).running().exec(request.command, request.tty)
    typing = asyncio.create_task(_feed(session, call, inputs))
    try:
        yield NodeReply()
        async for output in session.output():
            yield NodeReply(stderr=output.data) if output.stderr else NodeReply(data=output.data)
        yield NodeReply(exit_code=await session.wait())
    finally:
        await cancel(typing)
        await session.close()


async def _feed(session: Session, frame: NodeCall, inputs: asyncio.Queue[NodeCall]) -> None:
    while True:
        if frame.rows and frame.columns:
            await session.resize(frame.rows, frame.columns)
        if frame.stdin:
            await session.write(frame.stdin)
        if frame.close_stdin:
            await session.close_stdin()
        frame = await inputs.get()
