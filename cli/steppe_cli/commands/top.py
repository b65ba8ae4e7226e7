"""`steppe top`."""

import click

from steppe_cli.framework import find
from steppe_cli.framework.common_flags import connected, json_flag, verbose_flag
from steppe_cli.framework.flags import Command, argument, option, switch
from steppe_cli.framework.session import Session
from steppe_cli.output.terminal import show_json
from steppe_cli.views.top import show_top
from steppe_model.api import usage
from steppe_model.api.common import ALL_NAMESPACES
from steppe_model.literals import choices
from steppe_nomad_json.usage import top_json
from steppe_wire.settings import namespace_name

_SORTS = choices(usage.TopSort)


@click.command("top", cls=Command)
@argument("job", required=False)
@option("node", "NODE", "Only this node and its tasks.")
@option(
    "sort",
    "ORDER",
    f"One of {', '.join(_SORTS)} (default: {_SORTS[0]}).",
    type=click.Choice(_SORTS),
    default=_SORTS[0],
)
@switch("reverse", "Put the least first, to find what reserves too much.")
@option(
    "limit",
    "N",
    f"At most this many tasks, and nodes (default: {usage.DEFAULT_TOP_ROWS}).",
    type=click.IntRange(1, usage.MAX_TOP_ROWS),
    default=usage.DEFAULT_TOP_ROWS,
)
@json_flag
@verbose_flag
@connected
def command(
    session: Session,
    job: str | None,
    node: str | None,
    sort: usage.TopSort,
    reverse: bool,
    limit: int,
    as_json: bool,
    verbose: bool,
) -> None:
    """List tasks and nodes by what they use, beside what is reserved.

    It measures for a second, in every namespace that you may read unless you name one.

    \b
      steppe top
      steppe top -sort memory -limit 5
      steppe top web
    """
    if job is None:
        namespace, job_id = namespace_name(session.given_namespace, ALL_NAMESPACES), ""
    else:
        namespace, job_id = find.job(session, job).key
    node_id = find.node(session, node).id if node else ""
    request = usage.TopRequest(namespace, job_id, node_id, sort, reverse, limit)
    found = session.call(usage.TOP, request)
    if as_json:
        show_json(top_json(found))
    else:
        show_top(found, verbose)
