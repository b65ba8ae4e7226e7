"""What operators, templates and checks ask of tasks in any phase. The transitions carry it out."""

from collections.abc import Callable, Iterable
from typing import Any

from steppe_client.runner import events, lifecycle, results, template_restarts
from steppe_client.runner.allocation import reason_to_end
from steppe_client.runner.state import AllocationState, TaskRunState
from steppe_model.errors import ConflictError


def refuse_lone_restart(tasks: Iterable[TaskRunState]) -> None:
    """For an operator, who may not know that the other members would go too."""
    for task in tasks:
        if task.runs_with_gang:
            raise ConflictError(
                f'task "{task.name}" belongs to a gang, which restarts only as a whole; to '
                f"replace every member, run `steppe alloc stop {task.alloc.id[:8]}`"
            )


def _restart_lifecycle(alloc: AllocationState, event: events.LifecycleRestartRequested) -> None:
    """Run every task again, finished prestart tasks included, in their proper order."""
    if reason_to_end(alloc):
        raise ConflictError("the allocation is stopping, or has ended")
    refuse_lone_restart(alloc.tasks.values())
    for task in alloc.tasks.values():
        record = task.record
        record.start_at, record.succeeded = 0, False
        if record.state.state == "running" or task.phase == "starting":
            record.rewind = True
            task.restart(event.reason)
        elif record.state.state == "dead":
            task.note("Restart Signaled", event.reason)
            restarts = record.state.restarts + 1
            task.change(state="pending", started_at=0, finished_at=0, restarts=restarts)
        else:
            task.change(started_at=0)
    alloc.changed()


def _restart_group(alloc: AllocationState, event: events.GroupCheckFailed) -> None:
    """A check says nothing about a task that is yet to start. Its grace begins with that start."""
    if event.task in alloc.tasks:
        subjects = [event.task]
    else:
        subjects = [task.name for task in alloc.group.tasks if lifecycle.phase(task) == "main"]
    if all(alloc.states[name].state != "pending" for name in subjects):
        for task in alloc.tasks.values():
            task.restart(event.reason, failure=True)


def _take_services(alloc: AllocationState, event: events.ServicesChanged) -> None:
    alloc.checks_pass = event.required_checks_pass
    if (event.endpoints, event.passing_checks) != (alloc.endpoints, alloc.record.passing_checks):
        alloc.endpoints, alloc.record.passing_checks = event.endpoints, event.passing_checks
        alloc.changed()


def _crash(alloc: AllocationState, event: events.Crashed) -> None:
    alloc.stop(f"Internal error: {event.error}", failed=True)


def _note(alloc: AllocationState, event: events.TaskEventRaised) -> None:
    task = alloc.tasks[event.task]
    if event.kind == "Template" and task.record.state.state == "pending":
        task.explain(f"is waiting for a template: {event.message}")
    if event.kind == "Waiting for Inputs":
        task.explain(f"is waiting for its inputs: {event.message}")
    task.note(event.kind, event.message)


def _note_progress(alloc: AllocationState, event: events.HookProgressed) -> None:
    alloc.tasks[event.task].record.hook_progress[event.hook] = event.steps


def _restart(alloc: AllocationState, event: events.RestartRequested) -> None:
    alloc.tasks[event.task].restart(event.reason, failure=event.failure)


def _fail(alloc: AllocationState, event: events.FailureRequested) -> None:
    alloc.tasks[event.task].fail(event.reason)


REQUESTS: dict[type[events.Event], Callable[[AllocationState, Any], None]] = {
    events.LifecycleRestartRequested: _restart_lifecycle,
    events.GroupCheckFailed: _restart_group,
    events.ServicesChanged: _take_services,
    events.Crashed: _crash,
    events.ResultSent: results.result_sent,
    events.ResultDelayed: results.result_delayed,
    events.TaskEventRaised: _note,
    events.HookProgressed: _note_progress,
    events.TemplatesHeld: template_restarts.take_templates,
    events.RestartRequested: _restart,
    events.FailureRequested: _fail,
}
