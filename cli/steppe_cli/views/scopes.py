"""Namespaces and node pools, which look alike."""

from collections.abc import Iterable

from steppe_cli.output.terminal import fields, heading, table
from steppe_model.spec.drivers import DRIVERS
from steppe_model.state.cluster import Guarantee, Namespace, NamespaceCapabilities, NodePool
from steppe_model.validation.namespace_rules import allowed_access, allows_driver


def show_scopes(found: Iterable[NodePool]) -> None:
    table("Name|Description", ((each.name, each.description) for each in found))


def show_scope(found: Namespace | NodePool, *more: tuple[str, object]) -> None:
    fields([("Name", found.name), ("Description", found.description), *more])
    if found.meta:
        heading("Metadata")
        fields(sorted(found.meta.items()))


def _drivers(namespace: Namespace) -> str:
    return ",".join(name for name in DRIVERS if allows_driver(namespace, name)) or "none"


def _host_access(namespace: Namespace) -> str:
    return ",".join(allowed_access(namespace)) or "none"


def _guarantee(namespace: Namespace) -> str:
    """As `namespace apply -guarantee` takes it."""
    found = namespace.guarantee or Guarantee()
    amounts = {"cpu": found.cpu, "memory": found.memory_mb, "gpus": found.gpus}
    return ",".join(f"{name}={amount}" for name, amount in amounts.items() if amount) or "none"


def _settings(found: Namespace) -> list[tuple[str, object]]:
    return [
        ("Drivers", _drivers(found)),
        ("Host Access", _host_access(found)),
        ("Quota", found.quota),
        ("Weight", found.weight or 1),
        ("Guarantee", _guarantee(found)),
    ]


def show_namespaces(found: Iterable[Namespace]) -> None:
    rows = ((each.name, each.description, _drivers(each), _host_access(each)) for each in found)
    table("Name|Description|Drivers|Host Access", rows)


def show_namespace(found: Namespace) -> None:
    lists = found.capabilities or NamespaceCapabilities()
    show_scope(
        found,
        *_settings(found),
        ("Enabled Network Modes", ",".join(lists.enabled_network_modes) or None),
        ("Disabled Network Modes", ",".join(lists.disabled_network_modes) or None),
    )


def show_settings(found: Namespace) -> None:
    fields(_settings(found))
