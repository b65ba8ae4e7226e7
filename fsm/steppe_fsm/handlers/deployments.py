"""Deployments advance inside the log entries that change their allocations; nothing polls them."""

from collections import Counter, defaultdict

from msgspec.structs import replace

from steppe_fsm import arguments
from steppe_fsm.handlers import evaluations, versions
from steppe_fsm.store.state import State
from steppe_fsm.store.transaction import Transaction
from steppe_model.api.common import Written
from steppe_model.base import JobKey, Timestamp
from steppe_model.errors import ConflictError, InvalidError, NotFoundError, suggestion
from steppe_model.literals import choices
from steppe_model.spec.job import StoredJob
from steppe_model.spec.updates import only_scaled, same
from steppe_model.state.allocation import Allocation
from steppe_model.state.deployment import Deployment, DeploymentAction, GroupRollout
from steppe_model.validation.namespace_rules import is_unrestricted

# Scripts written for Nomad match on these.
RUNNING = "Deployment is running"
NEEDS_PROMOTION = "Deployment is running but requires manual promotion"
AUTO_PROMOTING = "Deployment is running pending automatic promotion"
PAUSED = "Deployment is paused"
SUCCESSFUL = "Deployment completed successfully"
JOB_STOPPED = "Cancelled because job is stopped"
NEWER_JOB = "Cancelled due to newer version of job"
UNHEALTHY = "Failed due to unhealthy allocations"
DEADLINE = "Failed due to progress deadline"
MARKED_FAILED = "Deployment marked as failed"

GroupRollouts = dict[str, GroupRollout]
Changed = list[tuple[Allocation | None, Allocation]]


def start(tx: Transaction, deployment: Deployment) -> None:
    """Store a plan's new deployment, or take the sizes of one that exists."""
    stored = tx.state.deployments.get(deployment.id)
    if stored is None:
        groups = {name: _with_new_deadline(tx, each) for name, each in deployment.groups.items()}
        stamped = replace(deployment, create_index=tx.index, create_time=tx.now)
        tx.update_deployment(stamped, groups=groups, status_description=_describe(groups))
    elif stored.active:
        groups = dict(stored.groups)
        for name, sized in deployment.groups.items():
            groups[name] = replace(
                groups.get(name, sized),
                desired_total=sized.desired_total,
                desired_canaries=sized.desired_canaries,
            )
        _store(tx, stored, groups)


def carried_over(state: State, deployment: Deployment, version: StoredJob) -> Deployment | None:
    """The active deployment as it goes on under a version that only changes counts, if it is one.

    So scaling keeps a rollout's canaries, promotion, pause and health.
    """
    before = state.versions.get((*deployment.job_key, deployment.job_revision))
    if before is None or before.revision < version.create_index or version.stop:
        return None
    if version.job.runs_on_every_node or not only_scaled(before.job, version.job):
        return None
    groups = dict(deployment.groups)
    for old, new in zip(before.job.groups, version.job.groups, strict=True):
        if (rollout := groups.get(new.name)) and new.update:
            groups[new.name] = replace(
                rollout,
                desired_total=max(0, rollout.desired_total + new.count - old.count),
                desired_canaries=(
                    min(new.update.canary, new.count)
                    if rollout.awaits_promotion
                    else rollout.desired_canaries
                ),
            )
    return replace(
        deployment, job_version=version.version, job_revision=version.revision, groups=groups
    )


