"""Drains mark allocations for migration; the scheduler then replaces them."""

from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from steppe_fsm import arguments
from steppe_fsm.handlers import disks, evaluations, handovers
from steppe_fsm.store.indexes import is_serving
from steppe_fsm.store.state import State
from steppe_fsm.store.transaction import Transaction
from steppe_model.api.common import Written
from steppe_model.base import MINUTE, SECOND, Duration, JobKey, Timestamp
from steppe_model.spec.job import Group, MigratePolicy
from steppe_model.state.allocation import Allocation
from steppe_model.state.node import Drain, DrainStatus, LastDrain, Node

AT_ONCE = -1  # the deadline of a drain that was forced, or whose time is up
MAX_DISKS_NAMED = 20


class TimeLimits(NamedTuple):
    """Both count from the moment at which a drain is forced."""

    stop_within: Duration
    wait_for_data: Duration


FORCED = TimeLimits(stop_within=30 * SECOND, wait_for_data=2 * MINUTE)
OVERDUE = TimeLimits(stop_within=10 * MINUTE, wait_for_data=20 * MINUTE)  # time for a checkpoint


def set_drain(tx: Transaction, node: Node, request: arguments.SetDrain) -> Written:
    if request.drain is None:
        _cancel(tx, node, request)
        return Written(index=tx.index)
    deadline = request.drain.deadline
    started_at = node.drain.started_at if node.drain else tx.now
    force_at = tx.now + max(deadline, 0) if deadline else 0
    drain = Drain(deadline, request.drain.ignore_system_jobs, started_at, force_at)
    if deadline < 0:
        drain = _with_limits(tx, drain, FORCED)
    meta = request.meta
    if not meta and node.drain and node.last_drain:
        meta = node.last_drain.meta
    node = tx.update_node(
        node,
        "Node drain strategy updated" if node.drain else "Node drain strategy set",
        "Drain",
        drain=drain,
        eligible=False,
        last_drain=LastDrain("draining", started_at, tx.now, meta),
    )
    eval_ids = _stop_waiting(tx, node) if deadline < 0 else []
    eval_ids += _advance_node(tx, node)
    for job_key in sorted({each.job_key for each in tx.state.node_allocs(node.id) if each.live}):
        eval_ids += _advance_job(tx, job_key)
    return Written(index=tx.index, eval_ids=tuple(dict.fromkeys(eval_ids)))


def settle(tx: Transaction, job_keys: list[JobKey], node_ids: list[str]) -> None:
    """Take the next step of every drain that these jobs' and nodes' changes allow."""
    for node_id in sorted(set(node_ids)):
        if node_id in tx.state.indexes.draining:
            _advance_node(tx, tx.state.nodes[node_id])
    for job_key in sorted(set(job_keys)):
        _advance_job(tx, job_key)


def due(node: Node) -> Timestamp:
    if node.drain is None:
        return 0
    return node.drain.force_at if node.drain.deadline > 0 else node.drain.wait_until


def expire(tx: Transaction, node: Node) -> None:
    drain = node.drain
    if drain is None:
        return
    if drain.deadline > 0:
        forced = _with_limits(tx, replace(drain, deadline=AT_ONCE), OVERDUE)
        node = tx.update_node(node, "Node drain deadline reached", "Drain", drain=forced)
        _stop_waiting(tx, node)
    else:
        node = tx.update_node(node, drain=replace(drain, wait_until=0))
    _advance_node(tx, node)


def _stop_waiting(tx: Transaction, node: Node) -> list[str]:
    """The drain has no time left, so nothing runs on until its replacement is healthy."""
    eval_ids = []
    for each in _marked(tx.state, node):
        if replacement := handovers.replacement_of(tx.state, each):
            handovers.review(tx, replacement.id)
        elif each.move_to:
            tx.update_alloc(each, move_to="")
        eval_ids.append(evaluations.trigger(tx, each.job_key, "node-drain", node_id=node.id))
    return eval_ids


def _unmark(tx: Transaction, node: Node) -> None:
    """Services that still run stay, unless a replacement that is under way turns out healthy."""
    state = tx.state
    for each in _marked(state, node):
        is_replica = state.version_of(each).job.type == "service" and not each.gang_id
        if is_replica and not (each.move_to or disks.disk_of(state, each).follows):
            tx.update_alloc(each, migrate=False)
            evaluations.trigger(tx, each.job_key, "node-drain", node_id=node.id)


def _marked(state: State, node: Node) -> list[Allocation]:
    """Those that are to leave, and may be waiting for a replacement. At level 1 none waits."""
    on_node = state.node_allocs(node.id) if state.level >= 2 else []
    return sorted((each for each in on_node if each.live and each.migrate), key=attrgetter("id"))


def _with_limits(tx: Transaction, drain: Drain, limits: TimeLimits) -> Drain:
    if tx.state.level < 2:
        return drain
    return replace(drain, stop_within=limits.stop_within, wait_until=tx.now + limits.wait_for_data)


def _cancel(tx: Transaction, node: Node, request: arguments.SetDrain) -> None:
    eligible = node.eligible or request.mark_eligible
    if node.drain is not None:
        _unmark(tx, node)
        _end(tx, replace(node, eligible=eligible), "canceled", "Node drain disabled", request.meta)
    elif eligible != node.eligible:
        node = tx.update_node(node, "Node marked as eligible for scheduling", eligible=True)
        evaluations.trigger_system_jobs(tx, node)


