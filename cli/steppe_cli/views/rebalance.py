"""Plans of rebalances, and how their moves went."""

from collections.abc import Sequence

from steppe_cli.output.terminal import echo, heading, table
from steppe_cli.output.units import age, pluralize
from steppe_model.api.rebalances import RebalancePlan
from steppe_model.base import DEFAULT_NAMESPACE
from steppe_model.state.rebalance import Rebalance, RebalanceMove, UnmovedGroup

NAMED_FOR_A_REASON = 5
_COLORS = {"done": "green", "failed": "red", "skipped": "yellow", "canceled": "yellow"}


def _scoped(namespace: str, name: str) -> str:
    return name if namespace == DEFAULT_NAMESPACE else f"{namespace}/{name}"


def show_plan(plan: RebalancePlan, compact: bool, verbose: bool) -> None:
    for note in plan.notes:
        echo(note, "yellow")
    rows = [
        (_scoped(it.namespace, it.name), it.from_node_name, it.to_node_name, it.reason)
        for it in plan.moves
    ]
    balanced = "No moves to make." if plan.unmoved else "No move would improve the balance."
    nothing = "No node can be emptied." if compact else balanced
    if rows or not plan.partial:
        table("Allocation|From|To|Reason", rows, nothing)
    if plan.unmoved:
        heading("Left in place")
        table("Groups|Reason", _by_reason(plan.unmoved, verbose))
    if plan.partial:
        echo()
        advice = "Run it again afterwards" if rows else "Name a namespace or a job"
        echo(f"The plan reached its limit of moves or time. {advice}.", "yellow")


def _by_reason(unmoved: Sequence[UnmovedGroup], verbose: bool) -> list[tuple[str, str]]:
    named = [(_scoped(it.namespace, f"{it.job_id}.{it.group}"), it.reason) for it in unmoved]
    if verbose:
        return named
    rows = []
    for reason in dict.fromkeys(reason for _, reason in named):
        names = [name for name, each in named if each == reason]
        more = len(names) - NAMED_FOR_A_REASON
        shown = ", ".join(names[:NAMED_FOR_A_REASON])
        rows.append((f"{shown} and {more} more" if more > 0 else shown, reason))
    return rows


def question(plan: RebalancePlan, compact: bool) -> str:
    nodes = pluralize(len({each.from_node_id for each in plan.moves}), "node")
    return f"Make {pluralize(len(plan.moves), 'move')}{f', to empty {nodes}' if compact else ''}?"


def show_move(move: RebalanceMove) -> None:
    name = _scoped(move.namespace, move.name)
    outcome = f"{move.status}: {move.description}" if move.description else move.status
    line = f"{name} from {move.from_node_name} to {move.to_node_name}: {outcome}"
    echo(line, _COLORS.get(move.status))


def _made(rebalance: Rebalance) -> str:
    return f"{sum(each.status == 'done' for each in rebalance.moves)} of {len(rebalance.moves)}"


def show_end(rebalance: Rebalance) -> None:
    color = "green" if rebalance.status == "complete" else "yellow"
    echo(f"Rebalance {rebalance.id} is {rebalance.status}: {_made(rebalance)} moves made.", color)


def show_list(found: Sequence[Rebalance], verbose: bool) -> None:
    rows = [
        (it.id, _kind(it), _jobs(it), it.status, _made(it), age(it.create_time, verbose))
        for it in reversed(found)
    ]
    table("ID|Kind|Jobs|Status|Moved|Started", rows, "No rebalances.")


def _kind(rebalance: Rebalance) -> str:
    if rebalance.automatic:
        return f"automatic ({rebalance.failures} failed)" if rebalance.failures else "automatic"
    return "compact" if rebalance.compact else "balance"


def _jobs(rebalance: Rebalance) -> str:
    first, *others = dict.fromkeys(_scoped(*each.job_key) for each in rebalance.moves)
    return f"{first} and {len(others)} more" if others else first
