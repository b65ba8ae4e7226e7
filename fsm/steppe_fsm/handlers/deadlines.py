"""Rows that change when a time comes. Deadlines are state, so any leader can keep them."""

from collections.abc import Callable
from typing import Any, NamedTuple

from steppe_fsm.commands import Expire
from steppe_fsm.handlers import acl, deployments, drains, gang_start, handovers, nodes, variables
from steppe_fsm.store.state import State
from steppe_fsm.store.transaction import Transaction
from steppe_model.base import Timestamp
from steppe_model.state.allocation import Allocation


class Deadline(NamedTuple):
    due: Callable[[State, Any], Timestamp]  # 0 for none
    expire: Callable[[Transaction, Any], object]


def may_have_deadline(row: Allocation | None) -> bool:
    """A quick test, since most allocations never have one. It must agree with the next."""
    return row is not None and bool(row.handover_at or row.disconnected_at or row.gang_id)


def _allocation_due(state: State, row: Allocation) -> Timestamp:
    if handover_at := handovers.due(row):
        return handover_at
    lost_at, late_at = nodes.unknown_until(state, row), gang_start.start_by(state, row)
    return min(lost_at, late_at) if lost_at and late_at else lost_at or late_at


def _expire_allocation(tx: Transaction, row: Allocation) -> None:
    if handovers.due(row):
        handovers.review(tx, row.id)
    elif row.client_status == "unknown":
        nodes.expire_unknown(tx, row)
    else:
        gang_start.give_up(tx, row)


DEADLINES: dict[str, Deadline] = {
    "allocs": Deadline(_allocation_due, _expire_allocation),
    "deployments": Deadline(lambda _, row: deployments.due(row), deployments.expire),
    "nodes": Deadline(lambda _, row: drains.due(row), drains.expire),
    "tokens": Deadline(lambda _, row: row.token.expires, acl.remove_token),
    "variables": Deadline(lambda _, row: variables.locked_until(row), variables.unlock),
}


def expire(tx: Transaction, command: Expire) -> None:
    deadline = DEADLINES[command.table]
    row = tx.state.tables[command.table].get(command.key)
    if row is not None and 0 < deadline.due(tx.state, row) <= tx.now:
        deadline.expire(tx, row)
