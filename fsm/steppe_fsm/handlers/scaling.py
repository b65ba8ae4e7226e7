"""Changing a group's count: at a caller's request, or as a step towards its target."""

from msgspec.structs import replace

from steppe_fsm.commands import Autoscale, ScaleJob
from steppe_fsm.handlers import versions
from steppe_fsm.handlers.evaluations import open_evaluation
from steppe_fsm.handlers.jobs import check_index
from steppe_fsm.store.lookup import find_job
from steppe_fsm.store.state import State
from steppe_fsm.store.transaction import Transaction
from steppe_model.api.common import Written
from steppe_model.base import Timestamp
from steppe_model.errors import ConflictError, InvalidError, suggestion
from steppe_model.spec.job import Group, Job, ScalingEvent, StoredJob

KEPT_SCALING_EVENTS = 20


def scale(tx: Transaction, command: ScaleJob) -> Written:
    request, state = command.request, tx.state
    current = find_job(state, (request.namespace, request.id))
    check_index(current, request.check_index)
    job, group = current.job, current.job.group(request.group)
    if group is None:
        hint = suggestion(request.group, (each.name for each in job.groups))
        raise InvalidError(f'job "{job.id}" has no group "{request.group}"{hint}')
    event = ScalingEvent(group.name, request.count, group.count, request.message, tx.now, tx.index)
    if request.meta:
        event = replace(event, meta=request.meta)
    if request.event_only:
        return _record(tx, current, replace(event, event_only=True, error=request.error))
    if current.stop:
        raise InvalidError(f'job "{job.id}" is stopped; run it before scaling it')
    _check_count(job, group, request.count)
    # The source no longer describes the job, so the new version has none.
    resized = _with_count(job, group, request.count)
    scaled = versions.next_version(state, resized, None, tx.index, tx.now)
    if state.level < 2:
        if scaled is not current:
            events = (event, *current.scaling_events)[:KEPT_SCALING_EVENTS]
            scaled = replace(scaled, scaling_events=events)
        return versions.submit(tx, scaled, "job-scaling")
    written = versions.submit(tx, scaled, "job-scaling")
    if scaled is not current or request.message or request.meta:
        eval_id = written.eval_ids[0] if written.eval_ids else ""
        _record(tx, state.jobs[job.key], replace(event, eval_id=eval_id))
    return written


def _check_count(job: Job, group: Group, count: int) -> None:
    if job.runs_on_every_node and count > 1:
        raise InvalidError(f"a {job.type} job's group can only be scaled to 0 or 1")
    if (bounds := group.scaling) and not bounds.min <= count <= bounds.max:
        side = "less than its minimum" if count < bounds.min else "greater than its maximum"
        raise InvalidError(
            f'count {count} of group "{group.name}" is {side}:'
            f" its scaling block allows {bounds.min} to {bounds.max}"
        )


def autoscale(tx: Transaction, command: Autoscale) -> Written:
    """It writes no version. One would start a deployment, resume a rollout that has failed, fail
    a user's -check-index, and push the user's own versions out of the history."""
    current = find_job(tx.state, command.job_key)
    group = current.job.group(command.group)
    is_same = current.revision == command.revision and not current.stop
    if not (is_same and group and group.is_autoscaled and group.count == command.previous_count):
        raise ConflictError("the job has changed since it was measured")
    event = ScalingEvent(group.name, command.count, group.count, command.message, tx.now, tx.index)
    if command.count == group.count:
        return _record(tx, current, replace(event, event_only=True))
    _check_count(current.job, group, command.count)
    if is_cooling_down(current, group, tx.now):
        raise ConflictError("the group's cooldown has not passed")
    if command.count < group.count and is_rolling_out(tx.state, current):
        raise ConflictError("a deployment is under way")
    evaluation = open_evaluation(tx, current.key, "job-scaling")
    scaled = replace(current, job=_with_count(current.job, group, command.count))
    written = _record(tx, scaled, replace(event, eval_id=evaluation.id))
    return replace(written, eval_ids=(evaluation.id,))


def is_cooling_down(stored: StoredJob, group: Group, now: Timestamp) -> bool:
    """After any change of its count. The events are stored, so a new leader knows it too."""
    assert group.scaling is not None
    steps = (each for each in stored.scaling_events if each.group == group.name and _is_step(each))
    last = next(steps, None)
    return last is not None and now < last.time + group.scaling.cooldown


def is_rolling_out(state: State, stored: StoredJob) -> bool:
    deployment = state.latest_deployment(stored.key)
    return deployment is not None and deployment.active


def _is_step(event: ScalingEvent) -> bool:
    return not event.event_only and event.count != event.previous_count


def _with_count(job: Job, group: Group, count: int) -> Job:
    groups = (replace(each, count=count) if each is group else each for each in job.groups)
    return replace(job, groups=tuple(groups))


def _record(tx: Transaction, stored: StoredJob, event: ScalingEvent) -> Written:
    """Store the job with one more event, under the version that it has."""
    state = tx.state
    events = _kept_events(stored.job, (event, *stored.scaling_events))
    version = state.versions[*stored.key, stored.revision]
    tx.put(state.versions, replace(version, job=stored.job, scaling_events=events))
    tx.put(state.jobs, replace(stored, scaling_events=events, modify_index=tx.index))
    return Written(tx.index, (), stored.job.id, stored.revision, stored.version)


def _kept_events(job: Job, events: tuple[ScalingEvent, ...]) -> tuple[ScalingEvent, ...]:
    """The newest few, and each group's newest step, which its cooldown and an automatic revert
    need. Each group's newest event stays too, so that the leader does not repeat it."""
    names = {group.name for group in job.groups}
    without_event, without_step = set(names), set(names)
    kept = []
    for position, event in enumerate(events):
        is_newest_step = _is_step(event) and event.group in without_step
        if position < KEPT_SCALING_EVENTS or is_newest_step or event.group in without_event:
            kept.append(event)
        without_event.discard(event.group)
        if is_newest_step:
            without_step.remove(event.group)
    return tuple(kept)
