"""A job's diff, and a plan."""

from collections.abc import Mapping

from steppe_cli.output.terminal import echo, heading
from steppe_cli.output.units import age, format_time, pluralize, short_id
from steppe_cli.views.placement import show_failures
from steppe_cli.views.queue import place_text
from steppe_model.api.jobs import JobPlan
from steppe_model.spec.changes import BlockDiff, FieldDiff
from steppe_model.state.placement import GroupWork

_MARKS = {"Added": ("+ ", "green"), "Deleted": ("- ", "red"), "Edited": ("+/- ", "yellow")}
_TITLES = {"job": "Job", "group": "Task Group", "task": "Task"}
_WORK = {
    "place": "create",
    "stop": "destroy",
    "migrate": "migrate",
    "in_place": "in-place update",
    "destructive": "create/destroy update",
    "canary": "canary",
    "preemptions": "preemption",
    "ignore": "ignore",
}


def changes_allocations(work: GroupWork) -> bool:
    return any(getattr(work, field) for field in _WORK if field != "ignore")


def _work_text(work: GroupWork) -> str:
    counts = ((getattr(work, field), name) for field, name in _WORK.items())
    return ", ".join(f"{count} {name}" for count, name in counts if count)


def _line(change: str, depth: int, text: str) -> None:
    mark, color = _MARKS.get(change, ("", None))
    echo(f"{'  ' * depth}{mark}{text}", color)


def _show_field(field: FieldDiff, depth: int) -> None:
    if field.type == "Edited":
        values = f'"{field.old}" => "{field.new}"'
    else:
        values = f'"{field.old if field.type == "Deleted" else field.new}"'
    _line(field.type, depth, f"{field.name}: {values}")


def show_diff(
    block: BlockDiff, work: Mapping[str, GroupWork], verbose: bool = True, depth: int = 0
) -> None:
    """Without `verbose`, what is added or removed whole takes one line."""
    if block.kind == "object":
        title = f"{block.name} {{"
    else:
        title = f'{_TITLES[block.kind]}: "{block.name}"'
    if block.kind == "group" and (summary := _work_text(work.get(block.name, GroupWork()))):
        title += f" ({summary})"
    elif block.kind == "task" and block.type == "Edited":
        title += f" (forces {'create/destroy' if block.destructive else 'in-place'} update)"
    _line(block.type, depth, title)
    detailed = verbose or block.type == "Edited" or block.kind == "object"
    if detailed:
        for field in block.fields:
            _show_field(field, depth + 1)
    inner = [each for each in block.blocks if detailed or each.kind != "object"]
    if block.kind == "job":
        changed = {each.name for each in block.blocks if each.kind == "group"}
        inner += [BlockDiff(kind="group", name=name) for name in work if name not in changed]
    for each in inner:
        show_diff(each, work, verbose, depth + 1)
    if block.kind == "object":
        _line("None", depth, "}")


def show_plan(plan: JobPlan, verbose: bool) -> None:
    heading("Scheduler dry-run:")
    if plan.queued and plan.queued.waits_its_turn:
        echo(f"- It would be {place_text(plan.queued)}", "yellow")
        echo(f"  {plan.queued.reason}")
    elif plan.failures:
        echo("- WARNING: Failed to place all allocations.", "yellow")
        show_failures(plan.failures, indent="  ")
    else:
        echo("- All tasks successfully allocated.", "green")
    for group, work in sorted(plan.work.items()):
        if work.rerun:
            finished = pluralize(work.rerun, "finished allocation")
            echo(f'- Group "{group}": the work of {finished} will run again.', "yellow")
    for line in plan.order:
        echo(f"- {line}")
    if plan.next_launch:
        echo(f"- The next launch is at {format_time(plan.next_launch)} ({age(plan.next_launch)}).")
    if plan.preempted:
        heading("Preemptions:")
        for each in plan.preempted:
            node = short_id(each.node_id, verbose)
            echo(f"- {short_id(each.id, verbose)}  {each.name}  on node {node}")