def settle(tx: Transaction, job_key: JobKey, changed: Changed) -> None:
    """Bring a job's active deployment up to date with the entry's changes."""
    deployment = tx.state.latest_deployment(job_key)
    if deployment is None or not deployment.active:
        return
    job = tx.state.jobs.get(job_key)
    if job is None or job.stop:
        tx.update_deployment(deployment, status="cancelled", status_description=JOB_STOPPED)
        return
    if job.revision != deployment.job_revision:
        scaled = carried_over(tx.state, deployment, job)
        if scaled is None:
            tx.update_deployment(deployment, status="cancelled", status_description=NEWER_JOB)
            return
        deployment = _store(tx, replace(scaled, groups=deployment.groups), scaled.groups)
    groups = _recounted(deployment.id, deployment.groups, changed)
    if groups != deployment.groups:
        deployment = _store(tx, deployment, groups)
    # Just after scaling, the counts still hold allocations that the scheduler is about to stop.
    if deployment.status == "running" and job.revision != tx.index:
        _conclude(tx, deployment)


def evaluate_system_rollouts(tx: Transaction) -> None:
    """Some nodes take no work any more, so a system job's rollout must not wait for them."""
    for job_key in sorted(tx.state.indexes.system_jobs):
        deployment = tx.state.latest_deployment(job_key)
        if deployment and deployment.active:
            _evaluate(tx, deployment)


def steer(tx: Transaction, request: arguments.SteerDeployment) -> Written:
    if request.action not in choices(DeploymentAction):
        hint = suggestion(request.action, choices(DeploymentAction))
        raise InvalidError(f'"{request.action}" is not an action on a deployment{hint}')
    deployment = tx.state.deployments.get(request.id)
    if deployment is None:
        raise NotFoundError(f'deployment "{request.id}" not found')
    if not deployment.active:
        raise ConflictError(f"the deployment has ended: its status is {deployment.status}")
    if request.action == "fail":
        return _fail(tx, deployment, MARKED_FAILED, list(deployment.groups))
    if request.action == "pause":
        tx.update_deployment(deployment, status="paused", status_description=PAUSED)
        _evaluate(tx, deployment)  # what waits for room may now be placed on the old version
        return Written(index=tx.index)
    if request.action == "promote":
        names = _promotable(deployment, request.groups)
        _store(tx, deployment, _promoted(tx, deployment.groups, names))
    elif request.action == "set-health":
        _set_health(tx, deployment, request)
    elif deployment.status == "paused":
        groups = {name: _with_new_deadline(tx, each) for name, each in deployment.groups.items()}
        _store(tx, replace(deployment, status="running"), groups)
    return Written(index=tx.index, eval_ids=(_evaluate(tx, deployment),))


def due(deployment: Deployment) -> Timestamp:
    """When it fails unless it makes progress. The clock stops while it waits for a person."""
    if deployment.status != "running":
        return 0
    deadlines = [_deadline(each) for each in deployment.groups.values()]
    return min((each for each in deadlines if each), default=0)


def expire(tx: Transaction, deployment: Deployment) -> None:
    late = [name for name, each in deployment.groups.items() if 0 < _deadline(each) <= tx.now]
    if late and deployment.status == "running":
        _fail(tx, deployment, DEADLINE, late)


def _deadline(rollout: GroupRollout) -> Timestamp:
    return rollout.require_progress_by if rollout.lagging else 0


def _with_new_deadline(tx: Transaction, rollout: GroupRollout) -> GroupRollout:
    if not rollout.progress_deadline:
        return rollout
    return replace(rollout, require_progress_by=tx.now + rollout.progress_deadline)


def _describe(groups: GroupRollouts) -> str:
    waiting = [each for each in groups.values() if each.awaits_promotion]
    if not waiting:
        return RUNNING
    return AUTO_PROMOTING if all(each.auto_promote for each in waiting) else NEEDS_PROMOTION


def _recounted(deployment_id: str, groups: GroupRollouts, changed: Changed) -> GroupRollouts:
    steps: defaultdict[str, Counter[str]] = defaultdict(Counter)  # by group, then by field
    canaries: defaultdict[str, list[str]] = defaultdict(list)
    for old, new in changed:
        if new.deployment_id != deployment_id or new.group not in groups:
            continue
        _count(steps[new.group], new, 1)
        if old is not None and old.deployment_id == deployment_id:
            _count(steps[old.group], old, -1)
        elif new.canary:
            canaries[new.group].append(new.id)
    recounted = dict(groups)
    for name, step in steps.items():
        rollout = groups[name]
        recounted[name] = replace(
            rollout,
            placed=rollout.placed + step["placed"],
            standing=rollout.standing + step["standing"],
            healthy=rollout.healthy + step["healthy"],
            unhealthy=rollout.unhealthy + step["unhealthy"],
            placed_canaries=(*rollout.placed_canaries, *sorted(canaries[name])),
        )
    return recounted


