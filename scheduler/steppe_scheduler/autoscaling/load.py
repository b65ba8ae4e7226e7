"""Which of a group's instances to measure, and the load that their figures show."""

from collections.abc import Mapping
from random import Random
from typing import NamedTuple

from steppe_fsm.store.state import State
from steppe_model.base import MINUTE, Duration, Timestamp
from steppe_model.node_protocol.calls import MeasuredTask
from steppe_model.spec.job import Group, Scaling
from steppe_model.state.allocation import Allocation

MAX_SAMPLED = 64  # instances of one group at a time
MAX_WARM_UP = MINUTE
MEGABYTE = 1 << 20

Figures = Mapping[tuple[str, str], MeasuredTask]  # by allocation id and task


class Sample(NamedTuple):
    chosen: list[Allocation]
    running: int  # instances, from which those were drawn
    placed: int  # what the group should have, less what waits for room
    is_settled: bool  # all that is placed runs, and passes its checks


class Load(NamedTuple):
    """`cpu` and `memory` are in instances: 2.5 is two and a half times what one reserves.

    An instance that was not measured adds nothing, so they never overstate the load.
    """

    time: Timestamp
    cpu: float
    memory: float
    placed: int
    is_complete: bool  # nothing is missing from them


def draw_sample(instances: list[Allocation], group: Group, unplaced: int, rng: Random) -> Sample:
    """`instances` are the group's live allocations, without canaries."""
    running = [each for each in instances if each.client_status == "running"]
    chosen = rng.sample(running, MAX_SAMPLED) if len(running) > MAX_SAMPLED else running
    placed = max(group.count - unplaced, 0)
    is_settled = 0 < placed == len(running) == len(instances) and all(map(_is_in_service, running))
    return Sample(chosen, len(running), placed, is_settled)


def _is_in_service(allocation: Allocation) -> bool:
    """One that gets no requests is idle, which says nothing about the demand."""
    return not allocation.migrate and all(each.passing for each in allocation.services)


def load_of(
    state: State, sample: Sample, scaling: Scaling, figures: Figures, now: Timestamp
) -> Load:
    warm_up = min(scaling.cooldown, MAX_WARM_UP)
    shares = [_shares(state, each, figures, warm_up) for each in sample.chosen]
    known = [each for each in shares if each is not None]
    # A replacement that runs beside the old instance holds memory too, and that is no demand.
    stands_for = min(sample.running / len(shares), sample.placed / len(known)) if known else 0.0
    return Load(
        now,
        stands_for * sum(cpu for cpu, _ in known),
        stands_for * sum(memory for _, memory in known),
        sample.placed,
        sample.is_settled and len(known) == len(shares),
    )


def _shares(
    state: State, sampled: Allocation, figures: Figures, warm_up: Duration
) -> tuple[float, float] | None:
    """Of its reserved CPU and memory. What a program uses while it starts is not load."""
    allocation = state.allocs.get(sampled.id)
    group = state.version_of(allocation).job.group(allocation.group) if allocation else None
    if allocation is None or group is None:
        return None
    names = [task.name for task in group.tasks if not task.lifecycle or task.lifecycle.sidecar]
    measured = [figures[key] for name in names if (key := (allocation.id, name)) in figures]
    if len(measured) < len(names) or any(each.age < warm_up for each in measured):
        return None
    grants = [allocation.grant.tasks[name] for name in names]
    cpu, memory_mb = sum(each.cpu for each in grants), sum(each.memory_mb for each in grants)
    return (
        sum(each.cpu_mhz for each in measured) / max(cpu, 1),
        sum(each.memory_bytes for each in measured) / (max(memory_mb, 1) * MEGABYTE),
    )
