"""Rules on a node's facts. Each says what it reads and why it refuses."""

from collections.abc import Hashable, Iterable
from typing import Any, Protocol

from steppe_model.base import ALL_POOLS, Record
from steppe_model.spec.job import Volume
from steppe_model.spec.task import DeviceRequest
from steppe_model.state.node import Node
from steppe_scheduler.feasibility import accessors
from steppe_scheduler.feasibility.accessors import Accessor, Pair, Target
from steppe_scheduler.feasibility.operators import EQUAL, holds

_PRESENCE = {"is_set": "any value", "is_not_set": "no value"}
MISSING_VOLUMES = "missing compatible host volumes"


class Rule(Hashable, Protocol):
    @property
    def accessor(self) -> Accessor: ...

    @property
    def name(self) -> str: ...

    @property
    def reason(self) -> str:
        """The key under which a failure counts the nodes that it refuses."""

    def accepts(self, value: Any) -> bool: ...

    def describe(self, value: Any) -> str:
        """The value, and what was wanted."""


def passes(rule: Rule, node: Node) -> bool:
    return rule.accepts(rule.accessor.of(node))


def _shown(value: str | None) -> str:
    return "not set" if value is None else value or "empty"


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(names)) or "none"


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
    accessor = accessors.Schedulability()
    name = "node status"
    reason = "down, draining or ineligible"

    def accepts(self, value: str) -> bool:
        return value == "ready"

    def describe(self, value: str) -> str:
        return f"the node is {value}"


class InPool(Record, frozen=True):
    pool: str
    accessor = accessors.POOL
    name = "node pool"
    reason = "in another node pool"

    def accepts(self, value: str) -> bool:
        return self.pool in (value, ALL_POOLS)

    def describe(self, value: str) -> str:
        return f"${{node.pool}} is {value}, wanted {self.pool}"


class InDatacenters(Record, frozen=True):
    patterns: tuple[str, ...]
    accessor = accessors.DATACENTER
    name = "datacenters"
    reason = "in another datacenter"

    def accepts(self, value: str) -> bool:
        return any(wildcard_matches(pattern, value) for pattern in self.patterns)

    def describe(self, value: str) -> str:
        return f"${{node.datacenter}} is {value}, wanted {' or '.join(self.patterns)}"


class Compares(Record, frozen=True):
    """A constraint or an affinity."""

    attribute: str
    operator: str
    value: str

    @property
    def accessor(self) -> Accessor:
        left = Target(self.attribute)
        return Pair(left, Target(self.value)) if self.value.startswith("${") else left

    @property
    def name(self) -> str:
        return f"constraint {self.reason}"

    @property
    def reason(self) -> str:
        return f"{self.attribute} {self.operator} {self.value}".rstrip()

    def accepts(self, value: str | tuple[str | None, str | None] | None) -> bool:
        left, right = value if isinstance(value, tuple) else (value, self.value)
        return holds(left, self.operator, right)

    def describe(self, value: str | tuple[str | None, str | None] | None) -> str:
        left, right = value if isinstance(value, tuple) else (value, self.value)
        wanted = _shown(right) if self.operator in EQUAL else f"{self.operator} {right or ''}"
        wanted = _PRESENCE.get(self.operator, wanted)
        return f"{self.attribute} is {_shown(left)}, wanted {wanted}".rstrip()


class HasProperty(Record, frozen=True):
    """A topology rule needs a value to count by."""

    attribute: str
    operator: str

    @property
    def accessor(self) -> Accessor:
        return Target(self.attribute)

    @property
    def name(self) -> str:
        return f"property {self.attribute}"

    @property
    def reason(self) -> str:
        return f'missing property "{self.attribute}"'

    def accepts(self, value: str | None) -> bool:
        return value is not None

    def describe(self, value: str | None) -> str:
        return f"{self.attribute} is {_shown(value)}, wanted any value"


class HasDrivers(Record, frozen=True):
    drivers: frozenset[str]
    accessor = accessors.HealthyDrivers()
    name = "drivers"
    reason = "missing drivers"

    def accepts(self, value: frozenset[str]) -> bool:
        return self.drivers <= value

    def describe(self, value: frozenset[str]) -> str:
        return f"healthy drivers are {_listed(value)}, wanted {_listed(self.drivers)}"


class KnowsLevel(Record, frozen=True):
    """An older agent would drop the setting, and run the group without it."""

    level: int
    setting: str
    accessor = accessors.Level()
    name = "agent release"

    @property
    def reason(self) -> str:
        return f"agent too old for {self.setting}"

    def accepts(self, value: int) -> bool:
        return value >= self.level

    def describe(self, value: int) -> str:
        return f"the node's agent knows level {value}, and {self.setting} needs level {self.level}"


class HasDiskSpace(Record, frozen=True):
    accessor = accessors.DiskFull()
    name = "disk space"
    reason = "disk is full"

    def accepts(self, value: bool) -> bool:
        return not value

    def describe(self, value: bool) -> str:
        return "the node's disk is full" if value else "the node's disk is not full"


class HasVolume(Record, frozen=True):
    """For a volume per allocation, any index will do: placement finds the right one."""

    volume: Volume
    accessor = accessors.HostVolumes()
    reason = MISSING_VOLUMES

    @property
    def name(self) -> str:
        return f'volume "{self.volume.name}"'

    def accepts(self, value: tuple[tuple[str, bool], ...]) -> bool:
        return bool(self.usable(value))

    def describe(self, value: tuple[tuple[str, bool], ...]) -> str:
        offered = _listed(f"{name} (read-only)" if read_only else name for name, read_only in value)
        wanted = f"{self.volume.source}[*]" if self.volume.per_alloc else self.volume.source
        return f"host volumes are {offered}, wanted {wanted}"

    def usable(self, offered: tuple[tuple[str, bool], ...]) -> list[str]:
        volume = self.volume
        names = [name for name, read_only in offered if volume.read_only or not read_only]
        if volume.per_alloc:
            return [name for name in names if name.startswith(f"{volume.source}[")]
        return [name for name in names if name == volume.source]


class HasNetwork(Record, frozen=True):
    network: str  # may be a reference
    port: str

    @property
    def accessor(self) -> Accessor:
        return Pair(Target(self.network), accessors.HostNetworks())

    @property
    def name(self) -> str:
        return f'port "{self.port}"'

    @property
    def reason(self) -> str:
        return f'missing host network "{self.network}" for port "{self.port}"'

    def accepts(self, value: tuple[str | None, frozenset[str]]) -> bool:
        return value[0] in value[1]

    def describe(self, value: tuple[str | None, frozenset[str]]) -> str:
        return f"host networks are {_listed(value[1])}, wanted {value[0] or self.network}"


class HasDevices(Record, frozen=True):
    request: DeviceRequest
    reason = "missing devices"

    @property
    def accessor(self) -> Accessor:
        return accessors.SuitableDevices(self.request)

    def accepts(self, value: int) -> bool:
        return value >= self.request.count

    @property
    def name(self) -> str:
        return f'device "{self.request.name}"'

    def describe(self, value: int) -> str:
        memory = f" with {self.request.memory_mb} MB of memory" if self.request.memory_mb else ""
        return f"{value} suitable, wanted {self.request.count}{memory}"