def _count(counts: Counter[str], allocation: Allocation, step: int) -> None:
    counts["placed"] += step
    if allocation.live and allocation.client_status != "unknown":
        counts["standing"] += step
        if allocation.healthy and not allocation.awaits_handover:
            counts["healthy"] += step
    if allocation.healthy is False or allocation.client_status == "failed":
        counts["unhealthy"] += step


def _store(tx: Transaction, deployment: Deployment, groups: GroupRollouts) -> Deployment:
    """Write new counts. Progress, like starting to lag, moves a group's deadline on."""
    timed, next_batch = {}, False
    for name, rollout in groups.items():
        before = deployment.groups.get(name, GroupRollout())
        progressed = rollout.healthy > before.healthy
        if progressed and rollout.standing < rollout.target:
            next_batch = True
        began_to_lag = rollout.lagging and not before.lagging
        timed[name] = _with_new_deadline(tx, rollout) if progressed or began_to_lag else rollout
    if deployment.status == "paused":
        return tx.update_deployment(deployment, groups=timed)
    if next_batch:
        _evaluate(tx, deployment)
    return tx.update_deployment(deployment, groups=timed, status_description=_describe(timed))


def _conclude(tx: Transaction, deployment: Deployment) -> None:
    """Fail, promote or complete a running deployment, if its counts call for that."""
    groups = deployment.groups
    # With no deadline to wait out, the first unhealthy allocation decides.
    if failed := [name for name, each in groups.items() if _fails_at_once(each)]:
        _fail(tx, deployment, UNHEALTHY, failed)
        return
    waiting = [name for name, each in groups.items() if each.awaits_promotion]
    if waiting and all(groups[name].auto_promote and not groups[name].lagging for name in waiting):
        deployment = _store(tx, deployment, _promoted(tx, groups, waiting))
        _evaluate(tx, deployment)
    if deployment.is_complete:
        for name in sorted(groups):
            _clear_canaries(tx, groups[name])
        tx.update_deployment(deployment, status="successful", status_description=SUCCESSFUL)
        was_scaled = deployment.create_index < deployment.job_revision
        # A rollout that was scaled to nothing has not shown that its version works.
        is_unproven = was_scaled and not any(each.desired_total for each in groups.values())
        if tx.state.level < 2 or not is_unproven:
            versions.mark_stable(tx, deployment.job_key, deployment.job_revision)
        if was_scaled:
            _evaluate(tx, deployment)  # it was scaled, so a member may not suit the new version
        elif tx.state.level >= 2 and _has_stragglers(tx.state, deployment):
            _evaluate(tx, deployment)


def _has_stragglers(state: State, deployment: Deployment) -> bool:
    """Nodes that come and go can make up a system job's total before each has had its turn."""
    if not state.jobs[deployment.job_key].job.runs_on_every_node:
        return False
    kinds = state.indexes.alloc_counts.get(deployment.job_key, ())
    return any(kind.live and kind.revision != deployment.job_revision for kind in kinds)


def _fails_at_once(rollout: GroupRollout) -> bool:
    return rollout.unhealthy > 0 and not rollout.progress_deadline


