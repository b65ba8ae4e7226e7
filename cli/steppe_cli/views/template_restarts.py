"""Restarts that changed templates call for: how far they have come, and what holds them up."""

from collections.abc import Sequence

from steppe_cli.output.terminal import echo, heading
from steppe_cli.output.units import pluralize, short_id
from steppe_model.spec.job import StoredJob
from steppe_model.state.allocation import Allocation

MAX_NAMED = 3


def show_template_restarts(
    stored: StoredJob, allocations: Sequence[Allocation], verbose: bool
) -> None:
    """Prints nothing unless one is under way."""
    lines = [
        (f"{group.name}: {line}", is_problem)
        for group in (() if stored.stop else stored.job.groups)
        for line, is_problem in _lines(
            stored, [each for each in allocations if each.group == group.name], verbose
        )
    ]
    if lines:
        heading("Template Restarts")
    for line, is_problem in lines:
        echo(line, "red" if is_problem else "yellow")


def _lines(stored: StoredJob, members: list[Allocation], verbose: bool) -> list[tuple[str, bool]]:
    """Each with whether it is a problem."""
    present = [each for each in members if each.present]
    waiting = [each for each in present if each.restart_stage == "waiting"]
    restarting = [each for each in present if each.restart_stage == "restarting"]
    restarting += [each for each in waiting if each.has_restart_turn]
    waiting = [each for each in waiting if not each.has_restart_turn]
    failed = [it for it in members if it.restart_stage == "failed" and (it.present or waiting)]
    lines = []
    for each in failed[:MAX_NAMED]:
        reason = each.template_restart.reason if each.template_restart else ""
        lines.append((f"{_named([each], verbose)} failed with new values: {reason}", True))
    if restarting:
        lines.append((f"restarting, and not yet healthy: {_named(restarting, verbose)}", False))
    if not waiting:
        return lines
    count = pluralize(len(waiting), "allocation")
    if failed:
        namespace = stored.job.namespace
        flag = "" if namespace == "default" else f"-namespace {namespace} "
        advice = f"Correct the value, or go on with `steppe job restart {flag}{stored.job.id}`"
        return [*lines, (f"halted, with {count} on the old values. {advice}", True)]
    out = [each for each in present if each.out_of_service or each.migrate]
    cause = ""
    if out and not restarting:
        cause = f", until the group has {_named(out, verbose)} in service or replaced"
    elif not restarting:
        cause = ", until the instances that have ended are replaced"
    return [*lines, (f"{count} waiting for a turn{cause}", False)]


def _named(allocations: list[Allocation], verbose: bool) -> str:
    text = ", ".join(short_id(each.id, verbose) for each in allocations[:MAX_NAMED])
    if len(allocations) > MAX_NAMED:
        text += f" and {pluralize(len(allocations) - MAX_NAMED, 'other')}"
    return f"allocation {text}" if len(allocations) == 1 else f"allocations {text}"
