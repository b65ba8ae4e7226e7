"""Listing tasks and nodes by what they use."""

import asyncio
import heapq
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from operator import attrgetter
from typing import NamedTuple, TypeVar

from steppe_fsm.store.lookup import find, find_job
from steppe_fsm.store.state import State
from steppe_model.api import usage
from steppe_model.api.common import ALL_NAMESPACES
from steppe_model.api.usage import (
    MAX_TOP_ROWS,
    TopNode,
    TopRequest,
    TopResponse,
    TopSort,
    TopTask,
    UnmeasuredNode,
)
from steppe_model.base import SECOND
from steppe_model.errors import InvalidError, quoted
from steppe_model.literals import choices
from steppe_model.node_protocol.calls import Measure
from steppe_model.state.allocation import Allocation
from steppe_model.state.node import Node
from steppe_server.nodes.meter import NodeFigures, Requests, batches
from steppe_server.operations.registry import Context, unary
from steppe_server.pacing import TimeLimiter

INTERVAL = SECOND
DEADLINE_S = 25.0  # callers give an attempt 30
MEGABYTE = 1 << 20
NOT_REACHED = "there was no time left to ask it"
SOME_TASKS = "a task was starting or ending, or its driver gave no figures"

Row = TypeVar("Row", TopTask, TopNode)
_SORTED_BY = {
    "cpu-percent": "cpu_percent",
    "memory-percent": "memory_percent",
    "cpu": "cpu_mhz",
    "memory": "memory_bytes",
}


class _Subject(NamedTuple):
    node: Node
    allocations: list[Allocation]  # that run there, and that the caller asked for and may read


@unary(usage.TOP)
async def top(context: Context, request: TopRequest) -> TopResponse:
    _check(request)
    store, turns = context.store, TimeLimiter()
    index = await store.table_ready(request.read, store.state.allocs)
    shows_nodes = context.identity.rights.allows("node", "", "read")
    with context.top_turns.admitted():
        subjects = await _subjects(context, request, shows_nodes, turns)
        figures = await _measure(context, subjects, shows_nodes)
    tasks: list[TopTask] = []
    nodes, unmeasured = [], []
    for subject in subjects:
        await turns.enter()
        node, found = subject.node, figures[subject.node.id]
        rows, missing = _task_rows(subject, found)
        tasks += rows
        if found.failure or missing:
            reason = found.failure or SOME_TASKS
            unmeasured.append(UnmeasuredNode(node.id, node.facts.name, reason, missing))
        if shows_nodes and not found.failure:
            nodes.append(_node_row(store.state, node, found))
    return TopResponse(
        tasks=_first(tasks, request),
        task_count=len(tasks),
        nodes=_first(nodes, request),
        node_count=len(nodes),
        nodes_hidden=not shows_nodes,
        unmeasured=tuple(unmeasured[:MAX_TOP_ROWS]),
        unmeasured_count=len(unmeasured),
        index=index,
    )


def _check(request: TopRequest) -> None:
    if request.sort not in choices(TopSort):
        known = ", ".join(choices(TopSort))
        raise InvalidError(f"there is no order {quoted(request.sort)}; use one of {known}")
    if not 1 <= request.limit <= MAX_TOP_ROWS:
        raise InvalidError(f"the limit is from 1 to {MAX_TOP_ROWS:,}, not {request.limit:,}")
    if request.read.index:
        raise InvalidError("use is measured afresh each time, so there is no index to wait for")
    if request.job_id and request.namespace == ALL_NAMESPACES:
        raise InvalidError("a job is looked for in one namespace, not in all")


async def _subjects(
    context: Context, request: TopRequest, shows_nodes: bool, turns: TimeLimiter
) -> list[_Subject]:
    """By the nodes' names."""
    state, is_visible = context.store.state, cache(context.visible(request.namespace))
    node_ids: Sequence[str] = list(state.nodes)
    if request.job_id:
        key = find_job(state, (request.namespace, request.job_id)).key
        node_ids = list({each.node_id for each in state.job_allocs(key)})
    if request.node_id:
        if shows_nodes:
            find(state.nodes, request.node_id, "node")
        node_ids = [request.node_id]
    subjects = []
    for node_id in node_ids:
        await turns.enter()
        allocations = [
            each
            for each in state.node_allocs(node_id)
            if not each.ended and is_visible(each.namespace) and request.job_id in ("", each.job_id)
        ]
        node = state.nodes.get(node_id)
        if node and (allocations or (shows_nodes and not request.job_id)):
            subjects.append(_Subject(node, sorted(allocations, key=attrgetter("id"))))
    return sorted(subjects, key=lambda each: (each.node.facts.name, each.node.id))


async def _measure(
    context: Context, subjects: list[_Subject], host: bool
) -> dict[str, NodeFigures]:
    figures, requests = {}, {}
    for node, allocations in subjects:
        if node.status == "ready":
            figures[node.id] = NodeFigures(failure=NOT_REACHED)
            requests[node.id] = Measure(tuple(each.id for each in allocations), INTERVAL, host)
        else:
            figures[node.id] = NodeFigures(failure=f"it is {node.status}")

    async def measure(batch: Requests) -> None:
        async with context.top_turns.batches:
            figures.update(await context.meter.measure(batch))

    with suppress(TimeoutError):
        async with asyncio.timeout(DEADLINE_S):
            await asyncio.gather(*map(measure, batches(requests)))
    return figures


def _task_rows(subject: _Subject, figures: NodeFigures) -> tuple[list[TopTask], int]:
    """Also how many running tasks have no row."""
    measured = {(each.alloc_id, each.task): each for each in figures.tasks}
    rows, missing = [], 0
    for allocation in subject.allocations:
        for name, grant in allocation.grant.tasks.items():
            if used := measured.get((allocation.id, name)):
                row = TopTask(
                    namespace=allocation.namespace,
                    job_id=allocation.job_id,
                    group=allocation.group,
                    index=allocation.index,
                    alloc_id=allocation.id,
                    task=name,
                    node_id=subject.node.id,
                    node_name=subject.node.facts.name,
                    cpu_mhz=used.cpu_mhz,
                    reserved_cpu_mhz=grant.cpu,
                    memory_bytes=used.memory_bytes,
                    reserved_memory_bytes=grant.memory_mb * MEGABYTE,
                )
                rows.append(row)
            elif (task := allocation.task_states.get(name)) and task.state == "running":
                missing += 1
    return rows, missing


def _node_row(state: State, node: Node, figures: NodeFigures) -> TopNode:
    held, capacity = state.node_usage(node.id), node.facts.capacity
    return TopNode(
        id=node.id,
        name=node.facts.name,
        cpu_mhz=figures.cpu_mhz,
        reserved_cpu_mhz=held.cpu,
        total_cpu_mhz=capacity.cpu,
        memory_bytes=figures.memory_bytes,
        reserved_memory_bytes=held.memory_mb * MEGABYTE,
        total_memory_bytes=capacity.memory_mb * MEGABYTE,
    )


def _first(rows: list[Row], request: TopRequest) -> tuple[Row, ...]:
    key: Callable[[Row], float] = attrgetter(_SORTED_BY[request.sort])
    pick = heapq.nsmallest if request.reverse else heapq.nlargest
    return tuple(pick(request.limit, rows, key=key))
