"""How the devices in an agent's file meet those that the node finds."""

from msgspec.structs import replace

from steppe_client.fingerprint.gpus import warn_once
from steppe_model.state.node import DeviceGroup


def with_declared(
    found: tuple[DeviceGroup, ...], declared: tuple[DeviceGroup, ...]
) -> tuple[DeviceGroup, ...]:
    """Declared instances replace all of their vendor and type, so no card is offered twice."""
    listed = [_with_measurements(each, found) for each in declared if each.ids]
    kinds = {(each.vendor, each.type) for each in listed}
    groups = [each for each in found if (each.vendor, each.type) not in kinds] + listed
    for extra in (each for each in declared if not each.ids):
        positions = [n for n, each in enumerate(groups) if _describes(extra, each)]
        for n in positions:
            groups[n] = replace(groups[n], attributes=groups[n].attributes | extra.attributes)
        if not positions:
            name = "/".join(filter(None, (extra.vendor, extra.type, extra.model)))
            warn_once(f'device "{name}" has no ids or count, and the node finds no such device')
    return tuple(groups)


def _describes(extra: DeviceGroup, group: DeviceGroup) -> bool:
    is_kind = (extra.vendor, extra.type) == (group.vendor, group.type)
    return is_kind and extra.model in ("", group.model)


def _with_measurements(group: DeviceGroup, found: tuple[DeviceGroup, ...]) -> DeviceGroup:
    for each in found:
        if set(group.ids) <= set(each.ids):
            homes = {id: home for id, home in each.numa_nodes.items() if id in group.ids}
            return replace(group, attributes=each.attributes | group.attributes, numa_nodes=homes)
    return group
