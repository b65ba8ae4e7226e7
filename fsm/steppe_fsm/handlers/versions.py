"""A job's history: writing a version, and deleting those that nothing needs."""

from itertools import pairwise

from msgspec.structs import replace

from steppe_fsm.handlers import gates
from steppe_fsm.handlers.evaluations import open_evaluation
from steppe_fsm.store.state import State
from steppe_fsm.store.transaction import Transaction
from steppe_model.api.common import Written
from steppe_model.base import JobKey, Timestamp
from steppe_model.spec.job import Group, Job, JobSource, StoredJob
from steppe_model.spec.updates import needs_replacement, same
from steppe_model.state.evaluation import EvalTrigger

KEPT_VERSIONS = 6
AUTOMATIC = "Steppe"  # the author of an automatic revert, a periodic launch and the like


def next_version(
    state: State, job: Job, source: JobSource | None, index: int, now: Timestamp
) -> StoredJob:
    """The version that submitting `job` leaves current. A dry run plans the same one."""
    current = state.jobs.get(job.key)
    if current and same(current.job, job) and not current.stop:
        return current
    same_schedule = current and not current.stop and current.job.periodic == job.periodic
    return replace(
        current or StoredJob(create_index=index),
        job=job,
        source=source,
        version=current.version + 1 if current else 0,
        revision=index,
        modify_index=index,
        stop=False,
        stable=False,
        launch_refusal="",
        retries_revision=_retries_revision(current, job),
        submit_time=now,
        last_launch=current.last_launch if current and same_schedule else now,
    )


def _retries_revision(current: StoredJob | None, job: Job) -> int:
    """What a retry let stand goes on standing, until the work changes again."""
    if current is None or current.stop or not current.retries_revision:
        return 0
    changed = any(needs_replacement(current.job, job, group.name) for group in job.groups)
    return 0 if changed else current.retries_revision


def next_run(
    state: State, job: Job, source: JobSource | None, index: int, now: Timestamp
) -> StoredJob:
    """As `next_version`. A new one waits for what it depends on."""
    stored = next_version(state, job, source, index, now)
    return stored if stored is state.jobs.get(job.key) else gates.gated(state, stored)


def submit(
    tx: Transaction,
    stored: StoredJob,
    triggered_by: EvalTrigger = "job-register",
    priority: int = 0,
) -> Written:
    """Make a version current, if it is not yet, and evaluate the job."""
    state = tx.state
    if stored is not state.jobs.get(stored.key):
        if state.level >= 2:
            stored = replace(stored, author=tx.author or AUTOMATIC, result="", result_time=0)
            stored = replace(stored, tag=None)  # it stays with the version before
        gates.forget_result(tx, stored.key)  # of a namesake that has been collected
        tx.put(state.versions, stored)
        tx.put(state.jobs, stored)
        prune(tx, stored.key)
    eval_ids: tuple[str, ...] = ()
    if not stored.job.launches_children:
        eval_ids = (open_evaluation(tx, stored.key, triggered_by, priority).id,)
    return Written(tx.index, eval_ids, stored.job.id, stored.revision, stored.version)


def revert(tx: Transaction, earlier: StoredJob) -> Written:
    return submit(tx, next_run(tx.state, earlier.job, earlier.source, tx.index, tx.now))


def with_autoscaled_counts(job: Job, running: Job) -> Job:
    """A group with a target keeps the count that it has. Its own `count` is only its first."""
    if not any(map(_has_target, job.groups)):
        return job
    counts = {group.name: group.count for group in running.groups}
    groups = (_resized(it, counts.get(it.name)) if _has_target(it) else it for it in job.groups)
    return replace(job, groups=tuple(groups))


def _has_target(group: Group) -> bool:
    return group.scaling is not None and group.scaling.has_target


def with_scaled_counts(state: State, earlier: StoredJob, rollout_began: int) -> StoredJob:
    """An earlier version at the sizes that the job has been scaled to since, within its bounds.

    A count that came with a new release is part of that release, and goes back with it.
    """
    history = state.history(earlier.key)
    current = history[0]
    counts: dict[str, int] = {}
    for event in reversed(current.scaling_events):
        if event.index > earlier.revision and not event.event_only:
            counts[event.group] = event.count
    # Every version that a rollout outlived changed counts alone, by a job file or otherwise.
    for newer, older in pairwise(history):
        if newer.revision > rollout_began and newer.version == older.version + 1:
            for group in current.job.groups:
                before, after = older.job.group(group.name), newer.job.group(group.name)
                if before and after and before.count != after.count:
                    counts[group.name] = group.count
    earlier = replace(earlier, job=with_autoscaled_counts(earlier.job, current.job))
    groups = tuple(
        each if _has_target(each) else _resized(each, counts.get(each.name))
        for each in earlier.job.groups
    )
    if groups == earlier.job.groups:
        return earlier
    # The source no longer describes the job.
    return replace(earlier, job=replace(earlier.job, groups=groups), source=None)


def _resized(group: Group, count: int | None) -> Group:
    if count is None:
        return group
    return replace(group, count=group.scaling.clamp(count) if group.scaling else count)


def mark_stable(tx: Transaction, job_key: JobKey, revision: int) -> None:
    state = tx.state
    if version := state.versions.get((*job_key, revision)):
        tx.put(state.versions, replace(version, stable=True))
    current = state.jobs.get(job_key)
    if current and current.revision == revision:
        tx.put(state.jobs, replace(current, stable=True, modify_index=tx.index))


def prune(tx: Transaction, key: JobKey) -> None:
    """Keep the newest few versions, the newest stable one, and any that is in use."""
    state = tx.state
    history = state.history(key)
    stable = [each for each in history if each.stable][:1]
    kept = {each.revision for each in history[:KEPT_VERSIONS] + stable}
    kept |= {each.job_revision for each in state.job_deployments(key) if each.active}
    kept |= state.indexes.revisions_in_use(key)
    kept |= {each.revision for each in history if each.tag}
    for revision in sorted(state.indexes.revisions.members(key)):
        if revision not in kept:
            tx.delete(state.versions, (*key, revision))
