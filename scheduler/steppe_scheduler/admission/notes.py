"""Why a job waits, where the reason is its place in line and not the nodes."""

from steppe_fsm.store.state import State
from steppe_model.base import SECOND, Timestamp
from steppe_model.spec.dependencies import order_in_words
from steppe_model.spec.job import Job
from steppe_scheduler.admission.admit import RESTORING, Hold, admit, cluster_hold
from steppe_scheduler.cluster.occupancy import Occupancy


def queue_notes(occupancy: Occupancy, job: Job, now: Timestamp, *, lacks_nodes: bool) -> list[str]:
    """They count no other jobs, since the reader may not be allowed to see those."""
    if cluster_hold(occupancy.state) is RESTORING:
        return [RESTORING.reason]
    notes = _evaluation_notes(occupancy.state, job, now, lacks_nodes)
    if lacks_nodes and (occupancy.free_for(job) < occupancy.free).any():
        notes.append(
            "Some room that looks free is kept to replace other jobs' services or gangs. "
            "Only a higher priority than theirs may take it."
        )
    return notes + _batch_notes(occupancy.state, job)


def _batch_notes(state: State, job: Job) -> list[str]:
    notes = order_in_words(job)
    stored, summary = state.jobs.get(job.key), state.summaries.get(job.key)
    if stored and stored.gate == "skipped":
        notes.append(f"It was skipped. {stored.gate_reason}")
    if summary:
        for name, progress in summary.progress.items():
            if progress.reason:
                counts = f"{progress.held:,} held and {progress.skipped:,} skipped"
                notes.append(f'Group "{name}" has {counts}. {progress.reason}')
    return notes


def _evaluation_notes(state: State, job: Job, now: Timestamp, lacks_nodes: bool) -> list[str]:
    evaluations = state.open_evals(job.key)
    due_at, holds, is_blocked = [], [], False
    for each in evaluations:
        verdict = admit(state, each, now)
        if isinstance(verdict, Hold):
            holds.append(verdict)
        elif each.status == "pending":
            due_at.append(max(each.create_time, each.wait_until))
        else:
            is_blocked = True
    notes = []
    if due_at:
        waited = max(now - min(due_at), 0) // SECOND
        notes.append(f"Its evaluation has waited {waited} s for the scheduler.")
    elif is_blocked and not lacks_nodes:
        notes.append("There is room for it now, but it waits for its turn.")
    if holds:
        notes.append(min(holds, key=lambda each: each.until).reason)
    if evaluations and (hold := cluster_hold(state)):
        notes.append(hold.reason)
    return notes
