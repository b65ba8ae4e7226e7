"""`steppe simulate`. It computes here, on a snapshot, so that no server is held up."""

from collections.abc import Iterator
from pathlib import Path
from typing import get_args

import click

from steppe_cli.commands.job.submit import JobFile
from steppe_cli.commands.simulate_trace import show_replay
from steppe_cli.framework.common_flags import connected
from steppe_cli.framework.flags import Command, Flag, argument, option, refuse_flags, switch
from steppe_cli.framework.session import Session
from steppe_cli.output.terminal import echo, heading, show_json, table, warn
from steppe_cli.output.units import pluralize
from steppe_cli.views.placement import reasons
from steppe_model.api import cluster
from steppe_model.api.common import Read
from steppe_model.base import DEFAULT_NAMESPACE
from steppe_model.errors import InvalidError
from steppe_server.offline.simulation import (
    FATES,
    MAX_ADDED_NODES,
    Forecast,
    GroupForecast,
    Scenario,
    simulate_on,
)
from steppe_server.offline.trace import NamespacePer

_SOMETHING_WAITS = 2
_LISTED = 40
_WITH_TRACE = ("trace", "processors", "processors_per_node", "namespace_per", "as_json", "no_color")


@click.command("simulate", cls=Command)
@argument("files", nargs=-1)
@option("drain", "NODE", "Drain this node; may be repeated.", multiple=True)
@option("lose-datacenter", "DC", "All its nodes fall silent; may be repeated.", multiple=True)
@option("add-nodes", "N", "Add this many nodes.", type=click.IntRange(1, MAX_ADDED_NODES))
@option("like", "NODE", "The node that the added ones copy.")
@option("snapshot", "FILE", "Start from a saved snapshot, and contact no server.", to="saved")
@option("var", "NAME=VALUE", "A value for a variable of the job files.", multiple=True)
@option("var-file", "FILE", "A file of values for the job files' variables.", multiple=True)
@switch("verbose", f"List every allocation, not only the first {_LISTED}.")
@option("trace", "FILE", "Replay a log in the Standard Workload Format, and contact no server.")
@option("processors", "N", "The machine's size, not the log's MaxProcs.", type=click.IntRange(1))
@option("processors-per-node", "N", "A job takes whole nodes (default: 1).", type=click.IntRange(1))
@option(
    "namespace-per",
    "user|group",
    "Give each of the log's users or groups a fair share.",
    type=click.Choice(get_args(NamespacePer)),
)
@switch("json", "Print JSON.", to="as_json")
@connected
def command(
    session: Session,
    files: tuple[str, ...],
    drain: tuple[str, ...],
    lose_datacenter: tuple[str, ...],
    add_nodes: int | None,
    like: str | None,
    saved: str | None,
    var: tuple[str, ...],
    var_file: tuple[str, ...],
    verbose: bool,
    trace: str | None,
    processors: int | None,
    processors_per_node: int | None,
    namespace_per: NamespacePer | None,
    as_json: bool,
) -> int:
    """Say what would move, be preempted or be left waiting. The cluster is not changed.

    Nodes are added first, then lost and drained, and then the job FILES are run in turn.
    Exits 0 if nothing would wait, 2 if something would, and 1 on an error.

    With -trace, replay a site's log on an empty machine, and show its waits and utilisation.

    \b
      steppe simulate -drain node-7
      steppe simulate -lose-datacenter dc2 -add-nodes 3 -like node-1
      steppe simulate -snapshot backup.snap web.nomad.hcl
      steppe simulate -trace site.swf
    """
    if trace is not None:
        _refuse_cluster_flags(files)
        show_replay(trace, processors, processors_per_node or 1, namespace_per, as_json)
        return 0
    refuse_flags(
        "it needs -trace",
        processors=processors,
        processors_per_node=processors_per_node,
        namespace_per=namespace_per,
    )
    if (add_nodes is None) != (like is None):
        raise InvalidError("-add-nodes and -like go together.")
    if not (files or drain or lose_datacenter or add_nodes):
        raise InvalidError("Give job files, -drain, -lose-datacenter, -add-nodes or -trace.")
    if (var or var_file) and not files:
        raise InvalidError("-var and -var-file need a job file.")
    loaded = [JobFile(file, var, var_file, must_be_json=False).load(session) for file in files]
    warn(warning for _, _, warnings in loaded for warning in warnings)
    jobs = tuple(job for job, _, _ in loaded)
    scenario = Scenario(add_nodes or 0, like or "", lose_datacenter, drain, jobs)
    forecast = simulate_on(_download(session) if saved is None else Path(saved), scenario)
    if as_json:
        show_json({"Waiting": forecast.waiting, "Groups": list(map(_as_json, forecast.groups))})
    else:
        _show(forecast, verbose)
    return _SOMETHING_WAITS if forecast.waiting else 0


def _refuse_cluster_flags(files: tuple[str, ...]) -> None:
    reason = "-trace replays its log alone, with no cluster"
    if files:
        raise InvalidError(f"Job files do not apply: {reason}.")
    context = click.get_current_context()
    for flag in context.command.params:
        if isinstance(flag, Flag) and flag.name and flag.name not in _WITH_TRACE:
            refuse_flags(reason, **{flag.spelling[1:]: context.params[flag.name]})


def _download(session: Session) -> Iterator[bytes]:
    return (chunk.data for chunk in session.feed(cluster.SAVE, Read()))


def _as_json(each: GroupForecast) -> dict[str, object]:
    return {
        "Namespace": each.namespace,
        "JobID": each.job_id,
        "TaskGroup": each.group,
        **{fate.title(): number for fate, number in each.counts.items()},
        "Waiting": each.waiting,
        "WaitingBefore": each.waited_before,
        "Reasons": list(reasons(each.failure)) if each.failure else [],
        "Allocations": [
            {"Name": it.name, "Fate": it.fate, "From": it.from_node, "To": it.to_node}
            for it in each.shifts
        ],
    }


def _job_name(each: GroupForecast) -> str:
    is_plain = each.namespace == DEFAULT_NAMESPACE
    return each.job_id if is_plain else f"{each.job_id} ({each.namespace})"


def _show(forecast: Forecast, verbose: bool) -> None:
    if not forecast.groups:
        echo("Nothing would change, and nothing would wait.", "green")
        return
    table(
        "|".join(["Job", "Task Group", *map(str.title, FATES), "Waiting"]),
        ([_job_name(g), g.group, *g.counts.values(), g.waiting] for g in forecast.groups),
    )
    _show_shifts(forecast, verbose)
    if forecast.waiting:
        heading("Waiting")
    for each in forecast.groups:
        if each.failure:
            already = f", {each.waited_before} already today" if each.waited_before else ""
            waits = pluralize(each.waiting, "allocation")
            echo(f'Job {_job_name(each)}, group "{each.group}": {waits}{already}', "yellow")
            for reason in reasons(each.failure):
                echo(f"  * {reason}")
    echo()
    if forecast.waiting:
        echo(f"{pluralize(forecast.waiting, 'allocation')} would wait.", "red")
    else:
        echo("Nothing would wait.", "green")


def _show_shifts(forecast: Forecast, verbose: bool) -> None:
    shifts = [shift for each in forecast.groups for shift in each.shifts]
    shown = shifts if verbose else shifts[:_LISTED]
    if shown:
        heading("Allocations")
        table("Name|Fate|From|To", ([s.name, s.fate, s.from_node, s.to_node] for s in shown))
    if len(shown) < len(shifts):
        echo(f"... and {len(shifts) - len(shown)} more; -verbose lists all.")
