"""`steppe queue`."""

import click

from steppe_cli.framework import find
from steppe_cli.framework.common_flags import connected, json_flag
from steppe_cli.framework.flags import INDEX, Command, argument, option
from steppe_cli.framework.session import Session
from steppe_cli.output.terminal import echo, echo_stderr, show_json
from steppe_cli.views import queue as view
from steppe_model.api.common import ALL_NAMESPACES
from steppe_model.api.queue import QueueRequest
from steppe_nomad_json.queue import queue_json
from steppe_wire.queue import read_queue
from steppe_wire.settings import namespace_name
from steppe_wire.synchronous import run_sync

TABLE_ROWS = 100


@click.command("queue", cls=Command)
@argument("job", required=False)
@option(
    "limit", "N", f"At most this many; 0 for all (default: {TABLE_ROWS} in a table).", type=INDEX
)
@json_flag
@connected
def command(session: Session, job: str | None, limit: int | None, as_json: bool) -> None:
    """List the batch jobs that wait, in order, and each namespace's share.

    It lists every namespace that you may read, unless you name one.

    \b
      steppe queue
      steppe queue -namespace research
      steppe queue train
    """
    if job is None:
        request = QueueRequest(namespace_name(session.given_namespace, ALL_NAMESPACES))
    else:
        request = QueueRequest(*find.job(session, job).key)
    is_shortened = limit is None and not as_json
    page = run_sync(read_queue(session.api, request, TABLE_ROWS if is_shortened else limit or 0))
    if as_json:
        show_json(queue_json(page))
        return
    for note in page.notes:
        echo(note, "yellow")
    view.show_jobs(page, request.job_id)
    view.show_shares(page.shares)
    if is_shortened and page.next_token:
        echo_stderr(f"These are the first {TABLE_ROWS}. For all, add -limit 0.")
