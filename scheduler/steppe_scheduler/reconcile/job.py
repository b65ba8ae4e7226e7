"""Reconciles a whole job, group by group."""

from random import Random

from steppe_fsm.store.state import State
from steppe_model.base import Timestamp
from steppe_model.spec.dependencies import in_order
from steppe_model.spec.job import StoredJob
from steppe_model.state.allocation import Allocation
from steppe_model.state.evaluation import Evaluation
from steppe_scheduler.budget import RECONCILE_GROUP
from steppe_scheduler.reconcile.builder import JOB_STOPPED, NOT_NEEDED, ResultBuilder
from steppe_scheduler.reconcile.gang import GangReconciler
from steppe_scheduler.reconcile.group import GroupReconciler
from steppe_scheduler.reconcile.inputs import ReconcileInputs
from steppe_scheduler.reconcile.replicated import ReplicatedReconciler
from steppe_scheduler.reconcile.result import NodeQueries, ReconcileResult, Surplus
from steppe_scheduler.reconcile.rollout import rollout_states
from steppe_scheduler.reconcile.stepped import SteppedReconciler
from steppe_scheduler.reconcile.system import SystemReconciler
from steppe_scheduler.slicing import Steps, parts


def reconcile(
    state: State,
    version: StoredJob | None,
    allocations: list[Allocation],
    evaluation: Evaluation,
    queries: NodeQueries,
    now: Timestamp,
    rng: Random,
) -> Steps[ReconcileResult]:
    """`version` is None for a purged job. In a dry run it is not in `state`.

    `allocations` come oldest first. The job is judged as it was before the first pause.
    """
    builder = ResultBuilder(state, evaluation)
    runs = version is not None and not (
        version.stop or version.gate == "skipped" or version.job.launches_children
    )
    inputs = ReconcileInputs.of(state, version, queries, now, builder) if version and runs else None
    groups = inputs.version.job.groups if inputs else ()
    born = version.create_index if version else 0
    skips_delay = state.level >= 2 and any(
        each.no_shutdown_delay for each in state.open_evals(evaluation.job_key)
    )
    by_group: dict[str, list[Allocation]] = {group.name: [] for group in groups}
    for part in parts(allocations):
        for allocation in part:
            if allocation.group in by_group and allocation.job_revision >= born:
                by_group[allocation.group].append(allocation)
                continue
            if allocation.live or (skips_delay and not allocation.ended):
                was_stopped = version is None or version.stop or allocation.job_revision < born
                builder.stop(allocation, JOB_STOPPED if was_stopped else NOT_NEEDED)
            if not (inputs and allocation.disk_left and allocation.job_revision >= born):
                builder.disks.release(allocation)
        yield len(part)
    if inputs:
        reconcilers = yield from _classify(inputs, by_group)
        for reconciler, rollout in zip(
            reconcilers, rollout_states(inputs, reconcilers, rng), strict=True
        ):
            yield from reconciler.act(rollout)
            if reconciler.group.name in builder.disks.groups:
                yield from reconciler.settle_disks(by_group[reconciler.group.name])
            yield RECONCILE_GROUP
        if inputs.version.from_node:  # a launch that only a node vouches for runs nowhere else
            builder.result.requests.clear()
    return (yield from builder.finish())


def _reconcilers(inputs: ReconcileInputs) -> list[GroupReconciler]:
    """In the order in which they act."""
    job = inputs.version.job
    if job.runs_on_every_node:
        return [SystemReconciler(inputs, group) for group in job.groups]
    in_steps = job.starts_in_steps
    found: dict[str, GroupReconciler] = {}
    for group in in_order(job) if in_steps else job.groups:
        if group.gang:
            found[group.name] = GangReconciler(inputs, group, found)
        elif in_steps:
            found[group.name] = SteppedReconciler(inputs, group, found)
        else:
            found[group.name] = ReplicatedReconciler(inputs, group)
    return list(found.values())


def _classify(
    inputs: ReconcileInputs, by_group: dict[str, list[Allocation]]
) -> Steps[list[GroupReconciler]]:
    reconcilers = _reconcilers(inputs)
    for reconciler in reconcilers:
        yield from reconciler.classify(by_group[reconciler.group.name])
        yield RECONCILE_GROUP
    replicas = [it for it in reconcilers if isinstance(it, ReplicatedReconciler | GangReconciler)]
    surplus: Surplus = {}
    if replicas and inputs.queries.has_limits(inputs.version):
        staying = {}
        for each in replicas:
            staying[each.group.name] = yield from each.staying()
        surplus = yield from inputs.queries.surplus(inputs.version, staying)
    for each in replicas:
        yield from each.trim(surplus)
    return reconcilers
