"""What the node tells the servers about an allocation."""

from msgspec.structs import replace

from steppe_client.runner import gangs, lifecycle, withdrawal
from steppe_client.runner.state import AllocationState, TaskRunState
from steppe_client.runner.task import kill_timeout
from steppe_model.durations import duration_text
from steppe_model.levels import without_later_fields
from steppe_model.state.allocation import Allocation, AllocationReport, ClientStatus

MAX_DESCRIPTION_CHARACTERS = 4000

_DESCRIPTIONS = {
    "pending": "No tasks have started",
    "running": "Tasks are running",
    "complete": "All tasks have completed",
    "failed": "Failed tasks",
}


def has_succeeded(alloc: AllocationState) -> bool:
    """Whether batch work ran to its own end, even if a stop came meanwhile."""
    record = alloc.record
    if not (record.finished_at and record.job.job.runs_to_completion):
        return False
    succeeded = {name for name, task in record.tasks.items() if task.succeeded}
    return lifecycle.is_success(alloc.group, alloc.states, succeeded)


def status_of(alloc: AllocationState) -> ClientStatus:
    record = alloc.record
    status = lifecycle.client_status(alloc.group, alloc.states, record.finished_at != 0)
    if status == "complete" and record.failure and not has_succeeded(alloc):
        return "failed"
    return status


def report_of(alloc: AllocationState) -> AllocationReport:
    record, status = alloc.record, status_of(alloc)
    return AllocationReport(
        id=alloc.id,
        client_status=status,
        client_description=_describe(alloc, status)[:MAX_DESCRIPTION_CHARACTERS],
        task_states=dict(alloc.states),
        healthy=record.health.verdict,
        deployment_id=record.health.deployment_id,
        services=alloc.endpoints,
        succeeded=has_succeeded(alloc),
        disk_ready=record.prepared and alloc.group.ephemeral_disk.follows,
        disks_left=record.disks_left,
        has_result=alloc.has_result,
        gang_ready=gangs.is_ready(alloc),
        template_restart=record.template_restart,
        out_of_service=record.out_of_service,
    )


def durable_report(
    report: AllocationReport, alloc: AllocationState, level: int
) -> AllocationReport:
    """The servers release a predecessor's data on `disk_ready`, so that must be on disk."""
    if level < 2:
        return without_later_fields(report, level)
    if report.disk_ready and alloc.saved_version < alloc.prepared_version:
        return replace(report, disk_ready=False)
    return report


def as_reported(alloc: AllocationState, report: AllocationReport) -> Allocation:
    """The allocation as servers that had taken the report would have it."""
    return replace(
        alloc.record.alloc,
        client_status=report.client_status,
        client_description=report.client_description,
        task_states=report.task_states,
        services=report.services,
        healthy=report.healthy,
        succeeded=report.succeeded,
        disk_ready=report.disk_ready,
        gang_ready=report.gang_ready,
        template_restart=report.template_restart,
        out_of_service=report.out_of_service,
    )


def _describe(alloc: AllocationState, status: ClientStatus) -> str:
    record = alloc.record
    if record.failure and status != "complete":
        return record.failure
    problems = [
        f'Task "{name}" {task.problem}'
        for name, task in record.tasks.items()
        if task.problem and (task.state.failed or task.state.state == "pending")
    ]
    return "; ".join(problems) or _waiting_for(alloc) or _DESCRIPTIONS[status]


def _waiting_for(alloc: AllocationState) -> str:
    """What keeps it from starting, or from ending."""
    if alloc.phase == "delaying":
        delay = duration_text(alloc.group.shutdown_delay)
        return f"Stopping: waiting for the group's shutdown_delay of {delay}"
    if alloc.phase == "stopping" and alloc.record.stop:
        waits = [wait for wait in map(_task_waiting_for, alloc.tasks.values()) if wait]
        if waits:
            return f"Stopping: waiting for {', and for '.join(waits)}"
    if gangs.is_waiting(alloc) and gangs.is_ready(alloc):
        return gangs.WAITING
    return alloc.record.waiting_for


def _task_waiting_for(task: TaskRunState) -> str:
    name = f'task "{task.name}"'
    if task.phase == "delaying":
        return f"the shutdown_delay of {duration_text(withdrawal.delay_left(task))} of {name}"
    if task.phase in ("signalling", "signalled"):
        return f"{name} to exit within its kill_timeout of {duration_text(kill_timeout(task))}"
    if task.phase == "killing":
        return f"the killed processes of {name} to go"
    if task.phase == "recovering":
        return f"the driver of {name} to answer"
    if task.phase == "running" and lifecycle.phase(task.spec) == "poststop":
        return f"the poststop {name}"
    return ""
