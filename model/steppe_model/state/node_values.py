"""What a reference in a placement rule reads of a node."""

from collections.abc import Callable
from operator import attrgetter

from steppe_model.state.node import Node

_FIELDS: dict[str, Callable[[Node], str]] = {
    "${node.unique.id}": attrgetter("id"),
    "${node.unique.name}": attrgetter("facts.name"),
    "${node.datacenter}": attrgetter("facts.datacenter"),
    "${node.class}": attrgetter("facts.node_class"),
    "${node.pool}": attrgetter("facts.pool"),
}


def resolve(target: str, node: Node) -> str | None:
    """The value of a reference such as ${meta.rack}. Other text stands for itself."""
    if target.startswith("${attr."):
        return node.facts.attributes.get(target[7:-1])
    if target.startswith("${meta."):
        return node.facts.meta.get(target[7:-1])
    if field := _FIELDS.get(target):
        return field(node)
    return None if target.startswith("${") else target
