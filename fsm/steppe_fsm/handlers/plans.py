"""Applying a plan. Each placement is checked again, so no leader can overbook a node or a quota."""

from collections.abc import Container, Iterable

from msgspec.structs import replace

from steppe_fsm.codec.plan_encoding import placements_of
from steppe_fsm.commands import ApplyPlan, Result
from steppe_fsm.handlers import (
    allocations,
    batch,
    deployments,
    disks,
    evaluations,
    gangs,
    handovers,
    job_affinity,
    preemption,
    quotas,
    summaries,
)
from steppe_fsm.store.indexes import version_key
from steppe_fsm.store.quotas import quota_of
from steppe_fsm.store.state import State
from steppe_fsm.store.transaction import Transaction
from steppe_fsm.store.usage import PORT_COLLISION, Usage, refusal, would_hold
from steppe_model.api.common import Written
from steppe_model.api.events import PortCollision
from steppe_model.base import JobKey
from steppe_model.spec.job import StoredJob
from steppe_model.state.allocation import Allocation
from steppe_model.state.plan import InPlaceUpdate, Placement, Plan, Stop

JOB_CHANGED = "the job has changed"
PORT_COLLISIONS = "port_collisions"  # the kind of change that announces one


def apply_plan(tx: Transaction, command: ApplyPlan) -> Result:
    plan, state = command.plan, tx.state
    evaluation = state.evals.get(plan.eval_id)
    if evaluation is None or evaluation.ended:
        return Result(refusal="the evaluation has ended")
    stored = state.jobs.get(evaluation.job_key)
    is_held = stored is not None and stored.is_held
    if is_held or plan.job_revision != (stored.revision if stored else 0):
        return Result(refusal=JOB_CHANGED)
    if any(stop.before_handover and _has_taken_over(state, stop.alloc_id) for stop in plan.stops):
        return Result(refusal="a replacement has taken over")
    if state.level >= 2 and any(_is_late_canary(state, it.allocation) for it in plan.placements):
        return Result(refusal="the canaries have been promoted")
    if stored and (broken := job_affinity.refusal(state, command, stored)):
        return Result(refusal=broken)

    chosen_at = plan.slice_index or plan.snapshot_index
    if plan.atomic and (refused_whole := _atomic_refusal(tx, command, chosen_at)):
        return Result(refusal=refused_whole)
    quota = _quota_check(state, plan)
    if plan.deployment:
        deployments.start(tx, plan.deployment)
    no_delay_before = _no_delay_before(tx, evaluation.job_key) if plan.stops else 0
    for stop in plan.stops:
        _stop(tx, stop, no_delay_before)
    disks.release(tx, plan.released_disks)
    disks.leave(tx, (each for each in plan.left_disks if not _is_live(state, each)))
    for update in plan.updates:
        assert stored is not None
        _update(tx, update, stored, plan)
    refused = ""
    for placement in placements_of(
        command,
        create_time=tx.now,
        modify_time=tx.now,
        create_index=tx.index,
        modify_index=tx.index,
        desire_index=tx.index,
    ):
        reason = placement_refusal(state, placement, chosen_at)
        reason = reason or preemption.refusal(state, placement)
        if quota and not reason:
            reason = quota.refusal(placement.allocation, _displaced_by(placement))
        if reason:
            refused = refused or reason
            _announce_collision(tx, placement, reason)
        else:
            _place(tx, placement)
    for alloc_id in plan.dropped_moves:
        handovers.drop_move(tx, alloc_id)
    for postponement in plan.postponements:
        evaluations.postpone(tx, evaluation, postponement)
    if plan.outcome and not refused:
        evaluations.conclude(tx, state.evals[plan.eval_id], plan, plan.outcome)
        summaries.record_progress(tx, evaluation.job_key, plan.outcome.progress)
    return Result(Written(tx.index), refusal=refused)


def _atomic_refusal(tx: Transaction, command: ApplyPlan, chosen_at: int) -> str | None:
    """Checks each placement against what those before it would leave, and writes nothing."""
    state = tx.state
    usages: dict[str, Usage] = {}
    gone: set[str] = set()

    def usage_of(node_id: str) -> Usage:
        if node_id not in usages:
            usages[node_id] = state.node_usage(node_id).copy()
        return usages[node_id]

    def count_out(alloc_ids: Iterable[str]) -> None:
        for each in alloc_ids:
            if each not in gone and _is_live(state, each):
                gone.add(each)
                usage_of(state.allocs[each].node_id).add(state.allocs[each].grant, -1)

    count_out(stop.alloc_id for stop in command.plan.stops)
    quota = _quota_check(state, command.plan)
    for placement in placements_of(command):
        usage = usage_of(placement.allocation.node_id)
        reason = placement_refusal(state, placement, chosen_at, usage, gone)
        if quota and not reason:
            reason = quota.refusal(placement.allocation, _displaced_by(placement))
        if reason:
            _announce_collision(tx, placement, reason)
            return reason
        count_out(_displaced_by(placement))
        usage.add(placement.allocation.grant)
    return preemption.atomic_refusal(state, command.plan.stops, placements_of(command))


