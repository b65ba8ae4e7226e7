"""Replacements that start beside the allocations that they replace, and those that have failed."""

from collections.abc import Sequence

from steppe_cli.output.terminal import echo, heading
from steppe_cli.output.units import short_id
from steppe_cli.views.task_problems import task_problems
from steppe_model.spec.job import StoredJob
from steppe_model.state.allocation import Allocation

MAX_SHOWN = 10


def show_handovers(stored: StoredJob, allocations: Sequence[Allocation], verbose: bool) -> None:
    """Prints nothing unless one is under way. `allocations` are newest first."""
    running = {each.id: each for each in allocations if each.live}
    latest: dict[str, Allocation] = {}
    for each in allocations:
        if each.awaits_handover and each.previous_id in running:
            latest.setdefault(each.previous_id, each)
    shown = [new for old_id, new in latest.items() if _still_matters(stored, new, running[old_id])]
    if shown:
        heading("Replacements")
    for each in shown[:MAX_SHOWN]:
        new, old = short_id(each.id, verbose), short_id(each.previous_id, verbose)
        if each.live:
            text = f"{old} runs until its replacement {new} is healthy"
        else:
            text = f"{old} runs on, since its replacement {new} failed"
        if cause := _cause(each):
            text += f": {cause}"
        echo(f"{each.group}: allocation {text}", "yellow" if each.live else "red")
    if len(shown) > MAX_SHOWN:
        echo(f"and {len(shown) - MAX_SHOWN:,} more")


def _still_matters(stored: StoredJob, new: Allocation, old: Allocation) -> bool:
    """Whether it may yet take over, or its failure holds up a move or the job's version."""
    if new.live:
        return True
    has_failed = new.healthy is False or new.client_status == "failed"
    return has_failed and (old.migrate or old.job_revision < new.job_revision == stored.revision)


def _cause(new: Allocation) -> str:
    for problem in task_problems([new]):
        return problem.reason
    events = (event for state in new.task_states.values() for event in state.events)
    return next((each.message for each in events if each.type == "Alloc Unhealthy"), "")
