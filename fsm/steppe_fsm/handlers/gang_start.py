"""A gang starts in the entry that finds its last member ready, or fails when its time is up."""

from collections.abc import Collection

from steppe_fsm.handlers import nodes, preemption
from steppe_fsm.handlers.batch import is_stopping
from steppe_fsm.handlers.evaluations import trigger
from steppe_fsm.store.indexes import holds_up_gang
from steppe_fsm.store.state import State
from steppe_fsm.store.transaction import Transaction
from steppe_model.base import Timestamp
from steppe_model.durations import duration_text
from steppe_model.spec.job import Group
from steppe_model.state.allocation import Allocation
from steppe_model.state.outcome import NOT_READY


def members_of(state: State, member: Allocation) -> list[Allocation]:
    """In order of rank. Empty while any is missing, as during a restore."""
    ids = state.indexes.allocs_by_gang.get(member.gang_id, ())
    if len(ids) != _group_of(state, member).count:
        return []
    return sorted((state.allocs[each] for each in ids), key=lambda each: each.index)


def settle(tx: Transaction, changed: Collection[tuple[Allocation | None, Allocation]]) -> None:
    last_ready = {
        new.gang_id: new
        for old, new in changed
        if new.gang_id
        and (old is None or holds_up_gang(old))
        and new.gang_id not in tx.state.indexes.unready_by_gang
    }
    last_ready |= _no_longer_held(tx.state, changed)
    for last in last_ready.values():
        if _has_stopping_predecessor(tx.state, last):
            continue
        for member in members_of(tx.state, last):
            if not member.gang_started:
                tx.instruct_alloc(member, gang_started=True)


def _has_stopping_predecessor(state: State, member: Allocation) -> bool:
    """A new attempt must not run beside the processes of an earlier one."""
    return any(
        kind.group == member.group and not kind.live and kind.status in ("pending", "running")
        for kind in state.indexes.alloc_counts.get(member.job_key, ())
    )


def _no_longer_held(
    state: State, changed: Collection[tuple[Allocation | None, Allocation]]
) -> dict[str, Allocation]:
    """By gang, a member of those that were ready before the last of their predecessors exited."""
    exited = {new.group: new for old, new in changed if old and is_stopping(old) and new.ended}
    found: dict[str, Allocation] = {}
    for name, last in exited.items():
        stored = state.jobs.get(last.job_key)
        group = stored.job.group(name) if stored else None
        if group and group.gang and not _has_stopping_predecessor(state, last):
            for each in state.job_allocs(last.job_key):
                is_waiting = each.live and each.gang_ready and not each.gang_started
                if is_waiting and each.gang_id not in state.indexes.unready_by_gang:
                    found[each.gang_id] = each
    return found


def start_by(state: State, allocation: Allocation) -> Timestamp:
    """When a member that waits for its gang's start gives up; 0 for any other allocation."""
    if not allocation.gang_id or allocation.gang_started or not allocation.live:
        return 0
    if holds_up_gang(allocation):
        return _ready_by(state, allocation)
    if allocation.index:
        return 0
    # All may be ready, and wait for an earlier attempt. The first member keeps that time.
    return max((_ready_by(state, each) for each in members_of(state, allocation)), default=0)


def _ready_by(state: State, member: Allocation) -> Timestamp:
    room_is_free = member.create_time + preemption.time_for_victims(state, member)
    return room_is_free + _group_of(state, member).gang_start_timeout


def give_up(tx: Transaction, member: Allocation) -> None:
    """Fail the gang's late member. The servers do this, since its node may not have heard of it."""
    state = tx.state
    unready = (state.allocs[each] for each in state.indexes.unready_by_gang.members(member.gang_id))
    overdue = (each for each in unready if 0 < start_by(state, each) <= tx.now)
    late = min(overdue, key=lambda each: each.index, default=member)
    if late.client_status == "unknown":
        nodes.expire_unknown(tx, late)
        return
    limit = duration_text(_group_of(state, late).gang_start_timeout)
    reason = f"{NOT_READY} of {limit}: {_why_late(state, late)}"
    tx.instruct_alloc(late, client_status="failed", client_description=reason, services=())
    trigger(tx, late.job_key, "alloc-failure", node_id=late.node_id)


def _why_late(state: State, late: Allocation) -> str:
    own = (each for each in state.job_allocs(late.job_key) if each.group == late.group)
    stopping = next(filter(is_stopping, own), None)
    # One that has never reported may have been withheld from its node for that reason.
    if stopping and (late.gang_ready or not late.task_states):
        return f"the earlier {stopping.id[:8]}, {_where(state, stopping)}, had not stopped"
    last_status = f". Its last status: {late.client_description}" if late.client_description else ""
    return f"{_where(state, late)} was not ready{last_status}"


def _where(state: State, allocation: Allocation) -> str:
    return f'{allocation.name} on node "{state.nodes[allocation.node_id].facts.name}"'


def _group_of(state: State, member: Allocation) -> Group:
    group = state.version_of(member).job.group(member.group)
    assert group is not None
    return group
