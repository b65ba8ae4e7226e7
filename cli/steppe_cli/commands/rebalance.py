"""`steppe rebalance`."""

import click

from steppe_cli.framework import find
from steppe_cli.framework.common_flags import connected, json_flag, yes_flag
from steppe_cli.framework.flags import Command, argument, exclusive, option, refuse_flags, switch
from steppe_cli.framework.session import Session
from steppe_cli.output.terminal import confirm, echo, show_json
from steppe_cli.views import rebalance as view
from steppe_model.api import rebalances
from steppe_model.api.common import ALL_NAMESPACES, DeleteRequest, GetRequest, ListRequest, Read
from steppe_model.base import MINUTE
from steppe_model.errors import InvalidError
from steppe_nomad_json.rebalances import rebalance_json, rebalance_plan_json
from steppe_wire.settings import namespace_name

_NOT_ALL_MADE = 2


@click.command("rebalance", cls=Command)
@argument("job", required=False)
@switch("compact", "Empty as many nodes as can be, in place of restoring the balance.")
@switch("dry-run", "Only show the moves.")
@yes_flag
@switch("detach", "Return at once. The leader makes the moves.")
@switch("list", "List the recent rebalances.", to="listing")
@option("monitor", "ID", "Follow a rebalance to its end.")
@option("stop", "ID", "Cancel the moves that a rebalance has not begun.")
@switch("verbose", "Name every group that stays in place.")
@json_flag
@connected
def command(
    session: Session,
    job: str | None,
    compact: bool,
    dry_run: bool,
    yes: bool,
    detach: bool,
    listing: bool,
    monitor: str | None,
    stop: str | None,
    verbose: bool,
    as_json: bool,
) -> int:
    """Show the moves that would restore spreads and affinities, and make them.

    Without a job it takes every namespace, unless you name one. It exits 2 if some moves were not
    made.

    \b
      steppe rebalance
      steppe rebalance -yes -detach web
      steppe rebalance -compact -dry-run
    """
    exclusive(list=listing, monitor=monitor is not None, stop=stop is not None)
    exclusive(dry_run=dry_run, yes=yes)
    exclusive(dry_run=dry_run, detach=detach)
    namespace = namespace_name(session.given_namespace, ALL_NAMESPACES)
    if listing or monitor is not None or stop is not None:
        if job is not None:
            raise InvalidError("-list, -monitor and -stop take no job.")
        refuse_flags("-list, -monitor and -stop plan nothing", compact=compact, dry_run=dry_run)
        refuse_flags("-list and -monitor only read", detach=detach and stop is None)
    if listing:
        found = session.list_all(rebalances.LIST, ListRequest(namespace)).rebalances
        if as_json:
            show_json(list(map(rebalance_json, found)))
        else:
            view.show_list(found, verbose)
        return 0
    if monitor is not None:
        return _follow(session, monitor, as_json)
    if stop is not None:
        session.call(rebalances.STOP, DeleteRequest(stop))
        _follow(session, stop, as_json, detach)
        return 0
    if as_json and not (yes or dry_run):
        raise InvalidError("-json cannot ask for confirmation. Add -yes or -dry-run.")
    key = (namespace, "") if job is None else find.job(session, job).key
    plan = session.call(rebalances.PLAN, rebalances.PlanRebalanceRequest(*key, compact))
    if not as_json:
        view.show_plan(plan, compact, verbose)
    elif dry_run or not plan.moves:
        show_json(rebalance_plan_json(plan, compact))
    if dry_run or not plan.moves:
        return _NOT_ALL_MADE if plan.partial and not dry_run else 0
    if not as_json:
        echo()
    if not yes:
        confirm(view.question(plan, compact))
    written = session.call(rebalances.START, rebalances.StartRebalanceRequest(plan.moves, compact))
    status = _follow(session, str(written.index), as_json, detach)
    return _NOT_ALL_MADE if plan.partial and not detach else status


def _follow(session: Session, rebalance_id: str, as_json: bool, detach: bool = False) -> int:
    response = session.call(rebalances.GET, GetRequest(rebalance_id))
    if not (as_json or response.rebalance.ended):
        echo(f"Rebalance {rebalance_id} is running, and goes on if this command ends.")
        if any(each.status == "pending" for each in response.rebalance.moves):
            echo(f"To stop it: steppe rebalance -stop {rebalance_id}")
    shown: dict[int, str] = {}
    while not detach:
        for position, move in enumerate(response.rebalance.moves):
            if not as_json and move.status != shown.get(position, "pending"):
                shown[position] = move.status
                view.show_move(move)
        if response.rebalance.ended:
            break
        read = Read(index=response.index, wait=MINUTE)
        response = session.call(rebalances.GET, GetRequest(rebalance_id, read=read))
    if as_json:
        show_json(rebalance_json(response.rebalance))
    elif response.rebalance.ended:
        view.show_end(response.rebalance)
    return 0 if detach or response.rebalance.status == "complete" else _NOT_ALL_MADE
