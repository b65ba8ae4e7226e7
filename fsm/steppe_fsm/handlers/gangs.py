"""A gang's members stop together, and succeed together."""

from collections.abc import Iterable
from operator import attrgetter

from steppe_fsm.handlers import batch, disks
from steppe_fsm.handlers.evaluations import trigger
from steppe_fsm.store.state import State
from steppe_fsm.store.transaction import Transaction
from steppe_model.base import JobKey
from steppe_model.spec.job import StoredJob
from steppe_model.state.allocation import Allocation
from steppe_model.state.gang import (
    STOPPED_WITH_GANG,
    attempts_of,
    current_attempt,
    has_failed,
    is_in_good_standing,
)


def settle(tx: Transaction, changed: Iterable[tuple[Allocation | None, Allocation]]) -> None:
    """`changed` are allocations of one job, each as it was before the entry and as it is."""
    concerned = {new.gang_id: None for old, new in changed if _concerns_gang(tx.state, old, new)}
    for gang_id in concerned:
        found = (tx.state.allocs[each] for each in tx.state.indexes.allocs_by_gang.members(gang_id))
        members = sorted(found, key=attrgetter("index"))
        if has_succeeded(tx.state, members):
            _settle_success(tx, members)
        elif not all(map(is_in_good_standing, members)):
            _stop_whole(tx, members)


def _concerns_gang(state: State, old: Allocation | None, new: Allocation) -> bool:
    if not new.gang_id:
        return False
    if old is None:  # a restore takes up members one at a time, whatever became of their gang
        return state.cluster.restore is not None
    if not is_in_good_standing(old):
        return new.succeeded != old.succeeded
    if not is_in_good_standing(new):
        return True
    return new.succeeded != old.succeeded and _may_be_last_to_end(state, new)


def _may_be_last_to_end(state: State, member: Allocation) -> bool:
    """From the counts, since reading every member at each one's end is slow for a large gang."""
    kinds = state.indexes.alloc_counts.get(member.job_key, {}).items()
    gone = sum(number for kind, number in kinds if kind.group == member.group and not kind.live)
    return gone >= len(state.indexes.allocs_by_gang[member.gang_id])


def _group_allocs(state: State, key: JobKey, group: str) -> list[Allocation]:
    return [each for each in state.job_allocs(key) if each.group == group]


def has_succeeded(state: State, members: list[Allocation]) -> bool:
    """Whether these are all of an attempt's members, and each ran to its successful end."""
    if not (members and all(each.succeeded for each in members)):
        return False
    group = state.version_of(members[0]).job.group(members[0].group)
    return group is not None and len(members) == group.count


def is_done_already(state: State, new: Allocation, version: StoredJob) -> bool:
    """A gang may finish between a plan and its commit, and must then not run again."""
    if new.index:
        return False  # its plan is atomic, so the first member answers for all
    members = current_attempt(_group_allocs(state, new.job_key, new.group))
    if not has_succeeded(state, members):
        return False
    return batch.is_same_work(state, state.version_of(members[0]), version, new.group)


def _stop_whole(tx: Transaction, members: list[Allocation]) -> None:
    """One that has failed is left as it is, which says that the restart policy applies."""
    cause = next(each for each in members if not is_in_good_standing(each))
    to_stop = [each for each in members if each.desired_status == "run" and not has_failed(each)]
    description = f"{STOPPED_WITH_GANG}, since {cause.name} {_fate_of(cause)}"
    for each in to_stop:
        if each is cause:
            tx.instruct_alloc(each, desired_status="stop", desired_description=batch.MIGRATING)
        else:
            tx.instruct_alloc(
                each,
                desired_status="evict" if cause.desired_status == "evict" else "stop",
                desired_description=description,
                no_shutdown_delay=cause.no_shutdown_delay,
            )
    stored = tx.state.jobs.get(cause.job_key)
    if to_stop and stored and not stored.stop:
        trigger(tx, cause.job_key, "alloc-stop")


def _fate_of(member: Allocation) -> str:
    if has_failed(member):
        return "failed"
    if member.client_status == "lost":
        return "was lost"
    if member.desired_status == "evict":
        return "was preempted"
    return "was drained" if member.desired_status == "run" else "was stopped"


def _settle_success(tx: Transaction, members: list[Allocation]) -> None:
    is_late = any(each.desired_status != "run" or each.next_id for each in members)
    if is_late and not _reinstate(tx, members):
        return
    disks.release(tx, [each.id for each in members])


def _reinstate(tx: Transaction, members: list[Allocation]) -> bool:
    """A success that comes after a stop or a loss ends the later attempts, unless they differ."""
    state, first = tx.state, members[0]
    attempts = attempts_of(_group_allocs(state, first.job_key, first.group))
    later = [each for each in attempts if each[0].gang_attempt > first.gang_attempt]
    if not all(batch.is_wanted(state, attempt[0]) for attempt in (members, *later)):
        return False
    if any(has_succeeded(state, attempt) for attempt in later):
        return False
    by_index = {each.index: each for each in members}
    for each in (member for attempt in later for member in attempt):
        # Readers take an allocation with no next one for the result of its instance.
        each = tx.update_alloc(each, next_id=each.next_id or by_index[each.index].id)
        if each.desired_status == "run":
            tx.instruct_alloc(each, desired_status="stop", desired_description=batch.ALREADY_DONE)
    for each in members:
        tx.update_alloc(
            each, desired_status="run", desired_description="", migrate=False, next_id=""
        )
    trigger(tx, first.job_key, "reconnect")
    return True
