"""What a drain is waiting for."""

from collections.abc import Sequence

from steppe_cli.output.units import format_time, short_id
from steppe_model.state.allocation import Allocation
from steppe_model.state.node import Drain, Node


def waits(node: Node, allocations: Sequence[Allocation]) -> dict[str, str]:
    """A sentence for each allocation that holds the drain up, by id.

    `allocations` are those on the node that the caller may read.
    """
    drain = node.drain
    if drain is None:
        return {}
    known = {each.id: each for each in allocations}
    found = {}
    for each in allocations:
        if not each.ended:
            found[each.id] = f"{title(each.id, each)} {_why_it_is_there(drain, each)}"
    for alloc_id in drain.awaited_disks:
        source = known.get(alloc_id)
        if source is None or source.ended:
            found[alloc_id] = f"{title(alloc_id, source)} {_why_its_data_is_there(source)}"
    return found


def title(alloc_id: str, allocation: Allocation | None) -> str:
    name = f" ({allocation.name})" if allocation else ""
    return f'Allocation "{short_id(alloc_id)}"{name}'


def _why_it_is_there(drain: Drain, allocation: Allocation) -> str:
    if allocation.client_status == "unknown":
        return "is out of reach, since the node is disconnected"
    until = f", until {format_time(drain.force_at)} at the latest" if drain.force_at else ""
    if allocation.live and allocation.migrate and drain.deadline >= 0:
        if allocation.next_id:
            return f'runs until its replacement "{short_id(allocation.next_id)}" is healthy{until}'
        hint = f'see "steppe job status {allocation.job_id}"'
        return f"runs until a replacement can start{until}; {hint}"
    if allocation.migrate or not allocation.live:
        _, is_waiting, awaited = allocation.client_description.partition("Stopping: ")
        return f"is stopping: {awaited}" if is_waiting else "is stopping"
    return f"runs until it finishes or its turn to move comes{until}"


def _why_its_data_is_there(source: Allocation | None) -> str:
    if source is None:
        return "has data that no replacement has taken yet"
    if source.next_id:
        return f'has data that its replacement "{short_id(source.next_id)}" has not taken yet'
    return f'has data, and no replacement yet; see "steppe job status {source.job_id}"'


def data_left(node: Node, allocations: Sequence[Allocation]) -> list[str]:
    """A sentence for each disk that the latest drain could not move, and that is still needed."""
    known = {each.id: each for each in allocations}
    left = node.last_drain.disks_left if node.last_drain else ()
    return [
        f"{title(alloc_id, known.get(alloc_id))} has data that did not migrate; it is kept here"
        for alloc_id in left
        if not (alloc_id in known and known[alloc_id].disk_released)
    ]
