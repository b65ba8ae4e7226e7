"""`steppe monitor`."""

import sys
from contextlib import closing

import click

from steppe_cli.framework import find
from steppe_cli.framework.common_flags import connected
from steppe_cli.framework.flags import Command, exclusive, option, switch
from steppe_cli.framework.session import Session
from steppe_cli.output.terminal import echo
from steppe_model.api import cluster
from steppe_model.ids import is_uuid
from steppe_nomad_json.agent_log import line_json, line_text
from steppe_wire.agent_log import LEVEL_NAMES

_LEVEL = click.Choice(list(LEVEL_NAMES), case_sensitive=False)


@click.command("monitor", cls=Command)
@option("log-level", "LEVEL", "debug, info (the default), warn or error.", type=_LEVEL)
@option("node-id", "NODE", "Follow this node, given by its name or id.")
@option("server-id", "SERVER", 'Follow this server, given by its name or id, or "leader".')
@switch("json", "Print each line as a JSON object.", to="as_json")
@connected
def command(
    session: Session,
    log_level: str | None,
    node_id: str | None,
    server_id: str | None,
    as_json: bool,
) -> None:
    """Follow an agent's log until Ctrl-C. By default, that of the server that answers.

    \b
      steppe monitor -server-id leader
      steppe monitor -node-id worker1 -log-level debug
    """
    exclusive(node_id=node_id is not None, server_id=server_id is not None)
    if node_id is not None and not is_uuid(node_id):  # a whole id needs no right to read nodes
        node_id = find.node(session, node_id).id
    level = LEVEL_NAMES[log_level or "info"]
    request = cluster.MonitorRequest(level, node_id or "", server_id or "")
    with closing(session.feed(cluster.MONITOR, request)) as batches:
        for batch in batches:
            for line in batch.lines:
                echo(line_json(line) if as_json else line_text(line))
            sys.stdout.flush()
