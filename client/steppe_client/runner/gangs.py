"""A member of a gang: its main tasks start with those of the other members, and only once."""

from steppe_client.runner import lifecycle
from steppe_client.runner.state import AllocationState
from steppe_model.node_protocol.stream import Gang

WAITING = "Ready, and waiting for the other members of its gang"
MAY_HAVE_STARTED = "Its gang had started before the node rebooted or moved"


def take(alloc: AllocationState, gang: Gang | None) -> None:
    """Neither is ever taken back, though servers that were restored may know less."""
    record = alloc.record
    if gang and not record.gang:
        record.gang = gang
        alloc.changed()
    if record.alloc.gang_started and not record.gang_started_at:
        record.gang_started_at = alloc.node.now
        alloc.changed()


def is_waiting(alloc: AllocationState) -> bool:
    """Whether it is a member whose gang has not started, and still may."""
    record = alloc.record
    if not record.alloc.gang_id or record.gang_started_at or alloc.is_leaving:
        return False
    return not lifecycle.reason_to_end(alloc.group, alloc.states)


def is_ready(alloc: AllocationState) -> bool:
    """Whether nothing but the other members keeps its main tasks from starting, or ever did."""
    if not is_waiting(alloc):
        return bool(alloc.record.gang_started_at)
    return all(
        task.phase == "ready"
        and lifecycle.may_start(alloc.group, alloc.states, alloc.tasks_up, task.spec)
        for task in alloc.tasks.values()
        if task.runs_with_gang
    )


def refuse_inherited_start(alloc: AllocationState, takeover_index: int) -> None:
    """The node's former instance may have started it unheard; this would then be a lone restart."""
    wanted = alloc.record.alloc
    if not wanted.gang_started or wanted.desire_index >= takeover_index:
        return
    if any(task.runs_with_gang and not task.record.has_begun for task in alloc.tasks.values()):
        alloc.stop(MAY_HAVE_STARTED, failed=True)
