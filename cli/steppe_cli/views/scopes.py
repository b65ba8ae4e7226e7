"""Namespaces and node pools, which look alike."""

from collections.abc import Iterable

from steppe_cli.terminal import fields, heading, table
from steppe_model.cluster import Namespace, NodePool


def show_scopes(found: Iterable[Namespace | NodePool]) -> None:
    table("Name|Description", ((each.name, each.description) for each in found))


def show_scope(found: Namespace | NodePool) -> None:
    fields([("Name", found.name), ("Description", found.description)])
    if found.meta:
        heading("Metadata")
        fields(sorted(found.meta.items()))