def _end(
    tx: Transaction, node: Node, status: DrainStatus, event: str, meta: dict[str, str]
) -> None:
    last = node.last_drain or LastDrain()
    last = replace(last, status=status, updated_at=tx.now, meta=meta or last.meta)
    node = tx.update_node(node, event, "Drain", drain=None, last_drain=last)
    evaluations.trigger_system_jobs(tx, node)


def _advance_node(tx: Transaction, node: Node) -> list[str]:
    """System jobs go last, since the rest may need them.

    The drain ends when all have exited, and their migrating data has reached their successors.
    """
    state, drain = tx.state, node.drain
    assert drain is not None
    if state.cluster.restore:
        return []  # the state does not yet know all that is on the node
    on_node = state.node_allocs(node.id)
    present = [each for each in on_node if not each.ended and not _is_ignored(state, drain, each)]
    unmoved = [each for each in on_node if not each.live and disks.must_migrate(state, each)]
    awaited = [each for each in unmoved if not each.disk_left]
    if drain.stop_within:
        _limit_stop_time(tx, present, drain.stop_within)
        present = [state.allocs[each.id] for each in present]
    has_run_out = drain.stop_within and not drain.wait_until
    if has_run_out:
        present = [each for each in present if each.client_status != "unknown"]
    if not present and (has_run_out or not awaited):
        left = [it for it in unmoved if not it.disk_left or it.modify_time >= drain.started_at]
        _complete(tx, node, _first_ids(left))
        return []
    if _first_ids(awaited) != drain.awaited_disks:
        tx.update_node(node, drain=replace(drain, awaited_disks=_first_ids(awaited)))
    only_system = all(state.version_of(each).job.type == "system" for each in present)
    if only_system or drain.deadline < 0:
        return _mark_for_migration(tx, present)
    return []


def _first_ids(allocations: list[Allocation]) -> tuple[str, ...]:
    return tuple(sorted(each.id for each in allocations)[:MAX_DISKS_NAMED])


def _limit_stop_time(tx: Transaction, allocations: list[Allocation], limit: Duration) -> None:
    for allocation in sorted(allocations, key=attrgetter("id")):
        if not 0 < allocation.stop_within <= limit:
            tx.instruct_alloc(allocation, stop_within=limit)


def _complete(tx: Transaction, node: Node, disks_left: tuple[str, ...]) -> None:
    event = "Node drain complete"
    if disks_left:
        event += ", but some migrating data is still on the node"
        last = replace(node.last_drain or LastDrain(), disks_left=disks_left)
        node = replace(node, last_drain=last)
    _end(tx, node, "complete", event, {})


def _is_ignored(state: State, drain: Drain, allocation: Allocation) -> bool:
    if not drain.ignore_system_jobs or allocation.migrate or not allocation.live:
        return False
    return state.version_of(allocation).job.runs_on_every_node


def _advance_job(tx: Transaction, job_key: JobKey) -> list[str]:
    """Only services move before the deadline; batch work gets that long to finish."""
    stored = tx.state.jobs.get(job_key)
    if stored is None or stored.stop or stored.job.type != "service":
        return []
    if stored.revision == tx.index:
        return []  # the scheduler has yet to bring its allocations to the new counts
    by_group: dict[str, list[Allocation]] = {}
    for each in _on_draining_nodes(tx.state, job_key):
        if each.live and not each.migrate:
            by_group.setdefault(each.group, []).append(each)
    leaving: list[Allocation] = []
    for name, members in by_group.items():
        if group := stored.job.group(name):
            serving = tx.state.indexes.serving.get((job_key, name), 0)
            leaving += _ready_to_migrate(group, serving, members)
    return _mark_for_migration(tx, leaving)


def _on_draining_nodes(state: State, job_key: JobKey) -> list[Allocation]:
    """Every entry that touches the job asks, so look from the side that has less to look at."""
    own, draining = state.indexes.allocs_by_job.get(job_key, {}), state.indexes.draining
    if len(draining) < len(own):
        on_nodes = [state.indexes.allocs_by_node.get(node_id, {}) for node_id in draining]
        if sum(map(len, on_nodes)) < len(own):
            return [own[each] for ids in on_nodes for each in ids if each in own]
    return [each for each in own.values() if each.node_id in draining]


def _ready_to_migrate(group: Group, serving: int, members: list[Allocation]) -> list[Allocation]:
    """At most `max_parallel` of the group's count may be moving, or out of service."""
    policy = group.migrate or MigratePolicy()
    if group.gang and policy.max_parallel:
        return members  # it moves whole, so there is none to keep in service
    spare = policy.max_parallel - max(group.count - serving, 0)
    idle = [each for each in members if _is_idle(each)]
    if spare <= 0:
        return idle
    return idle + sorted(filter(is_serving, members), key=attrgetter("index", "id"))[:spare]


def _is_idle(allocation: Allocation) -> bool:
    """Whether moving it takes nothing from the group's count in service."""
    if allocation.canary or allocation.awaits_handover:
        return True
    return allocation.client_status == "pending" or allocation.healthy is False


def _mark_for_migration(tx: Transaction, allocations: list[Allocation]) -> list[str]:
    nodes_by_job: dict[JobKey, str] = {}
    for allocation in sorted(allocations, key=attrgetter("id")):
        if allocation.live and not allocation.migrate:
            tx.update_alloc(allocation, migrate=True)
            nodes_by_job.setdefault(allocation.job_key, allocation.node_id)
    return [
        evaluations.trigger(tx, job_key, "node-drain", node_id=node_id)
        for job_key, node_id in nodes_by_job.items()
    ]
