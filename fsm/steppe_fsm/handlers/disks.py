"""Sticky and migrating disks: who may hold a place's data, and when nobody needs it any more.

From level 2 on, such a disk stays on its node, and its allocation in the state, until it is
released: by its successor's report, or by a plan that finds that no successor can come.
"""

from collections.abc import Iterable

from steppe_fsm.store.state import State
from steppe_fsm.store.transaction import Transaction
from steppe_model.spec.job import EphemeralDisk
from steppe_model.state.allocation import Allocation, AllocationReport
from steppe_model.state.node import LEVEL_ATTRIBUTE, Node

MAX_PREDECESSORS = 16


def disk_of(state: State, allocation: Allocation) -> EphemeralDisk:
    group = state.version_of(allocation).job.group(allocation.group)
    return group.ephemeral_disk if group else EphemeralDisk()


def is_kept(state: State, allocation: Allocation) -> bool:
    """Whether a successor may still need its data, or went on without it."""
    if state.level < 2 or allocation.disk_released or not disk_of(state, allocation).follows:
        return False
    stored = state.jobs.get(allocation.job_key)
    if stored is None or stored.stop or allocation.job_revision < stored.create_index:
        return False
    finished = (allocation.desired_status, allocation.client_status) == ("run", "complete")
    # A gang's member runs again unless all succeed, which releases their disks.
    is_done = finished and stored.job.runs_to_completion and not allocation.gang_id
    return allocation.node_id in state.nodes and not is_done


def is_awaited(state: State, allocation: Allocation) -> bool:
    """Whether a successor has yet to start with its data, sticky though it may not be itself."""
    successor = state.allocs.get(allocation.next_id)
    if state.level < 2 or successor is None or successor.disk_ready or not successor.live:
        return False
    return not successor.started and disk_of(state, successor).follows


def must_migrate(state: State, allocation: Allocation) -> bool:
    """Whether it has data that should reach a successor on another node, and has not."""
    # One whose node fell silent may have started unheard.
    may_have_data = allocation.disk_ready or allocation.started or not allocation.exited
    if not may_have_data or not is_kept(state, allocation):
        return False
    if state.version_of(allocation).job.runs_on_every_node:
        return False
    successor = state.allocs.get(allocation.next_id)
    if allocation.next_id and not (successor and successor.predecessors):
        return False  # it was replaced at level 1, where nobody reported a transfer
    group = state.jobs[allocation.job_key].job.group(allocation.group)
    wanted = group is not None and group.ephemeral_disk.migrate
    return wanted or disk_of(state, allocation).migrate


def holder_of(state: State, previous: Allocation) -> Allocation:
    """The nearest allocation, from `previous` back, that is known to have its place's data."""
    for each in (previous, *_existing(state, previous.predecessors)):
        if each.disk_ready or each.started:
            return each
    return previous


def predecessors_of(tx: Transaction, new: Allocation, previous: Allocation) -> tuple[str, ...]:
    """For a placement. Gives up the disks that it leaves out or has no use for."""
    state = tx.state
    earlier = [each for each in _existing(state, previous.lineage) if not _has_returned(each)]
    if not disk_of(state, new).follows:
        release(tx, [each.id for each in (previous, *earlier) if not each.disk_left])
        chain = [previous, *(each for each in earlier if not each.exited)]
    elif previous.disk_ready:
        chain = [previous, *(each for each in earlier if not (each.exited or each.disk_left))]
    else:
        chain = [previous, *(each for each in earlier if not (each.exited and each.disk_released))]
    if len(chain) > MAX_PREDECESSORS:
        dropped = _least_needed(chain)
        chain.remove(dropped)
        if dropped.exited and not dropped.disk_ready:
            release(tx, [dropped.id])
        else:
            leave(tx, [dropped.id])
    return tuple(each.id for each in chain)


def _has_returned(allocation: Allocation) -> bool:
    return allocation.live and allocation.client_status != "unknown"


def _least_needed(chain: list[Allocation]) -> Allocation:
    """Never the previous one, the oldest, or the nearest that has the data."""
    holder = next((each for each in chain if each.disk_ready), chain[-1])
    others = [each for each in reversed(chain[1:-1]) if each is not holder]
    # One on the holder's node may have moved the data unheard; one elsewhere only copied it.
    return min(others, key=lambda each: (not each.exited, each.node_id == holder.node_id))


def take_report(
    tx: Transaction, node: Node, allocation: Allocation, reported: AllocationReport
) -> None:
    """`allocation` has the report's task states already."""
    state = tx.state
    is_old_node = LEVEL_ATTRIBUTE not in node.facts.attributes
    if allocation.disk_ready or not (reported.disk_ready or is_old_node):
        return
    if not disk_of(state, allocation).follows or not (reported.disk_ready or allocation.started):
        return
    left = reported.disks_left if reported.disk_ready else _left_by_old_node(state, allocation)
    if not allocation.predecessors and _failed_to_migrate(allocation):
        left = allocation.lineage  # it arrived before its node was upgraded
    tx.update_alloc(allocation, disk_ready=True)
    sources = list(_existing(state, allocation.predecessors)) or _ancestors(state, allocation)
    leave(tx, [each.id for each in sources if each.id in left or each.live])
    # Heard late, it says nothing of a successor that may be reading from these now.
    successor = state.allocs.get(allocation.next_id)
    in_use = successor.predecessors if successor and not successor.disk_ready else ()
    taken = (each for each in _existing(state, (it.id for it in sources)) if not each.disk_left)
    release(tx, [each.id for each in taken if each.id not in in_use])


def _left_by_old_node(state: State, allocation: Allocation) -> tuple[str, ...]:
    """A level-1 node asks only the previous allocation, and notes a failure in an event."""
    states = allocation.task_states.values()
    has_all_events = any(each.events and each.events[0].type == "Received" for each in states)
    went_well = has_all_events and not _failed_to_migrate(allocation)
    previous = state.allocs.get(allocation.previous_id)
    if not (went_well and previous):
        return allocation.lineage
    if previous.node_id == allocation.node_id and not previous.exited:
        return allocation.lineage
    return allocation.lineage[1:]


def _failed_to_migrate(allocation: Allocation) -> bool:
    states = allocation.task_states.values()
    return any(event.type == "Migration Failed" for each in states for event in each.events)


def _ancestors(state: State, allocation: Allocation) -> list[Allocation]:
    """For one that was placed at level 1, and so lists none."""
    found: list[Allocation] = []
    while previous := state.allocs.get(allocation.previous_id):
        found.append(previous)
        allocation = previous
    return found


def release(tx: Transaction, alloc_ids: Iterable[str]) -> None:
    for each in _existing(tx.state, alloc_ids):
        if not (each.live or each.disk_released) and disk_of(tx.state, each).follows:
            tx.instruct_alloc(each, disk_released=True, disk_left=False)


def leave(tx: Transaction, alloc_ids: Iterable[str]) -> None:
    for each in _existing(tx.state, alloc_ids):
        if not (each.disk_left or each.disk_released) and disk_of(tx.state, each).follows:
            tx.update_alloc(each, disk_left=True)


def _existing(state: State, alloc_ids: Iterable[str]) -> Iterable[Allocation]:
    return (state.allocs[each] for each in alloc_ids if each in state.allocs)
