"""Nodes joining, changing, falling silent and leaving."""

from msgspec.structs import replace

from steppe_fsm.commands import MarkSilent, PurgeNode, RegisterNode, SetDrain, SetEligibility
from steppe_fsm.handlers import batch, drains
from steppe_fsm.handlers.evaluations import trigger, trigger_system_jobs
from steppe_fsm.store.lookup import find
from steppe_fsm.store.node_class import computed_class
from steppe_fsm.store.state import NodeSecret, State
from steppe_fsm.store.transaction import Transaction
from steppe_model.api.common import Written
from steppe_model.base import HOUR, Timestamp
from steppe_model.errors import ConflictError, DeniedError
from steppe_model.spec.topology import TOPOLOGY_OPERATORS
from steppe_model.state.allocation import Allocation
from steppe_model.state.cluster import NodePool
from steppe_model.state.evaluation import EvalTrigger
from steppe_model.state.node import Node, NodeStatus

UNRETRIED_LOST_AFTER = HOUR  # for batch work that forbids retries and names no time of its own


def is_registered(state: State, command: RegisterNode) -> bool:
    """Whether the registration would change nothing. Refuses an impostor."""
    node = state.nodes.get(command.node_id)
    if node is None:
        return False
    if state.secrets[node.id].digest != command.secret_digest:
        raise DeniedError(
            f"node {node.id} is registered with another secret; purge it to reuse its id"
        )
    same = (node.facts, node.http_address) == (command.facts, command.http_address)
    return same and node.status == "ready"


def register(tx: Transaction, command: RegisterNode) -> Written:
    state, facts = tx.state, command.facts
    if is_registered(state, command):
        return Written(tx.index)
    if facts.pool not in state.pools:
        tx.put(state.pools, NodePool(facts.pool, create_index=tx.index, modify_index=tx.index))
    old = state.nodes.get(command.node_id)
    if old is None:
        tx.put(state.secrets, NodeSecret(command.node_id, command.secret_digest))
    node = old or Node(command.node_id, status_time=tx.now, create_index=tx.index)
    event = "Node registered" if old is None else ""
    if node.status != "ready":
        node = replace(node, status="ready", status_time=tx.now)
        event = "Node re-registered"
    if old is None or old.facts != facts:
        node = replace(
            node, facts=facts, computed_class=computed_class(facts), facts_index=tx.index
        )
    is_new_datacenter = _pool_and_datacenter(node) not in state.indexes.datacenters
    node = tx.update_node(node, event, http_address=command.http_address)
    if is_new_datacenter or (old and _pool_and_datacenter(old) != _pool_and_datacenter(node)):
        _rebalance(tx)
    if event or node.facts_index == tx.index:
        return Written(tx.index, tuple(trigger_system_jobs(tx, node)))
    return Written(tx.index)


def set_drain(tx: Transaction, command: SetDrain) -> Written:
    node = find(tx.state.nodes, command.request.id, "node")
    return drains.set_drain(tx, node, command.request)


def set_eligibility(tx: Transaction, command: SetEligibility) -> Written:
    node, eligible = find(tx.state.nodes, command.request.id, "node"), command.request.eligible
    if eligible and node.drain:
        raise ConflictError(f'node "{node.facts.name}" is draining; cancel the drain first')
    if node.eligible == eligible:
        return Written(tx.index)
    event = f"Node marked as {'eligible' if eligible else 'ineligible'} for scheduling"
    node = tx.update_node(node, event, eligible=eligible)
    if not eligible:
        return Written(tx.index)
    return Written(tx.index, tuple(trigger_system_jobs(tx, node)))


def mark_silent(tx: Transaction, command: MarkSilent) -> None:
    for node_id in command.node_ids:
        node = tx.state.nodes.get(node_id)
        if node is None or node.status != "ready":
            continue
        status: NodeStatus = "down"
        for allocation in _not_ended(tx.state, node_id):
            if allocation.live and _lost_after(tx.state, allocation):
                status = "disconnected"
                tx.update_alloc(
                    allocation,
                    client_status="unknown",
                    client_description="alloc is unknown since its node is disconnected",
                    services=(),
                    disconnected_at=tx.now,
                )
                trigger(tx, allocation.job_key, "node-update", node_id=node_id)
            else:
                _mark_lost(tx, allocation, "node-update")
        tx.update_node(node, "Node heartbeat missed", status=status, status_time=tx.now)


def purge(tx: Transaction, command: PurgeNode) -> None:
    node = find(tx.state.nodes, command.node_id, "node")
    for allocation in _not_ended(tx.state, node.id):
        _mark_lost(tx, allocation, "node-update")
    remove(tx, node)


def remove(tx: Transaction, node: Node) -> None:
    tx.delete(tx.state.nodes, node.id)
    tx.delete(tx.state.secrets, node.id)
    if _pool_and_datacenter(node) not in tx.state.indexes.datacenters:
        _rebalance(tx)


def _pool_and_datacenter(node: Node) -> tuple[str, str]:
    return node.facts.pool, node.facts.datacenter


def _rebalance(tx: Transaction) -> None:
    """The datacenters have changed, and with them the share that each must hold."""
    operators = {name for name, each in TOPOLOGY_OPERATORS.items() if each.follows_datacenters}
    for key in sorted(tx.state.jobs):
        stored = tx.state.jobs[key]
        job = stored.job
        rules = (*job.constraints, *(rule for group in job.groups for rule in group.constraints))
        is_concerned = any(rule.operator in operators for rule in rules)
        if is_concerned and stored.status != "dead" and not job.launches_children:
            trigger(tx, key, "node-update")


def unknown_until(state: State, allocation: Allocation) -> Timestamp:
    """When an allocation on a disconnected node is given up; 0 for any other."""
    if allocation.client_status != "unknown":
        return 0
    return allocation.disconnected_at + _lost_after(state, allocation)


def expire_unknown(tx: Transaction, allocation: Allocation) -> None:
    _mark_lost(tx, allocation, "max-disconnect-timeout")
    node = tx.state.nodes[allocation.node_id]
    if node.status == "disconnected" and not _not_ended(tx.state, node.id):
        tx.update_node(node, "Node did not reconnect in time", status="down", status_time=tx.now)


def _not_ended(state: State, node_id: str) -> list[Allocation]:
    found = (allocation for allocation in state.node_allocs(node_id) if not allocation.ended)
    return sorted(found, key=lambda allocation: allocation.id)


def _lost_after(state: State, allocation: Allocation) -> int:
    job = state.version_of(allocation).job
    group = job.group(allocation.group)
    policy = group.disconnect if group else None
    if policy and (policy.lost_after or policy.stop_on_client_after):
        return policy.lost_after
    # Nothing may take its place, so giving it up at once would only have it killed on its return.
    return UNRETRIED_LOST_AFTER if state.level >= 2 and batch.forbids_retries(job, group) else 0


def _mark_lost(tx: Transaction, allocation: Allocation, triggered_by: EvalTrigger) -> None:
    why = "alloc is lost since its node is down"
    wanted = allocation.desired_status == "run"
    tx.instruct_alloc(
        allocation,
        client_status="lost",
        client_description=why,
        desired_status="stop" if wanted else allocation.desired_status,
        desired_description=why if wanted else allocation.desired_description,
        services=(),
        disconnected_at=allocation.disconnected_at or tx.now,
    )
    is_batch = tx.state.level >= 2 and tx.state.version_of(allocation).job.runs_to_completion
    if wanted or ((is_batch or allocation.gang_id) and not allocation.next_id):
        trigger(tx, allocation.job_key, triggered_by, node_id=allocation.node_id)