def _promotable(deployment: Deployment, asked: tuple[str, ...]) -> list[str]:
    for name in asked:
        if name not in deployment.groups:
            hint = suggestion(name, deployment.groups)
            raise InvalidError(f'the deployment has no group "{name}"{hint}')
    names = [
        name for name in asked or deployment.groups if deployment.groups[name].awaits_promotion
    ]
    if not names:
        raise ConflictError("the deployment has no canaries to promote")
    for name in sorted(names):
        rollout = deployment.groups[name]
        if rollout.lagging:
            raise ConflictError(
                f'group "{name}" has {rollout.healthy}/{rollout.desired_canaries} healthy canaries'
            )
    return names


def _promoted(tx: Transaction, groups: GroupRollouts, names: list[str]) -> GroupRollouts:
    promoted = dict(groups)
    for name in sorted(set(names)):
        _clear_canaries(tx, groups[name])
        promoted[name] = _with_new_deadline(tx, replace(groups[name], promoted=True))
    return promoted


def _clear_canaries(tx: Transaction, rollout: GroupRollout) -> None:
    """Their nodes hear of it, and swap the services' canary tags for the ordinary ones."""
    for alloc_id in rollout.placed_canaries:
        allocation = tx.state.allocs.get(alloc_id)
        if allocation and allocation.canary and allocation.live:
            tx.instruct_alloc(allocation, canary=False)


def _set_health(
    tx: Transaction, deployment: Deployment, request: arguments.SteerDeployment
) -> None:
    health_by_id = dict.fromkeys(request.healthy, True) | dict.fromkeys(request.unhealthy, False)
    if not health_by_id:
        raise InvalidError("name at least one healthy or unhealthy allocation")
    for alloc_id in request.healthy:
        if not health_by_id[alloc_id]:
            raise InvalidError(f'allocation "{alloc_id}" is named as both healthy and unhealthy')
    for alloc_id in health_by_id:
        allocation = tx.state.allocs.get(alloc_id)
        if allocation is None or allocation.deployment_id != deployment.id:
            raise InvalidError(f'allocation "{alloc_id}" is not part of the deployment')
    for alloc_id, healthy in health_by_id.items():
        tx.instruct_alloc(tx.state.allocs[alloc_id], healthy=healthy, health_time=tx.now)


def _fail(tx: Transaction, deployment: Deployment, reason: str, names: list[str]) -> Written:
    stable = None
    if any(deployment.groups[name].auto_revert for name in names):
        stable, note = _rollback_target(tx.state, deployment)
        reason = f"{reason} - {note}"
    tx.update_deployment(deployment, status="failed", status_description=reason)
    if stable is not None:
        return versions.revert(tx, stable)
    return Written(index=tx.index, eval_ids=(_evaluate(tx, deployment),))


def _rollback_target(state: State, deployment: Deployment) -> tuple[StoredJob | None, str]:
    """The version to revert to, if any, and a note for the deployment's description."""
    current, *older = state.history(deployment.job_key)
    stable = next((each for each in (current, *older) if each.stable and not each.stop), None)
    if stable is None:
        return None, "no stable job version to auto revert to"
    if state.level >= 2:
        if _escapes_namespace(state, stable, (current, *older)):
            return None, (
                f"not rolling back to job version {stable.version}, as the job has been stopped"
                " and its namespace restricted since"
            )
        stable = versions.with_scaled_counts(state, stable, deployment.create_index)
    if same(stable.job, current.job):
        return None, (
            f"not rolling back to stable job version {stable.version}"
            " as current job has same specification"
        )
    return stable, f"rolling back to job version {stable.version}"


def _escapes_namespace(state: State, stable: StoredJob, history: tuple[StoredJob, ...]) -> bool:
    """Only a job that kept running may return to a version that today's lists never judged."""
    namespace = state.namespaces[stable.job.namespace]
    stopped = max(each.revision if each.stop else each.stopped_revision for each in history)
    return not is_unrestricted(namespace) and stable.revision < min(stopped, namespace.modify_index)


def _evaluate(tx: Transaction, deployment: Deployment) -> str:
    return evaluations.trigger(
        tx, deployment.job_key, "deployment-watcher", deployment_id=deployment.id
    )
