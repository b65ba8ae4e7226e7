"""Garbage collection: deleting what has ended and what nothing needs."""

from collections.abc import Callable
from typing import Any

from steppe_fsm.commands import Collect
from steppe_fsm.handlers import batch, disks, gates, nodes, results, template_restarts, versions
from steppe_fsm.store.state import State
from steppe_fsm.store.transaction import Transaction
from steppe_model.base import Timestamp
from steppe_model.spec.job import StoredJob
from steppe_model.state.allocation import CLIENT_ENDED, Allocation
from steppe_model.state.deployment import Deployment
from steppe_model.state.evaluation import Evaluation
from steppe_model.state.node import Node

DELETES_AT_ONCE = 2000


def is_terminal(state: State, stored: StoredJob) -> bool:
    kinds = state.indexes.alloc_counts.get(stored.key, ())
    idle = stored.status == "dead" and stored.key not in state.indexes.open_evals
    return idle and all(kind.status in CLIENT_ENDED for kind in kinds)


def _can_collect_job(state: State, stored: StoredJob, cutoff: Timestamp) -> bool:
    over = stored.stop or stored.job.runs_to_completion
    return (
        over
        and max(stored.submit_time, stored.result_time) <= cutoff
        and is_terminal(state, stored)
        and stored.key not in state.indexes.children
        and not any(each.tag for each in state.history(stored.key))
        and all(each.modify_time <= cutoff for each in state.job_allocs(stored.key))
        and not any(_holds_up_job(state, stored, each) for each in state.job_allocs(stored.key))
    )


def _holds_up_job(state: State, stored: StoredJob, allocation: Allocation) -> bool:
    """A disk that was left behind is kept while its job lives, but keeps no job alive.

    Nor does a launch's, or a periodic job that keeps failing would fill its nodes.
    """
    return not (allocation.disk_left or stored.parent_id) and disks.is_kept(state, allocation)


def _can_collect_allocation(state: State, allocation: Allocation, cutoff: Timestamp) -> bool:
    if not allocation.ended or allocation.modify_time > cutoff:
        return False
    stored = state.jobs.get(allocation.job_key)
    if stored is None or stored.stop or allocation.job_revision < stored.create_index:
        return True
    if disks.is_kept(state, allocation) or disks.is_awaited(state, allocation):
        return False
    if state.level >= 2 and _holds_batch_result(state, stored, allocation):
        return False
    if _may_speak_for_gang(stored, allocation):
        return False
    if template_restarts.holds_halt(stored.job, allocation):
        return False
    deployment = state.deployments.get(allocation.deployment_id)
    followup = state.evals.get(allocation.followup_eval_id)
    if (deployment and deployment.active) or (followup and not followup.ended):
        return False
    if stored.job.type == "system" and allocation.node_id not in state.nodes:
        return True
    if not allocation.next_id and _has_unfinished_rollout(state, stored):
        return False  # it says which version its place runs, and how often that has failed
    # Otherwise it is the only proof that this instance finished, or used up its attempts.
    return allocation.desired_status != "run" or allocation.job_revision != stored.revision


def _holds_batch_result(state: State, stored: StoredJob, allocation: Allocation) -> bool:
    """Whether it says, or its node may yet say, how its batch work ended for good."""
    if not stored.job.runs_to_completion or allocation.job_revision < stored.stopped_revision:
        return False
    if not allocation.exited:
        return True
    if allocation.next_id:
        return False
    if stored.job.runs_on_every_node and allocation.job_revision == stored.revision:
        return True  # no count would show that this node's work is missing from the job's result
    group = stored.job.group(allocation.group)
    return batch.is_finished(state, allocation) or batch.forbids_retries(stored.job, group)


def _may_speak_for_gang(stored: StoredJob, allocation: Allocation) -> bool:
    """A gang's current attempt is judged whole, so none of its members may be missing."""
    group = stored.job.group(allocation.group)
    if not (allocation.gang_id and group and group.gang):
        return False
    return not allocation.next_id and allocation.index < group.count


def _has_unfinished_rollout(state: State, stored: StoredJob) -> bool:
    """Whether the job's rollout is unfinished, so that its places may run different versions."""
    latest = state.latest_deployment(stored.key)
    if latest is None or latest.job_revision != stored.revision:
        return False
    return latest.active or latest.status == "failed"


def _can_collect_evaluation(state: State, evaluation: Evaluation, cutoff: Timestamp) -> bool:
    return evaluation.ended and evaluation.modify_time <= cutoff


def _can_collect_deployment(state: State, deployment: Deployment, cutoff: Timestamp) -> bool:
    stored = state.jobs.get(deployment.job_key)
    # A job's latest deployment says whether its rollout may go on.
    current = stored and not stored.stop and deployment is state.latest_deployment(stored.key)
    return not (deployment.active or current) and deployment.modify_time <= cutoff


def _can_collect_node(state: State, node: Node, cutoff: Timestamp) -> bool:
    if node.status != "down" or node.status_time > cutoff:
        return False
    return not any(disks.is_kept(state, each) for each in state.node_allocs(node.id))


# By table, in the order in which one pass frees the most.
COLLECTABLE: dict[str, Callable[[State, Any, Timestamp], bool]] = {
    "jobs": _can_collect_job,
    "allocs": _can_collect_allocation,
    "evals": _can_collect_evaluation,
    "deployments": _can_collect_deployment,
    "nodes": _can_collect_node,
}


def collect(tx: Transaction, command: Collect) -> None:
    state = tx.state
    table = state.tables[command.table]
    affected_jobs = {}
    for key in command.keys:
        row = table.get(key)
        if row is None or not COLLECTABLE[table.name](state, row, command.cutoff):
            continue
        if isinstance(row, StoredJob):
            gates.remember_result(tx, row)
            delete_job(tx, row)
        elif isinstance(row, Node):
            nodes.remove(tx, row)
        else:
            tx.delete(table, key)
            affected_jobs[row.job_key] = True
    for job_key in affected_jobs:
        versions.prune(tx, job_key)


def delete_job(tx: Transaction, stored: StoredJob) -> None:
    """Allocations beyond what one entry may delete are collected later, as a purged job's are."""
    state, key = tx.state, stored.key
    results.settle_job(tx, key)
    for allocation in state.job_allocs(key)[: max(DELETES_AT_ONCE - len(tx.changes), 0)]:
        tx.delete(state.allocs, allocation.id)
    for eval_id in sorted(state.indexes.evals_by_job.members(key)):
        tx.delete(state.evals, eval_id)
    for deployment in state.job_deployments(key):
        tx.delete(state.deployments, deployment.id)
    tx.delete(state.jobs, key)
    versions.prune(tx, key)
