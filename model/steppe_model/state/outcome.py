"""What an allocation's tasks amount to: its times, its exit code, its usage, and why it ended."""

from collections.abc import Iterable
from typing import Literal

from steppe_model.base import Duration, Timestamp
from steppe_model.literals import Unchecked
from steppe_model.spec.job import Job
from steppe_model.state.allocation import Allocation, TaskEvent, TaskState

EndReason = Unchecked[
    Literal["", "succeeded", "failed", "out-of-memory", "timeout", "lost", "preempted", "stopped"]
]

FAILURES: frozenset[EndReason] = frozenset(("failed", "out-of-memory", "timeout", "lost"))
# How a node of any release begins its description of a timeout.
TIMED_OUT = "The allocation exceeded its max_run_duration"
# How the servers begin their description of a member that kept its gang from starting.
NOT_READY = "The gang exceeded its gang_start_timeout"


def end_reason(allocation: Allocation, job: Job) -> EndReason:
    """Empty until it has ended."""
    status = allocation.client_status
    if not allocation.ended:
        return ""
    if status == "lost":
        return "lost"
    if status == "failed":
        if allocation.client_description.startswith(TIMED_OUT):
            return "timeout"
        ending = deciding_exit(allocation, job)
        return "out-of-memory" if ending and ending.oom_killed else "failed"
    if allocation.succeeded or (job.runs_to_completion and allocation.desired_status == "run"):
        return "succeeded"
    return "preempted" if allocation.desired_status == "evict" else "stopped"


def was_late(allocation: Allocation) -> bool:
    """Whether the servers gave it up for keeping its gang from starting."""
    return bool(allocation.gang_id) and allocation.client_description.startswith(NOT_READY)


def deciding_exit(allocation: Allocation, job: Job) -> TaskEvent | None:
    """The last exit of the task that failed first, or else of the leader or a main task."""
    states = allocation.task_states
    if failed := [name for name, state in states.items() if state.failed]:
        return _last_exit(states[min(failed, key=lambda name: (states[name].finished_at, name))])
    group = job.group(allocation.group)
    tasks = group.tasks if group else ()
    main = [each for each in tasks if each.leader] or [each for each in tasks if not each.lifecycle]
    exits = filter(None, (_last_exit(states[each.name]) for each in main if each.name in states))
    return max(exits, key=lambda each: each.exit_code != 0, default=None)


def _last_exit(state: TaskState) -> TaskEvent | None:
    if state.state != "dead":
        return None
    return next((each for each in reversed(state.events) if each.type == "Terminated"), None)


def start_time(allocation: Allocation) -> Timestamp:
    """Of its first task, by the node's clock; 0 if none has started."""
    starts = (each.first_started_at or each.started_at for each in allocation.task_states.values())
    return min(filter(None, starts), default=0)


def end_time(allocation: Allocation) -> Timestamp:
    """Of its last task, by the node's clock; 0 unless the node has reported that."""
    if not allocation.exited:
        return 0
    return max((each.finished_at for each in allocation.task_states.values()), default=0)


def cpu_time(allocation: Allocation) -> Duration | None:
    """Of all its tasks together."""
    figures = _if_all_known(each.cpu_time for each in _started_tasks(allocation))
    return sum(figures) if figures and allocation.exited else None


def peak_memory(allocation: Allocation) -> int | None:
    """Of its largest task. A sum would mislead, since tasks need not peak together."""
    figures = _if_all_known(each.peak_memory for each in _started_tasks(allocation))
    return max(figures) if figures and allocation.exited else None


def _started_tasks(allocation: Allocation) -> list[TaskState]:
    states = allocation.task_states.values()
    return [each for each in states if each.started_at or each.first_started_at]


def _if_all_known(figures: Iterable[int | None]) -> list[int]:
    known = []
    for each in figures:
        if each is None:
            return []
        known.append(each)
    return known
