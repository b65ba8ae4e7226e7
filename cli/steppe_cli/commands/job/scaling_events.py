"""`steppe job scaling-events`."""

import click

from steppe_cli.framework import find
from steppe_cli.framework.common_flags import connected, json_flag, verbose_flag
from steppe_cli.framework.flags import Command, argument
from steppe_cli.framework.session import Session
from steppe_cli.output.terminal import show_json, table
from steppe_cli.output.units import age
from steppe_model.api import autoscaling
from steppe_model.api.common import GetRequest
from steppe_model.spec.job import ScalingEvent
from steppe_nomad_json.scaling import scale_json


@click.command("scaling-events", cls=Command)
@argument("job")
@json_flag
@verbose_flag
@connected
def scaling_events(session: Session, job: str, as_json: bool, verbose: bool) -> None:
    """List the latest changes of a job's counts, and what held one back.

    \b
      steppe job scaling-events web
    """
    namespace, job_id = find.job(session, job).key
    status = session.call(autoscaling.GET_STATUS, GetRequest(job_id, namespace))
    if as_json:
        show_json(scale_json(status))
        return
    events = sorted(
        (it for group in status.groups for it in group.events), key=lambda it: -it.index
    )
    rows = ((age(each.time, verbose), each.group, _change(each), _why(each)) for each in events)
    table("Time|Group|Count|Message", rows, "The job has no scaling events.")


def _change(event: ScalingEvent) -> str:
    if event.event_only:
        return str(event.previous_count)
    return f"{event.previous_count} -> {event.count}"


def _why(event: ScalingEvent) -> str:
    return f"Error: {event.message}" if event.error else event.message
