"""`steppe service`."""

import click
from msgspec.structs import replace

from steppe_cli.framework.common_flags import connected, json_flag, verbose_flag
from steppe_cli.framework.flags import Group, switch
from steppe_cli.framework.session import Session
from steppe_cli.output.terminal import echo, show_json, table
from steppe_cli.output.units import short_id
from steppe_model.addresses import with_port
from steppe_model.api import services
from steppe_model.api.common import ListRequest
from steppe_model.errors import NotFoundError
from steppe_model.state.allocation import ServiceEndpoint
from steppe_nomad_json.cluster import instance_json, service_names_json

command = Group(name="service")
_all_flag = switch("all", "Include instances that do not pass their checks.", to="with_failing")


@command.command("list")
@_all_flag
@json_flag
@connected
def list_services(session: Session, with_failing: bool, as_json: bool) -> None:
    """List the services that have an instance which passes its checks.

    \b
      steppe service list
    """
    found = session.call(services.LIST, ListRequest(session.namespace, all=with_failing)).services
    if as_json:
        show_json(service_names_json(found))
        return
    rows = ((each.name, each.namespace, f"[{','.join(each.tags)}]") for each in found)
    table("Service Name|Namespace|Tags", rows, empty="No service registrations found")


@command.command()
@click.argument("name")
@_all_flag
@json_flag
@verbose_flag
@connected
def info(session: Session, name: str, with_failing: bool, as_json: bool, verbose: bool) -> None:
    """List the instances of a service that pass their checks, and their addresses.

    \b
      steppe service info web
    """
    every = session.call(services.GET, replace(session.get_request(name), all=True)).instances
    found = [each for each in every if each.endpoint.passing or with_failing]
    if as_json:
        show_json([instance_json(each) for each in found])
        return
    if not every:
        raise NotFoundError(f'The service "{name}" has no instance.')
    if not found:
        raise NotFoundError(f'No instance of "{name}" passes its checks. -all lists them.')
    table(
        "Job ID|Address|Tags|Checks|Node ID|Alloc ID",
        (
            (
                each.job_id,
                _address(each.endpoint.address, each.endpoint.port),
                f"[{','.join(each.endpoint.tags)}]",
                _health(each.endpoint),
                short_id(each.node_id, verbose),
                short_id(each.alloc_id, verbose),
            )
            for each in found
        ),
    )
    if left_out := len(every) - len(found):
        echo()
        echo(f"Not passing, and left out: {left_out:,}. -all lists them.")


def _health(endpoint: ServiceEndpoint) -> str:
    if endpoint.failing_checks:
        return f"failing: {', '.join(endpoint.failing_checks)}"
    return "passing" if endpoint.passing else "not ready"


def _address(host: str, port: int) -> str:
    return with_port(host, port) if port else host
