"""A job's status, result and counts, brought up to date at the end of each entry."""

from msgspec.structs import replace

from steppe_fsm.store.state import State
from steppe_fsm.store.transaction import Transaction
from steppe_fsm.store.usage import count
from steppe_model.base import JobKey
from steppe_model.spec.job import (
    ChildrenSummary,
    GroupProgress,
    GroupSummary,
    JobResult,
    JobStatus,
    JobSummary,
    StoredJob,
)
from steppe_model.state.allocation import CLIENT_ENDED
from steppe_model.state.result import job_result

_NO_CHILDREN = ChildrenSummary()


def refresh(tx: Transaction, key: JobKey) -> None:
    state = tx.state
    stored, old = state.jobs.get(key), state.summaries.get(key)
    if stored is None:
        if old:
            tx.delete(state.summaries, key)
        return
    counts: dict[str, dict[str, int]] = {group.name: {} for group in stored.job.groups}
    any_live = False
    awaits_results = state.level >= 2 and stored.job.runs_to_completion and not stored.stop
    for kind, number in state.indexes.alloc_counts.get(key, {}).items():
        status = kind.status
        if kind.stopped and awaits_results:
            status = "lost"  # its work was cut short, so it must not count as a success
        if kind.revision < stored.create_index:
            continue
        # Batch work that is stopping may yet succeed, or turn out never to have started.
        if kind.live or (awaits_results and status not in CLIENT_ENDED):
            any_live = True
        if kind.group in counts:
            count(counts[kind.group], "starting" if status == "pending" else status, number)
    waiting = state.open_evals(key)
    for evaluation in waiting:
        for group, failure in evaluation.failures.items():
            if group in counts:
                counts[group]["queued"] = failure.unplaced

    _store_status(tx, stored, _status(stored, any_live, bool(waiting)))
    groups = {name: GroupSummary(**numbers) for name, numbers in counts.items()}
    children = _children(state, key)
    if old is None or (old.groups, old.children) != (groups, children):
        summary = JobSummary(*key, groups, children, stored.create_index, tx.index)
        if old and old.progress:
            summary = replace(summary, progress=old.progress)
        tx.put(state.summaries, summary)
    if stored.parent_id:
        refresh(tx, (key[0], stored.parent_id))


def record_progress(tx: Transaction, key: JobKey, progress: dict[str, GroupProgress]) -> None:
    summary = tx.state.summaries.get(key)
    if summary and summary.progress != progress:
        tx.put(tx.state.summaries, replace(summary, progress=progress, modify_index=tx.index))


def with_result(state: State, stored: StoredJob) -> StoredJob:
    """The job as callers see it. One that ended at level 1 has no stored result."""
    if stored.result:
        return stored
    result = _result(state, stored)
    return replace(stored, result=result) if result else stored


def _store_status(tx: Transaction, stored: StoredJob, status: JobStatus) -> None:
    if status == stored.status == "running" and not (stored.stop or stored.result):
        return  # as after most reports
    new = replace(stored, status=status, modify_index=tx.index)
    if tx.state.level >= 2:
        new = replace(new, result=_result(tx.state, new))
    if (new.status, new.result) != (stored.status, stored.result):
        tx.put(tx.state.jobs, replace(new, result_time=tx.now if new.result else 0))


def _result(state: State, stored: StoredJob) -> JobResult:
    """The allocations, which may be many, are listed only if they decide it."""
    has_ended = stored.status == "dead" and not stored.stop
    return job_result(stored, state.job_allocs(stored.key) if has_ended else ())


def _status(stored: StoredJob, any_live: bool, any_waiting: bool) -> JobStatus:
    job = stored.job
    if any_live or (not stored.stop and (job.launches_children or job.type == "system")):
        return "running"
    return "pending" if any_waiting and not stored.stop else "dead"


def _children(state: State, key: JobKey) -> ChildrenSummary:
    if key not in state.indexes.children:
        return _NO_CHILDREN
    counts = state.indexes.child_counts
    return ChildrenSummary(
        pending=counts.get((key, "pending"), 0),
        running=counts.get((key, "running"), 0),
        dead=counts.get((key, "dead"), 0),
    )
