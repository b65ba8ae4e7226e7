"""Why tasks are not running, from their events."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from steppe_model.state.allocation import Allocation, TaskEvent, TaskState
from steppe_model.state.outcome import was_late

# These say what the node did, not what made it do so.
_CONSEQUENCES = frozenset(
    (
        "Received",
        "Task Setup",
        "Downloading Artifacts",
        "Driver",
        "Restarting",
        "Not Restarting",
        "Sibling Task Failed",
        "Leader Task Dead",
        "Main Tasks Dead",
        "Killing",
        "Killed",
        "Signaling",
        "Alloc Unhealthy",
        "Waiting for shutdown delay",
    )
)


class TaskProblem(NamedTuple):
    group: str
    task: str
    reason: str

    def __str__(self) -> str:
        return f"{self.group}/{self.task}: {self.reason}"


def event_text(event: TaskEvent) -> str:
    if event.message or event.type != "Terminated":
        return event.message
    details = [f"Exit Code: {event.exit_code}"]
    if event.signal:
        details.append(f"Signal: {event.signal}")
    if event.oom_killed:
        details.append("killed for exceeding its memory")
    return ", ".join(details)


def _cause(state: TaskState) -> str:
    if state.state == "running" or (state.state == "dead" and not state.failed):
        return ""
    return _latest_cause(state.events)


def last_failure(state: TaskState) -> str:
    """Why it last failed, even if it runs again. Empty if its events no longer say."""
    events = list(state.events)
    while events and events[-1].type not in ("Restarting", "Not Restarting"):
        events.pop()
    return _latest_cause(events)


def _latest_cause(events: Sequence[TaskEvent]) -> str:
    for event in reversed(events):
        if event.type == "Started":
            break
        if event.type not in _CONSEQUENCES:
            return f"{event.type}: {event_text(event)}"
    fatal = [event for event in events if event.fails_task]
    return f"{fatal[-1].type}: {event_text(fatal[-1])}" if fatal else ""


def task_problems(allocations: Iterable[Allocation]) -> dict[TaskProblem, list[Allocation]]:
    """Each distinct reason that a task has failed or is held up, with the allocations affected."""
    found: dict[TaskProblem, list[Allocation]] = {}
    for allocation in allocations:
        if allocation.gang_ready and allocation.live and not allocation.gang_started:
            continue  # whatever held it up is over
        if was_late(allocation):
            late = TaskProblem(allocation.group, "*", allocation.client_description)
            found.setdefault(late, []).append(allocation)
            continue
        states = allocation.task_states or {}
        causes = {task: cause for task, state in states.items() if (cause := _cause(state))}
        if not causes and allocation.client_status in ("failed", "lost", "unknown"):
            causes = {"*": allocation.client_description or allocation.client_status}
        for task, cause in causes.items():
            found.setdefault(TaskProblem(allocation.group, task, cause), []).append(allocation)
    return found
