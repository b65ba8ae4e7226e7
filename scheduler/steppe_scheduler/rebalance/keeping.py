"""Keeping a job balanced, as `migrate { rebalance = true }` asks.

An allocation moves only once it has run for `rebalance_delay`, and only to a node whose status has
been the same for that long. So neither a node that comes and goes nor a job that keeps scaling can
cause more than one move of an allocation in that time.
"""

from steppe_fsm.commands import StartRebalance
from steppe_model.base import MINUTE, Duration, Timestamp
from steppe_model.spec.job import StoredJob
from steppe_model.state.allocation import Allocation
from steppe_model.state.node import Node
from steppe_model.state.rebalance import MAX_MOVES, Rebalance, RebalanceMove
from steppe_scheduler.admission.queue import Queue
from steppe_scheduler.rebalance.balancing import Balancer
from steppe_scheduler.rebalance.layout import GroupLayout, group_layouts
from steppe_scheduler.rebalance.projection import Projection, Sliced
from steppe_scheduler.slicing import Steps

MAX_FAILURES = 5  # in a row, after which it takes a new version or an operator's rebalance
LEAST_BACKOFF = MINUTE
BACKOFF_FACTOR = 4


def kept_groups(version: StoredJob) -> dict[str, Duration]:
    """Those that ask to be kept balanced, each with its delay."""
    if version.job.type != "service" or version.stop:
        return {}
    policies = {group.name: group.migrate for group in version.job.groups}
    return {name: it.rebalance_delay for name, it in policies.items() if it and it.rebalance}


def has_given_up(last: Rebalance) -> bool:
    return last.automatic and (last.status == "stopped" or last.failures >= MAX_FAILURES)


def is_due(version: StoredJob, last: Rebalance | None, now: Timestamp) -> bool:
    """`last` is the job's latest automatic rebalance, which has ended."""
    delays = kept_groups(version).values()
    if not delays or last is None or last.job_revision != version.revision:
        return bool(delays)
    if has_given_up(last):
        return False
    backoff: int = max(min(delays), LEAST_BACKOFF) * BACKOFF_FACTOR ** max(last.failures - 1, 0)
    return not last.failures or now >= last.modify_time + backoff


def next_rebalance(
    queue: Queue, version: StoredJob, last: Rebalance | None, now: Timestamp
) -> Sliced[StartRebalance | None]:
    projection = Projection(queue, now)
    return Sliced(projection, _plan(projection, version, last))


def _plan(
    projection: Projection, version: StoredJob, last: Rebalance | None
) -> Steps[StartRebalance | None]:
    """A node on which the last moves failed is tried again only if no other would help."""
    projection.expect_moves_under_way()
    layouts = yield from group_layouts(projection.state, version)
    failed = {each.to_node_id for each in last.moves if each.status == "failed"} if last else set()
    moves = yield from _moves(projection, version, layouts, failed)
    if failed and not moves:
        moves = yield from _moves(projection, version, layouts, set())
    return StartRebalance(tuple(moves[:MAX_MOVES]), False, version.revision) if moves else None


def _moves(
    projection: Projection, version: StoredJob, layouts: dict[str, GroupLayout], shunned: set[str]
) -> Steps[list[RebalanceMove]]:
    moves: list[RebalanceMove] = []
    being_emptied = projection.avoided
    for name, delay in kept_groups(version).items():
        if layouts[name].obstacle:
            continue
        since = projection.now - delay
        yield projection.look
        projection.avoided = being_emptied | shunned | _changed_nodes(projection, since)

        def is_settled(allocation: Allocation, since: Timestamp = since) -> bool:
            return allocation.create_time <= since

        balancer = Balancer(projection, is_settled)
        yield from balancer.run([layouts[name]])
        moves += balancer.moves
    projection.avoided = being_emptied
    return moves


def _changed_nodes(projection: Projection, since: Timestamp) -> set[str]:
    columns = projection.columns
    latest_first = columns.derived(
        _changed_nodes, lambda: sorted(columns.nodes, key=_changed_at, reverse=True)
    )
    found = set()
    for node in latest_first:
        if _changed_at(node) <= since:
            break
        found.add(node.id)
    return found


def _changed_at(node: Node) -> Timestamp:
    """Its events tell when it joined, went down, came back, or was drained or made eligible."""
    return max(node.status_time, node.events[-1].time if node.events else 0)
