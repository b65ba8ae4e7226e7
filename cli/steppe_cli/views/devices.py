"""Devices and counted resources, as a node offers them and as a task holds them."""

from collections import Counter
from collections.abc import Iterator, Sequence

from steppe_cli.output.terminal import heading, table
from steppe_cli.output.units import size
from steppe_model.state.allocation import WHOLE_DEVICE, AssignedDevice, Grant
from steppe_model.state.node import DeviceGroup


def _number(thousandths: int) -> str:
    return f"{thousandths / WHOLE_DEVICE:.10g}"


def _name(device: DeviceGroup | AssignedDevice) -> str:
    return "/".join(filter(None, (device.vendor, device.type, device.model)))


def assigned_text(device: AssignedDevice) -> str:
    if not device.vendor:  # a counted resource, whose one id says nothing
        return f"{_number(device.thousandths)} of {device.type}"
    text = f"{_name(device)}[{','.join(device.ids)}]"
    return (
        text if device.thousandths == WHOLE_DEVICE else f"{_number(device.thousandths)} of {text}"
    )


def show_devices(groups: Sequence[DeviceGroup], grants: Sequence[Grant]) -> None:
    taken: Counter[str] = Counter()
    holders: Counter[str] = Counter()
    for task in (task for grant in grants for task in grant.tasks.values()):
        for device in task.devices:
            taken.update(dict.fromkeys(device.ids, device.thousandths))
            holders.update(device.ids)

    def rows() -> Iterator[tuple[object, ...]]:
        for group in groups:
            memory = size(group.memory_mb << 20) if group.memory_mb else ""
            for each in group.ids:
                allocated = f"{_number(taken[each])}/{_number(group.thousandths)}"
                yield _name(group), "" if group.count else each, memory, allocated, holders[each]

    heading("Devices")
    table("Device|ID|Memory|Allocated|Tasks", rows())
