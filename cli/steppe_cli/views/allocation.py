"""An allocation's status."""

from collections.abc import Mapping

from steppe_cli.output.terminal import echo, fields, heading, table
from steppe_cli.output.units import age, format_duration, format_time, short_id, size
from steppe_cli.views.devices import assigned_text
from steppe_cli.views.gangs import member_status
from steppe_cli.views.task_problems import event_text
from steppe_model.api.allocations import AllocationResponse
from steppe_model.base import SECOND
from steppe_model.node_protocol.calls import TaskUsage
from steppe_model.state.allocation import Allocation, AssignedPort, TaskEvent, TaskGrant, TaskState
from steppe_model.state.explanation import placement_reason

_HEALTH = {True: "healthy", False: "unhealthy", None: "unset"}


def show_allocation(response: AllocationResponse, verbose: bool) -> None:
    allocation = response.allocation
    stop_within = 0 if allocation.ended else allocation.stop_within

    def related(identifier: str) -> str | None:
        return short_id(identifier, verbose) or None

    fields(
        [
            ("ID", allocation.id),
            ("Eval ID", related(allocation.eval_id)),
            ("Name", allocation.name),
            ("Node ID", related(allocation.node_id)),
            ("Node Name", response.node_name),
            ("Job ID", allocation.job_id),
            ("Job Version", allocation.job_version),
            ("Client Status", allocation.client_status),
            ("Client Description", allocation.client_description),
            ("Desired Status", allocation.desired_status),
            ("Desired Description", allocation.desired_description),
            ("Created", age(allocation.create_time, verbose)),
            ("Modified", age(allocation.modify_time, verbose)),
            ("Deployment ID", related(allocation.deployment_id)),
            (
                "Deployment Health",
                _HEALTH[allocation.healthy] if allocation.deployment_id else None,
            ),
            ("Gang ID", related(allocation.gang_id)),
            ("Gang Attempt", allocation.gang_attempt or None),
            ("Gang Rank", allocation.index if allocation.gang_id else None),
            ("Gang Status", member_status(allocation)),
            ("Canary", allocation.canary or None),
            ("Replaces", related(allocation.previous_id)),
            ("Replacement Alloc ID", related(allocation.next_id)),
            ("Preempted By", related(allocation.preempted_by)),
            ("Succeeded", allocation.succeeded or None),
            ("Disk", _disk_text(allocation)),
            ("Must Stop Within", format_duration(stop_within // SECOND) if stop_within else None),
            ("Reschedule Attempts", len(allocation.reschedules) or None),
            ("Why This Node", placement_reason(allocation) or None),
            ("Placement Score", _score_text(allocation)),
        ]
    )
    if allocation.grant.ports:
        heading("Allocation Addresses")
        ports = allocation.grant.ports
        table("Label|Address", ((port.label, _address_text(port)) for port in ports))


def _address_text(port: AssignedPort) -> str:
    address = f"{port.host_ip}:{port.value}"
    return f"{address} -> {port.to}" if port.to > 0 else address


def _disk_text(allocation: Allocation) -> str | None:
    if allocation.disk_released:
        return "released; no replacement needs it"
    if allocation.disk_left:
        return "kept while the job lives; its place went on without it"
    if allocation.disk_ready:
        return "in use" if allocation.live else "kept for a replacement"
    return None


def _score_text(allocation: Allocation) -> str | None:
    if (score := allocation.score) is None:
        return None
    terms = score.terms.items()
    parts = ", ".join(f"{name.replace('_', ' ')} {value:.3f}" for name, value in terms if value)
    return f"{score.final:.3f}" + (f" ({parts})" if parts else "")


def show_task_lines(allocation: Allocation) -> None:
    heading("Tasks")
    rows = []
    for name, state in (allocation.task_states or {}).items():
        last = state.events[-1] if state.events else TaskEvent()
        rows.append((name, state.state, last.type, format_time(last.time)))
    table("Name|State|Last Event|Time", rows)


def show_tasks(allocation: Allocation, usage: Mapping[str, TaskUsage]) -> None:
    states = allocation.task_states or {}
    for name in dict.fromkeys((*allocation.grant.tasks, *states)):
        state = states.get(name, TaskState())
        failed = " (failed)" if state.failed else ""
        heading(f'Task "{name}" is "{state.state}"{failed}')
        _show_resources(allocation.grant.tasks.get(name, TaskGrant()), usage.get(name))
        fields(
            [
                ("Started At", format_time(state.started_at) or "N/A"),
                ("Finished At", format_time(state.finished_at) or "N/A"),
                ("Total Restarts", state.restarts),
                ("Last Restart", format_time(state.last_restart) or "N/A"),
            ]
        )
        echo()
        events = (
            (format_time(each.time), each.type, event_text(each)) for each in state.events[::-1]
        )
        table("Time|Type|Description", events, "No events yet")


def _show_resources(grant: TaskGrant, usage: TaskUsage | None) -> None:
    cpu, memory = f"{grant.cpu} MHz", size(grant.memory_mb << 20)
    if usage:
        cpu, memory = f"{usage.cpu_mhz:.0f}/{cpu}", f"{size(usage.memory_bytes)}/{memory}"
    if grant.memory_max_mb > 0:
        memory += f" (at most {size(grant.memory_max_mb << 20)})"
    devices = ", ".join(map(assigned_text, grant.devices))
    row = (cpu, memory, ",".join(map(str, grant.cores)), devices)
    table("CPU|Memory|Cores|Devices", [row])
    echo()
