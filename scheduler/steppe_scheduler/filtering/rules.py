"""Rules on a node's facts. Each says what it reads and why it refuses."""

from collections.abc import Hashable
from typing import Any, Protocol

from steppe_model.base import ALL_POOLS, Record
from steppe_model.job import Volume
from steppe_model.node import Node
from steppe_model.task import DeviceRequest
from steppe_scheduler.filtering import readings
from steppe_scheduler.filtering.operators import holds
from steppe_scheduler.filtering.readings import Pair, Reading, Target

MISSING_VOLUMES = "missing compatible host volumes"


class Rule(Hashable, Protocol):
    @property
    def reading(self) -> Reading: ...

    @property
    def reason(self) -> str: ...

    def accepts(self, value: Any) -> bool: ...


def passes(rule: Rule, node: Node) -> bool:
    return rule.accepts(rule.reading.of(node))


def wildcard_matches(pattern: str, text: str) -> bool:
    first, *rest = pattern.split("*")
    if not rest:
        return text == pattern
    if not text.startswith(first):
        return False
    position = len(first)
    for part in rest[:-1]:
        if (found := text.find(part, position)) < 0:
            return False
        position = found + len(part)
    return text[position:].endswith(rest[-1])


class IsSchedulable(Record, frozen=True):
    reading = readings.Schedulable()
    reason = "down, draining or ineligible"

    def accepts(self, value: bool) -> bool:
        return value


class InPool(Record, frozen=True):
    pool: str
    reading = readings.POOL
    reason = "in another node pool"

    def accepts(self, value: str) -> bool:
        return self.pool in (value, ALL_POOLS)


class InDatacenters(Record, frozen=True):
    patterns: tuple[str, ...]
    reading = readings.DATACENTER
    reason = "in another datacenter"

    def accepts(self, value: str) -> bool:
        return any(wildcard_matches(pattern, value) for pattern in self.patterns)


class Compares(Record, frozen=True):
    """A constraint or an affinity."""

    attribute: str
    operator: str
    value: str

    @property
    def reading(self) -> Reading:
        left = Target(self.attribute)
        return Pair(left, Target(self.value)) if self.value.startswith("${") else left

    @property
    def reason(self) -> str:
        return f"{self.attribute} {self.operator} {self.value}".rstrip()

    def accepts(self, value: str | tuple[str | None, str | None] | None) -> bool:
        left, right = value if isinstance(value, tuple) else (value, self.value)
        return holds(left, self.operator, right)


class HasProperty(Record, frozen=True):
    """`distinct_property` needs a value to count by."""

    attribute: str

    @property
    def reading(self) -> Reading:
        return Target(self.attribute)

    @property
    def reason(self) -> str:
        return f'missing property "{self.attribute}"'

    def accepts(self, value: str | None) -> bool:
        return value is not None


class HasDrivers(Record, frozen=True):
    drivers: frozenset[str]
    reading = readings.HealthyDrivers()
    reason = "missing drivers"

    def accepts(self, value: frozenset[str]) -> bool:
        return self.drivers <= value


class HasVolume(Record, frozen=True):
    """For a volume per allocation, any index will do: placement finds the right one."""

    volume: Volume
    reading = readings.HostVolumes()
    reason = MISSING_VOLUMES

    def accepts(self, value: tuple[tuple[str, bool], ...]) -> bool:
        return bool(self.usable(value))

    def usable(self, offered: tuple[tuple[str, bool], ...]) -> list[str]:
        volume = self.volume
        names = [name for name, read_only in offered if volume.read_only or not read_only]
        if volume.per_alloc:
            return [name for name in names if name.startswith(f"{volume.source}[")]
        return [name for name in names if name == volume.source]


class HasNetwork(Record, frozen=True):
    name: str  # may be a reference
    port: str

    @property
    def reading(self) -> Reading:
        return Pair(Target(self.name), readings.HostNetworks())

    @property
    def reason(self) -> str:
        return f'missing host network "{self.name}" for port "{self.port}"'

    def accepts(self, value: tuple[str | None, frozenset[str]]) -> bool:
        return value[0] in value[1]


class HasDevices(Record, frozen=True):
    request: DeviceRequest
    reason = "missing devices"

    @property
    def reading(self) -> Reading:
        return readings.SuitableDevices(self.request)

    def accepts(self, value: int) -> bool:
        return value >= self.request.count
