"""Changes to the job that answer a rule which alone refuses some node."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from steppe_model.spec.job import Group, Job, Network
from steppe_model.spec.task import Constraint, DeviceRequest, Numa, Task
from steppe_scheduler.explain.case import PlacementCase
from steppe_scheduler.explain.checks import FactCheck, LimitCheck, RoomCheck
from steppe_scheduler.feasibility import rules
from steppe_scheduler.feasibility.operators import EQUAL
from steppe_scheduler.remedy import (
    GIVE_UP,
    LOOSEN,
    REMOVE,
    REWRITE,
    WIDEN,
    Remedy,
    with_constraints,
    with_group,
    with_resources,
    without_constraint,
)
from steppe_scheduler.resources.amounts import CORES, CPU, DISK, MEMORY

MAX_VALUES = 3  # tried for a datacenter, a pool or a constraint
MAX_COUNTS = 16  # tried for a device
# Limits and fragmentation can defeat the estimate, so deeper cuts follow it.
CUTS = (1, 0.9, 0.75, 0.5)
_TASK_FIELDS = {CPU: ("cpu", " MHz"), MEMORY: ("memory_mb", " MB"), CORES: ("cores", "")}


def job_remedies(case: PlacementCase, job: Job, group: Group) -> Iterator[Remedy]:
    """`job` is the newest version, which is the one that a user would edit."""
    for check in case.checks:
        rows = case.refused_only_by(check)
        if not len(rows):
            continue
        if isinstance(check, FactCheck):
            values = [
                check.rule.accessor.of(case.columns.nodes[row])
                for row in check.examples(rows)[:MAX_VALUES]
            ]
            yield from _for_rule(check.rule, values, job, group)
        elif isinstance(check, LimitCheck):
            closed = len(np.unique(case.columns.column(check.rule.target).codes[rows]))
            yield from check.rule.remedies(job, group, case.lacking, closed)
        elif isinstance(check, RoomCheck):
            yield from _cuts(case, check, job, group)
    if (case.faults[case.rows] == 0).any():
        yield from _for_layout(job, group)


def _for_rule(rule: rules.Rule, values: list[Any], job: Job, group: Group) -> Iterator[Remedy]:
    if isinstance(rule, rules.InDatacenters):
        for name in values:
            wider = replace(job, datacenters=(*job.datacenters, name))
            yield Remedy(WIDEN, f'Add "{name}" to the job\'s datacenters.', wider)
    elif isinstance(rule, rules.InPool):
        for name in values:
            moved = replace(job, node_pool=name)
            yield Remedy(REWRITE, f'Set the job\'s node_pool to "{name}".', moved)
    elif isinstance(rule, rules.Compares):
        old = Constraint(rule.attribute, rule.operator, rule.value)
        for value in values:
            if rule.operator in EQUAL and isinstance(value, str):
                text = f'Change the constraint {rule.reason} to want "{value}".'
                yield Remedy(REWRITE, text, _swapped(job, group, old, replace(old, value=value)))
        yield Remedy(
            REMOVE, f"Remove the constraint {rule.reason}.", _swapped(job, group, old, None)
        )
    elif isinstance(rule, rules.HasProperty):
        yield without_constraint(job, group, rule.operator, rule.attribute)
    elif isinstance(rule, rules.HasDevices):
        yield from _for_devices(job, group, lambda request: request == rule.request)


def _swapped(job: Job, group: Group, old: Constraint, new: Constraint | None) -> Job:
    return with_constraints(job, group, lambda each: new if each == old else each)


def _for_devices(
    job: Job, group: Group, chosen: Callable[[DeviceRequest], bool]
) -> Iterator[Remedy]:
    for task in group.tasks:
        for request in filter(chosen, task.resources.devices):
            what = f'device "{request.name}" of task "{task.name}"'
            edits: list[tuple[float, str, DeviceRequest | None]] = [
                (
                    1 - count / request.count,
                    f"Lower the count of {what} to {count}.",
                    replace(request, count=count),
                )
                for count in range(request.count - 1, 0, -(request.count // MAX_COUNTS + 1))
            ]
            edits += _smaller_shares(request, what)
            for rule in request.constraints:
                rest = tuple(each for each in request.constraints if each != rule)
                text = f"Remove the constraint on {rule.attribute} from {what}."
                edits.append((REMOVE, text, replace(request, constraints=rest)))
            edits.append((GIVE_UP, f"Remove {what}.", None))
            for size, text, new in edits:
                devices = (new if each == request else each for each in task.resources.devices)
                resources = replace(task.resources, devices=tuple(filter(None, devices)))
                yield Remedy(
                    size, text, with_group(job, with_resources(group, task.name, resources))
                )


def _smaller_shares(
    request: DeviceRequest, what: str
) -> Iterator[tuple[float, str, DeviceRequest]]:
    for tenths in range(9, 0, -1):
        if request.fraction and (fraction := round(request.fraction * tenths / 10, 3)):
            text = f"Lower the fraction of {what} to {fraction:g}."
            yield 1 - tenths / 10, text, replace(request, fraction=fraction)
        elif request.memory_mb and (memory_mb := request.memory_mb * tenths // 10):
            text = f"Lower the memory of {what} to {memory_mb} MB."
            yield 1 - tenths / 10, text, replace(request, memory_mb=memory_mb)


def _for_layout(job: Job, group: Group) -> Iterator[Remedy]:
    network = group.network or Network()
    for port in network.ports:
        if port.static:
            ports = tuple(replace(p, static=0) if p == port else p for p in network.ports)
            changed = replace(group, network=replace(network, ports=ports))
            text = f'Make port "{port.label}" dynamic instead of {port.static}.'
            yield Remedy(LOOSEN, text, with_group(job, changed))
    for task in group.tasks:
        if task.resources.numa and task.resources.numa.affinity == "require":
            changed = with_resources(group, task.name, replace(task.resources, numa=Numa("prefer")))
            text = f'Set the NUMA affinity of task "{task.name}" to "prefer".'
            yield Remedy(LOOSEN, text, with_group(job, changed))
    yield from _for_devices(job, group, bool)


def _cuts(case: PlacementCase, check: RoomCheck, job: Job, group: Group) -> Iterator[Remedy]:
    """Lower the group's disk, or the resource of the task that asks for most."""
    resized: Callable[[int], Group]
    if check.dimension == DISK:
        now, unit = group.ephemeral_disk.size_mb, " MB"
        what = f'ephemeral_disk of group "{group.name}"'
        resized = partial(_with_disk, group)
    elif check.dimension in _TASK_FIELDS:
        pinned = not any(task.resources.cpu for task in group.tasks)
        field, unit = _TASK_FIELDS[CORES if check.dimension == CPU and pinned else check.dimension]
        task = max(group.tasks, key=lambda each: getattr(each.resources, field))
        now = getattr(task.resources, field)
        what = f'{field.removesuffix("_mb")} of task "{task.name}"'
        resized = partial(_with_resource, group, task, field)
    else:
        yield from _for_devices(job, group, bool)
        return
    too_much = bisect_left(range(1, now), True, key=lambda size: case.shortage(resized(size)) > 0)
    for size in sorted({int(too_much * cut) for cut in CUTS} - {0}, reverse=True):
        text = f"Lower the {what} from {now} to {size}{unit}."
        yield Remedy(1 - size / now, text, with_group(job, resized(size)))


def _with_disk(group: Group, size: int) -> Group:
    return replace(group, ephemeral_disk=replace(group.ephemeral_disk, size_mb=size))


def _with_resource(group: Group, task: Task, field: str, size: int) -> Group:
    return with_resources(group, task.name, replace(task.resources, **{field: size}))
