"""A job's gangs: how far the latest attempt of each has come."""

from collections.abc import Sequence

from steppe_cli.output.terminal import heading, table
from steppe_cli.output.units import short_id
from steppe_model.spec.job import Job
from steppe_model.state.allocation import Allocation
from steppe_model.state.gang import current_attempt
from steppe_wire.allocation_results import first_to_fail

_MAX_NAMED = 5  # ranks


def show_gangs(job: Job, allocations: Sequence[Allocation], verbose: bool) -> None:
    rows = []
    for group in job.groups:
        if group.gang:
            members = current_attempt(each for each in allocations if each.group == group.name)
            attempt = members[0].gang_attempt if members else "-"
            gang_id = short_id(members[0].gang_id, verbose) if members else "-"
            nodes = len({each.node_id for each in members})
            rows.append((group.name, gang_id, attempt, group.count, nodes, _status(members, job)))
    if rows:
        heading("Gangs")
        table("Task Group|Gang ID|Attempt|Members|Nodes|Status", rows)


def _status(members: Sequence[Allocation], job: Job) -> str:
    if not members:
        return "not placed"
    if cause := first_to_fail(members, job):
        return f"rank {cause.index} {'was lost' if cause.client_status == 'lost' else 'failed'}"
    if all(each.succeeded for each in members):
        return "succeeded"
    if any(each.desired_status != "run" for each in members):
        return "stopped"
    if members[0].gang_started:
        return "started"
    late = sorted(each.index for each in members if not each.gang_ready or each.disconnected_at)
    if not late:
        return "waiting for the earlier attempt to stop"
    ranks = ", ".join(map(str, late[:_MAX_NAMED]))
    rest = f" and {len(late) - _MAX_NAMED:,} more" if len(late) > _MAX_NAMED else ""
    return f"waiting for rank {ranks}{rest} to be ready"


def member_status(member: Allocation) -> str | None:
    if not member.gang_id:
        return None
    if member.gang_started:
        return "started"
    if not member.live:
        return "never started"
    return "this member is ready" if member.gang_ready else "this member is not ready yet"
