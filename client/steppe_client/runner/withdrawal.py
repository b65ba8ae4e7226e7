"""When an instance leaves the service catalogue, and how long its tasks then wait for proxies."""

from steppe_client.runner import lifecycle
from steppe_client.runner.state import AllocationState, TaskRunState
from steppe_model.base import MILLISECOND, Duration, Timestamp
from steppe_model.spec.shutdown import default_delay


def group_is_serving(alloc: AllocationState) -> bool:
    """Any task that runs for as long as the group may be the one that answers its requests."""
    lasting = [task for task in alloc.tasks.values() if lifecycle.is_long_running(task.spec)]
    if any(map(_is_restarting, lasting)):
        return False
    has_started = any(task.record.state.started_at for task in _main_tasks(alloc))
    return _runs_main_task(alloc) or not has_started


def must_announce(task: TaskRunState) -> bool:
    """Whether the servers must hear of the task's withdrawal before its run ends."""
    if task.spec.services:
        return True
    return _takes_instance_down(task) and not task.alloc.record.withdrawn


def delay_left(task: TaskRunState) -> Duration:
    """As its delay begins, to the millisecond."""
    return round((delay_ends_at(task) - task.since) / MILLISECOND) * MILLISECOND


def delay_ends_at(task: TaskRunState) -> Timestamp:
    """For a task in the phase `delaying`, which began once its own withdrawal was confirmed."""
    alloc, spec = task.alloc, task.spec
    own = task.since + spec.shutdown_delay
    if alloc.node.shutting_down:  # its servers go with it, so no proxy would hear
        return own
    default = default_delay(alloc.group, spec)
    if not task.record.stop:
        is_planned = _takes_instance_down(task) and not task.record.restart_is_failure
        return max(own, task.since + (alloc.group.shutdown_delay or default)) if is_planned else own
    if not (spec.services or _runs_main_task(alloc)):
        return own
    # From the whole allocation's withdrawal, so that tasks which stop in turn share one wait.
    withdrawn_at = min(alloc.record.delayed_since or task.since, task.since)
    return max(own, withdrawn_at + default)


def _takes_instance_down(task: TaskRunState) -> bool:
    is_lasting = lifecycle.is_long_running(task.spec)
    return bool(task.spec.services or (is_lasting and task.alloc.group.services))


def _main_tasks(alloc: AllocationState) -> list[TaskRunState]:
    return [task for task in alloc.tasks.values() if lifecycle.phase(task.spec) == "main"]


def _runs_main_task(alloc: AllocationState) -> bool:
    return any(task.record.state.state == "running" for task in _main_tasks(alloc))


def _is_restarting(task: TaskRunState) -> bool:
    """From the request until the next run starts. A wait after a failure does not count."""
    record, state = task.record, task.record.state
    if state.state == "running":
        return task.must_end
    return state.state == "pending" and state.restarts > 0 and record.start_at <= state.last_restart
