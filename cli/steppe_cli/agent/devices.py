"""The `device` and `resource` blocks of an agent file."""

import re
from collections import Counter, defaultdict
from itertools import count, islice

from msgspec import Struct

from steppe_model.errors import InvalidError, quoted
from steppe_model.spec.quantities import mebibytes
from steppe_model.state.allocation import NVIDIA_GPU
from steppe_model.state.node import GPU, MAX_UNITS, DeviceGroup

MAX_INSTANCES = 1024  # of one device block
MAX_BLOCKS = 256

_WORD = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"
_DEVICE_NAME = re.compile(rf"({_WORD})/({_WORD})(?:/([!-~](?:[ -~]{{0,126}}[!-~])?))?")
_ID = re.compile(r"[!-+\--~]{1,128}")  # a task gets its ids with commas between


class DeviceBlock(Struct, frozen=True):
    ids: tuple[str, ...] | None = None
    count: int | None = None
    attributes: dict[str, str] = {}

    def __post_init__(self) -> None:
        if self.ids is not None and self.count is not None:
            raise InvalidError("give a device ids or a count, not both")
        if self.ids is None and self.count is None and not self.attributes:
            raise InvalidError("a device needs ids, a count or attributes")
        if self.count is not None and not 1 <= self.count <= MAX_INSTANCES:
            raise InvalidError(
                f"count must be from 1 to {MAX_INSTANCES:,}, not {self.count:,};"
                " a resource block can hold more"
            )
        if self.ids is not None and not 1 <= len(self.ids) <= MAX_INSTANCES:
            raise InvalidError(f"ids must list from 1 to {MAX_INSTANCES:,} instances")
        for each in self.ids or ():
            if not _ID.fullmatch(each):
                raise InvalidError(
                    f"ids have 1 to 128 ASCII characters, and no space or comma: {quoted(each)}"
                )
        if (memory := self.attributes.get("memory")) is not None and not mebibytes(memory):
            raise InvalidError(
                f'in attributes, memory must be a size such as "16 GiB", not {quoted(memory)}'
            )


class ResourceBlock(Struct, frozen=True):
    count: int

    def __post_init__(self) -> None:
        if not 1 <= self.count <= MAX_UNITS:
            raise InvalidError(f"count must be from 1 to {MAX_UNITS:,}, not {self.count:,}")


def declared_devices(
    devices: dict[str, DeviceBlock], resources: dict[str, ResourceBlock]
) -> tuple[DeviceGroup, ...]:
    """Raises InvalidError for a bad name, and for blocks that clash."""
    if len(devices) + len(resources) > MAX_BLOCKS:
        raise InvalidError(f"a node has at most {MAX_BLOCKS} device and resource blocks")
    groups = []
    numbers: defaultdict[str, count[int]] = defaultdict(count)
    for name, block in devices.items():
        parts = _DEVICE_NAME.fullmatch(name)
        if not parts or ((block.ids or block.count) and not parts[3]):
            raise InvalidError(
                f'device {quoted(name)} must be named vendor/type/model, as "nvidia/gpu/T4"'
            )
        vendor, type, model = parts.groups("")
        prefix = "" if (vendor, type) == NVIDIA_GPU else f"{type}-"  # CUDA takes plain numbers
        ids = block.ids or tuple(f"{prefix}{n}" for n in islice(numbers[prefix], block.count or 0))
        groups.append(DeviceGroup(vendor, type, model, ids, block.attributes))
    types = {GPU, *(each.type for each in groups)}
    for name, resource in resources.items():
        if not re.fullmatch(_WORD, name):
            raise InvalidError(
                f"resource {quoted(name)} must be named with up to 64 letters, digits, _, . and -"
            )
        if name in types:
            raise InvalidError(f"resource {quoted(name)} has the name of a type of device")
        groups.append(DeviceGroup(type=name, ids=(name,), count=resource.count))
    for instance, times in Counter(each for group in groups for each in group.ids).items():
        if times > 1:
            raise InvalidError(f"the device id {quoted(instance)} is used {times} times")
    return tuple(groups)
