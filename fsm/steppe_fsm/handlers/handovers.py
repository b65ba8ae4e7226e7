"""A replacement that starts first runs beside the old allocation until one of them has to go.

The scheduler places it with `awaits_handover`. The handover stops the old allocation and clears
that mark. A replacement that is given up is stopped and keeps the mark, since it never had the
slot. So outside a restore, every live allocation with the mark has a live one before it.
"""

from collections.abc import Iterable

from steppe_fsm.handlers.batch import MIGRATING
from steppe_fsm.handlers.evaluations import trigger
from steppe_fsm.store.state import State
from steppe_fsm.store.transaction import Transaction
from steppe_model.base import SECOND, Timestamp
from steppe_model.spec.job import Group, MigratePolicy, UpdatePolicy
from steppe_model.spec.shutdown import offers_services
from steppe_model.state.allocation import Allocation

DISCOVERY_TIME = 3 * SECOND  # for proxies to find a healthy replacement

REPLACED = "alloc is not needed as its replacement has taken over"
FAILED = "alloc did not become healthy, so the one that it was to replace runs on"
CALLED_OFF = "alloc is not needed as the one that it was to replace runs on"


def replacement_of(state: State, old: Allocation) -> Allocation | None:
    """The one that waits to take over from it, or has only just ceased to."""
    new = state.allocs.get(old.next_id)
    return new if new and new.awaits_handover and new.previous_id == old.id else None


def has_failed(replacement: Allocation) -> bool:
    """Whether it was given up for a fault of its own."""
    return replacement.awaits_handover and replacement.desired_description == FAILED


def is_in_service(allocation: Allocation) -> bool:
    """Whether stopping it first could lose requests. It may have recovered since its verdict."""
    if allocation.client_status != "running":
        return False
    return allocation.healthy is not False or (bool(allocation.services) and _passes(allocation))


def is_forced_off(state: State, allocation: Allocation) -> bool:
    """Whether its node's drain has no time left to wait for a replacement."""
    node = state.nodes.get(allocation.node_id)
    return node is not None and node.drain is not None and node.drain.deadline < 0


def settle(tx: Transaction, changed: Iterable[tuple[Allocation | None, Allocation]]) -> None:
    state = tx.state
    if state.cluster.restore:
        return  # it may know only one of the two so far
    for before, after in changed:
        if after.awaits_handover:
            review(tx, after.id)
        elif after.next_id and (new := replacement_of(state, after)):
            review(tx, new.id)
        elif before and _no_longer_waits(state, before, after):
            trigger(tx, after.job_key, "alloc-failure")


def settle_all(tx: Transaction) -> None:
    """At the end of a restore."""
    for alloc_id in sorted(each.id for each in tx.state.allocs.values() if each.awaits_handover):
        review(tx, alloc_id)


def _no_longer_waits(state: State, before: Allocation, after: Allocation) -> bool:
    """Whether its replacement may have been waiting for room beside it, and now need not."""
    if before.client_status != "running" or not after.live:
        return False
    if is_in_service(after) or not is_in_service(before):
        return False
    blockages = (each.blockage for each in state.open_evals(after.job_key))
    return after.migrate or any(
        group.starts_first for each in blockages if each for group in each.groups
    )


def review(tx: Transaction, alloc_id: str) -> None:
    """Take the next step for a replacement, if one is due."""
    state = tx.state
    new = state.allocs.get(alloc_id)
    if new is None or not new.awaits_handover:
        return
    old = state.allocs.get(new.previous_id)
    if not new.live or new.migrate or new.healthy is False or new.client_status == "unknown":
        _give_up(tx, new, old)
    elif old is None or not old.live or is_forced_off(state, old):
        _hand_over(tx, new, old)
    elif (other := replacement_of(state, old)) and other.id != new.id and other.live:
        _give_up(tx, new, old)  # a restore has brought both back
    else:
        if old.next_id != new.id:
            old = tx.update_alloc(old, next_id=new.id)
        at = _handover_time(tx, new, old)
        if not 0 < at <= tx.now:
            if at != new.handover_at:
                tx.update_alloc(new, handover_at=at)
        elif _has_relapsed(state, new, old):
            _give_up(tx, tx.instruct_alloc(new, healthy=False, health_time=tx.now), old)
        else:
            _hand_over(tx, new, old)


def due(allocation: Allocation) -> Timestamp:
    return allocation.handover_at if allocation.awaits_handover and allocation.live else 0


def _handover_time(tx: Transaction, new: Allocation, old: Allocation) -> Timestamp:
    if not new.healthy or new.client_status != "running":
        return 0
    if not offers_services(_group_of(tx.state, new)):
        return tx.now
    if _is_less_discoverable(new, old):
        return new.health_time + _policy_of(tx.state, new).healthy_deadline
    soon = tx.now + DISCOVERY_TIME
    return min(new.handover_at or soon, soon)


def _is_less_discoverable(new: Allocation, old: Allocation) -> bool:
    return not (new.services and _passes(new)) and any(each.passing for each in old.services)


def _has_relapsed(state: State, new: Allocation, old: Allocation) -> bool:
    """Whether it fails the checks by which it was judged healthy, while the old one serves."""
    needs_checks = _policy_of(state, new).health_check == "checks"
    return needs_checks and new.out_of_service and _is_less_discoverable(new, old)


def _group_of(state: State, allocation: Allocation) -> Group:
    group = state.version_of(allocation).job.group(allocation.group)
    assert group is not None
    return group


def _policy_of(state: State, new: Allocation) -> UpdatePolicy | MigratePolicy:
    group = _group_of(state, new)
    return (group.update if new.deployment_id else group.migrate) or MigratePolicy()


def _passes(allocation: Allocation) -> bool:
    return all(each.passing for each in allocation.services)


def _hand_over(tx: Transaction, new: Allocation, old: Allocation | None) -> None:
    tx.instruct_alloc(new, awaits_handover=False, handover_at=0)
    if old and old.desired_status == "run":
        why = MIGRATING if old.migrate else REPLACED
        tx.instruct_alloc(old, desired_status="stop", desired_description=why, next_id=new.id)
    elif old and old.next_id != new.id:
        tx.update_alloc(old, next_id=new.id)
    _evaluate(tx, new)


def _give_up(tx: Transaction, new: Allocation, old: Allocation | None) -> None:
    if new.desired_status == "run":
        why = FAILED if new.ended or new.healthy is False else CALLED_OFF
        tx.instruct_alloc(new, desired_status="stop", desired_description=why, handover_at=0)
        _evaluate(tx, new)
    if old and old.next_id == new.id:
        old = tx.update_alloc(old, next_id="")
        drop_move(tx, old.id)
        _evaluate(tx, new)


def drop_move(tx: Transaction, alloc_id: str) -> None:
    """It stays where it is. If its node drains, the drain marks it again."""
    old = tx.state.allocs.get(alloc_id)
    if old and old.live and old.move_to and not replacement_of(tx.state, old):
        tx.update_alloc(old, migrate=False, move_to="")
        _evaluate(tx, old)


def _evaluate(tx: Transaction, allocation: Allocation) -> None:
    stored = tx.state.jobs.get(allocation.job_key)
    if stored and not stored.stop:
        trigger(tx, stored.key, "alloc-stop")