def _quota_check(state: State, plan: Plan) -> quotas.PlanCheck | None:
    quota = quota_of(state, plan.placements[0].allocation.namespace) if plan.placements else None
    return quotas.PlanCheck(state, quota, (each.alloc_id for each in plan.stops)) if quota else None


def _displaced_by(placement: Placement) -> tuple[str, ...]:
    preempted = placement.allocation.preempted
    return (*preempted, placement.replaces.alloc_id) if placement.replaces else preempted


def placement_refusal(
    state: State,
    placement: Placement,
    chosen_at: int,
    usage: Usage | None = None,
    gone: Container[str] = (),
) -> str | None:
    """An atomic plan gives the node's `usage` after its earlier steps, and what those stop."""
    new = placement.allocation
    node, version = state.nodes.get(new.node_id), state.versions.get(version_key(new))
    if node is None or not node.schedulable:
        return "the node takes no allocations"
    if node.facts_index > chosen_at:
        return "the node has changed"
    if version is None or new.id in state.allocs:
        return "the plan is out of date"
    if new.awaits_handover and not _is_live(state, new.previous_id):
        return "the allocation that it replaces has stopped"
    is_done_already = gangs.is_done_already if new.gang_id else batch.is_done_already
    if new.previous_id and is_done_already(state, new, version):
        return "the work has finished"
    leaving_ids = [each for each in _displaced_by(placement) if each not in gone]
    if version.job.runs_on_every_node and any(
        other.job_id == new.job_id
        and (other.namespace, other.group) == (new.namespace, new.group)
        and other.live
        and other.id not in leaving_ids
        and other.id not in gone
        for other in state.node_allocs(node.id)
    ):
        return "the node has an allocation of this group"
    usage = usage or state.node_usage(node.id)
    if leaving_ids:
        leaving = (state.allocs[each] for each in leaving_ids if each in state.allocs)
        usage = would_hold(usage, (each for each in leaving if each.node_id == node.id))
    return refusal(node.facts, usage, new.grant)


def _is_live(state: State, alloc_id: str) -> bool:
    return alloc_id in state.allocs and state.allocs[alloc_id].live


def _is_late_canary(state: State, new: Allocation) -> bool:
    """Its plan may stop a canary that has since become an instance in service."""
    deployment = state.deployments.get(new.deployment_id) if new.canary else None
    rollout = deployment.groups.get(new.group) if deployment else None
    return rollout is not None and rollout.promoted


def _has_taken_over(state: State, alloc_id: str) -> bool:
    return alloc_id in state.allocs and not state.allocs[alloc_id].awaits_handover


def _announce_collision(tx: Transaction, placement: Placement, reason: str) -> None:
    if reason.startswith(PORT_COLLISION):
        new = placement.allocation
        collision = PortCollision(new.node_id, new.job_id, new.group, new.id, reason)
        tx.announce(PORT_COLLISIONS, new.namespace, collision)


def _no_delay_before(tx: Transaction, key: JobKey) -> int:
    """The revision below which stops skip their delay. A purged job may have been run again."""
    if not any(each.no_shutdown_delay for each in tx.state.open_evals(key)):
        return 0
    stored = tx.state.jobs.get(key)
    return tx.index if stored is None or stored.stop else stored.create_index


def _stop(tx: Transaction, stop: Stop, no_delay_before: int = 0) -> None:
    allocation = tx.state.allocs.get(stop.alloc_id)
    if allocation is None or batch.is_finished(tx.state, allocation):
        return
    if allocation.desired_status == "run":
        tx.instruct_alloc(
            allocation,
            desired_status="stop",
            desired_description=stop.description,
            no_shutdown_delay=allocation.job_revision < no_delay_before,
        )
    elif allocation.job_revision < no_delay_before:
        allocations.skip_shutdown_delay(tx, allocation)


def _update(tx: Transaction, update: InPlaceUpdate, stored: StoredJob, plan: Plan) -> None:
    allocation = tx.state.allocs.get(update.alloc_id)
    if allocation is None:
        return
    if tx.state.level >= 2 and allocation.ended and stored.job.runs_to_completion:
        batch.carry_over(tx, allocation, stored)
        return
    if not (allocation.live or batch.is_finished(tx.state, allocation)):
        return
    afresh = {"deployment_id": update.deployment_id, "healthy": None, "health_time": 0}
    tx.instruct_alloc(
        allocation,
        job_version=stored.version,
        job_revision=stored.revision,
        eval_id=plan.eval_id,
        **(afresh if update.deployment_id else {}),
    )


def _place(tx: Transaction, placement: Placement) -> None:
    new, allocs = placement.allocation, tx.state.allocs
    if new.preempted:
        preemption.evict_for(tx, new)
    if placement.replaces:
        _stop(tx, placement.replaces)
    if previous := allocs.get(new.previous_id):
        tx.update_alloc(previous, next_id=new.id)
        if tx.state.level >= 2:
            new = replace(new, predecessors=disks.predecessors_of(tx, new, previous))
    tx.put(allocs, new)
