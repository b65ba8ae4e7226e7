"""Changes to the nodes that would give a waiting group a place."""

from collections.abc import Callable, Iterator
from functools import cache, partial

import numpy as np
from msgspec.structs import replace

from steppe_fsm.usage import Usage
from steppe_model.job import Volume
from steppe_model.node import DriverHealth, HostNetwork, HostVolume, Node
from steppe_scheduler.explaining.case import Case
from steppe_scheduler.explaining.checks import FactCheck, LimitCheck
from steppe_scheduler.explaining.remedy import Remedy
from steppe_scheduler.filtering import rules
from steppe_scheduler.filtering.columns import Ints
from steppe_scheduler.fitting.amounts import times_fitting

RETURN, EQUIP, ADD = 0.1, 0.35, 0.5
MAX_NODES = 200  # that one suggestion may change or add
MAX_NAMED = 3
_RETURNS = {
    "ineligible": "Make {} eligible.",
    "draining": "Cancel the drain of {}.",
    "down": "Bring {} back up.",
    "disconnected": "Reconnect {}.",
}


def node_remedies(case: Case) -> Iterator[Remedy]:
    for check in case.checks:
        if isinstance(check, FactCheck) and len(rows := case.refused_only_by(check)):
            yield from _for_rule(case, check.rule, rows)
    yield from _more_nodes(case)


def _for_rule(case: Case, rule: rules.Rule, rows: Ints) -> Iterator[Remedy]:
    if isinstance(rule, rules.IsSchedulable):
        column = case.columns.column(rule.reading)
        for standing, text in _RETURNS.items():
            alike = rows[np.array([each == standing for each in column.values])[column.codes[rows]]]
            yield from _on_enough(case, alike, RETURN, text, _returned)
        return
    change: Callable[[Node], Node]
    if isinstance(rule, rules.HasDrivers):
        text = f"Make the driver {' and '.join(sorted(rule.drivers))} healthy on {{}}."
        change = partial(_with_drivers, rule.drivers)
    elif isinstance(rule, rules.HasVolume) and not rule.volume.per_alloc:
        writable = "" if rule.volume.read_only else " writable"
        text = f'Offer the host volume "{rule.volume.source}"{writable} on {{}}.'
        change = partial(_with_volume, rule.volume)
    elif isinstance(rule, rules.HasNetwork):
        text = f'Add the host network "{rule.network}" to {{}}.'
        change = partial(_with_network, rule.network)
    else:
        return
    yield from _on_enough(case, rows, EQUIP, text, change)


def _with_drivers(names: frozenset[str], node: Node) -> Node:
    drivers = node.facts.drivers | dict.fromkeys(names, DriverHealth())
    return replace(node, facts=replace(node.facts, drivers=drivers))


def _with_volume(volume: Volume, node: Node) -> Node:
    volumes = node.facts.host_volumes | {volume.source: HostVolume(read_only=volume.read_only)}
    return replace(node, facts=replace(node.facts, host_volumes=volumes))


def _with_network(name: str, node: Node) -> Node:
    networks = (*node.facts.networks, HostNetwork(name, address="a new address"))
    return replace(node, facts=replace(node.facts, networks=networks))


def _returned(node: Node) -> Node:
    """Undo only the first thing that keeps it out of use."""
    if node.status != "ready":
        return replace(node, status="ready")
    return replace(node, eligible=True, drain=None)


def _fitting(case: Case, room: Ints, rows: Ints) -> Ints:
    fitting = times_fitting(room, case.amounts[rows])
    return np.minimum(fitting, 1) if case.needs.one_to_a_node else fitting


def _on_enough(
    case: Case, rows: Ints, size: float, text: str, change: Callable[[Node], Node]
) -> Iterator[Remedy]:
    """The fewest nodes that have the room, and in case limits need more, all of them."""
    fitting = _fitting(case, case.room[rows] + case.evictable[rows], rows)
    order = np.argsort(-fitting, kind="stable")[:MAX_NODES]
    enough = int(np.searchsorted(fitting[order].cumsum(), case.lacking)) + 1
    for count in sorted({enough, len(order)}) if enough <= len(order) else ():
        nodes = [case.columns.nodes[row] for row in rows[order[:count]].tolist()]
        before, _, after = text.rpartition("{}")
        yield Remedy(size, before + _named(nodes) + after, nodes=tuple(map(change, nodes)))


def _named(nodes: list[Node]) -> str:
    names = ", ".join(f'"{node.facts.name}"' for node in nodes[:MAX_NAMED])
    rest = f" and {len(nodes) - MAX_NAMED} more like them" * (len(nodes) > MAX_NAMED)
    return f"node{'s' * (len(nodes) > 1)} {names}{rest}"


def _more_nodes(case: Case) -> Iterator[Remedy]:
    """Empty twins of the node that would take the most."""
    if case.needs.job.runs_on_every_node or any(
        r.reading.unique for r in case.needs.requirements.rules
    ):
        return
    inherited = [
        each.passed
        for each in case.checks
        if (isinstance(each, FactCheck) and not isinstance(each.rule, rules.IsSchedulable))
        or (isinstance(each, LimitCheck) and not each.limit.target.unique)
    ]
    rows = case.rows[np.all(inherited, axis=0)[case.rows]]
    if not len(rows):
        return
    supplies, empty = case.context.occupancy.supplies, Usage()
    sizes = cache(lambda supply: supply.spare(empty))
    fitting = _fitting(case, np.array([sizes(supplies[row]) for row in rows.tolist()]), rows)
    model, each_takes = case.columns.nodes[rows[fitting.argmax()]], int(fitting.max())
    if each_takes and (count := -(-case.lacking // each_takes)) <= MAX_NODES:
        names = [f"{model.id}/twin-{number}" for number in range(count)]
        twins = tuple(Node(name, replace(model.facts, name=name)) for name in names)
        nodes = "a node" if count == 1 else f"{count} nodes"
        yield Remedy(ADD, f'Add {nodes} like "{model.facts.name}".', nodes=twins)
