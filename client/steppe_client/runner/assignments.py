"""Bringing the node's records in line with what the servers assign."""

from msgspec.structs import replace

from steppe_client.runner import lifecycle, template_restarts
from steppe_client.runner.instructions import LogOrphan
from steppe_client.runner.records import AllocationRecord, TaskRecord
from steppe_client.runner.state import AllocationState, NodeState
from steppe_model.base import Duration
from steppe_model.spec.job import Group, StoredJob
from steppe_model.state.allocation import Allocation, TaskEvent, TaskState

DELAY_SHARE = 3  # of a bounded stop, delays get a third and the tasks the rest
MAY_HAVE_STARTED = (
    "The allocation forbids retries, and may have started before the node rebooted or moved"
)


def new_record(
    node: NodeState, alloc: Allocation, job: StoredJob, group: Group
) -> AllocationRecord:
    received = TaskEvent(type="Received", time=node.now, message="Task received by client")
    tasks = {task.name: TaskRecord(TaskState(events=(received,))) for task in group.tasks}
    record = AllocationRecord(alloc, replace(job, source=None), tasks, sources=_sources_of(alloc))
    record.template_restart = alloc.template_restart  # the servers may want its health judged
    return record


def _sources_of(alloc: Allocation) -> tuple[str, ...]:
    if alloc.predecessors or not alloc.previous_id:
        return alloc.predecessors
    return (alloc.previous_id,)


def extend_sources(alloc: AllocationState) -> None:
    """A predecessor here that never got its data knows who has it, even where servers do not."""
    sources = list(alloc.record.sources)
    for source_id in sources:  # those that are appended get their turn too
        if source := alloc.node.allocations.get(source_id):
            sources += [each for each in source.record.sources if each not in sources]
    alloc.record.sources = tuple(sources)


def update(alloc: AllocationState, wanted: Allocation, job: StoredJob | None) -> None:
    record = alloc.record
    before = record.alloc, record.job, record.removed
    group = job and job.job.group(wanted.group)
    if job and group and {task.name for task in group.tasks} == alloc.tasks.keys():
        alloc.take_job(replace(job, source=None))
    template_restarts.note_halt(alloc, wanted.restart_halted_by)
    record.alloc, record.removed, record.orphaned_at = wanted, False, 0
    alloc.unlisted = False
    if before != (record.alloc, record.job, record.removed):
        alloc.changed()
    apply_desired_status(alloc)


def apply_desired_status(alloc: AllocationState) -> None:
    wanted = alloc.record.alloc
    if wanted.desired_status != "run":
        alloc.stop(wanted.desired_description.rstrip(".") or "The allocation was stopped")
    elif wanted.ended:
        alloc.stop(f"The servers hold the allocation to be {wanted.client_status}")
    if wanted.stop_within and alloc.record.stop:
        bound_stop(alloc, wanted.stop_within, wanted.stop_within // DELAY_SHARE)


def bound_stop(alloc: AllocationState, within: Duration, delays: Duration) -> None:
    record, now = alloc.record, alloc.node.now
    if not record.finished_at and (not record.stop_by or now + within < record.stop_by):
        record.stop_by, record.delays_end_by = now + within, now + delays
        alloc.changed()


def remove(alloc: AllocationState, deliberate: bool) -> None:
    """Servers that merely lack an allocation, as after a restore, have not given up its data."""
    record = alloc.record
    alloc.unlisted = False
    if not record.removed:
        record.removed, record.orphaned_at = True, 0 if deliberate else alloc.node.now
        alloc.stop("The servers no longer know the allocation")
        alloc.changed()
        if alloc.holds_orphaned_data:
            alloc.node.emit(LogOrphan(alloc.id))


def refuse_second_start(alloc: AllocationState) -> None:
    """For a record that may be behind what happened, as a new or a copied one is."""
    record = alloc.record
    if any(task.has_begun for task in record.tasks.values()):
        return
    if any(state.started_at for state in record.alloc.task_states.values()):
        alloc.stop("The allocation had started, but the node has no record of that", failed=True)


def refuse_inherited_start(alloc: AllocationState) -> None:
    """For work that was placed before this instance took the node over.

    The former one may have started it unheard, and a reboot looks the same as a disk image.
    """
    refuse_second_start(alloc)
    reschedule = alloc.group.reschedule
    if alloc.record.alloc.gang_id:
        return  # it starts only on the servers' word, so `gangs.py` can tell
    if not alloc.record.job.job.runs_to_completion or (reschedule and reschedule.enabled):
        return
    if lifecycle.reason_to_end(alloc.group, alloc.states):
        return
    for task in alloc.tasks.values():
        if not (task.spec.lifecycle or task.restart_policy.attempts or task.record.has_begun):
            alloc.stop(MAY_HAVE_STARTED, failed=True)
