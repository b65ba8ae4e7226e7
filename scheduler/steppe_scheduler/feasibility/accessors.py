"""What a rule may read of a node. Equal readings share one column."""

from collections.abc import Hashable
from typing import Protocol

from steppe_model.base import Record
from steppe_model.spec.task import DeviceRequest
from steppe_model.state.node import DISK_FULL_ATTRIBUTE, GPU, LEVEL_ATTRIBUTE, Node
from steppe_model.state.node_values import resolve
from steppe_scheduler.feasibility.devices import IDS, least_thousandths, suitable, thousandths_in

_UNIQUE = ("${node.unique.", "${attr.unique.", "${meta.unique.")


class Accessor(Hashable, Protocol):
    def of(self, node: Node) -> Hashable: ...

    @property
    def unique(self) -> bool:
        """Whether nodes of one computed class may differ in it."""


class _Shared(Record, frozen=True):
    @property
    def unique(self) -> bool:
        return False


class Target(Record, frozen=True):
    text: str

    def of(self, node: Node) -> str | None:
        return resolve(self.text, node)

    @property
    def unique(self) -> bool:
        return self.text.startswith(_UNIQUE)


class Pair(Record, frozen=True):
    first: Accessor
    second: Accessor

    def of(self, node: Node) -> tuple[Hashable, Hashable]:
        return self.first.of(node), self.second.of(node)

    @property
    def unique(self) -> bool:
        return self.first.unique or self.second.unique


class ComputedClass(_Shared, frozen=True):
    def of(self, node: Node) -> str:
        return node.computed_class


class Schedulability(_Shared, frozen=True):
    def of(self, node: Node) -> str:
        """Ready, or the first thing that keeps it from taking allocations."""
        if node.schedulable or node.status != "ready":
            return node.status
        return "draining" if node.drain else "ineligible"


class Level(_Shared, frozen=True):
    def of(self, node: Node) -> int:
        """The highest cluster level that its agent knows."""
        try:
            return int(node.facts.attributes.get(LEVEL_ATTRIBUTE, 1))
        except ValueError:
            return 1


class DiskFull(Record, frozen=True):
    unique = True

    def of(self, node: Node) -> bool:
        return DISK_FULL_ATTRIBUTE in node.facts.attributes


class HealthyDrivers(_Shared, frozen=True):
    def of(self, node: Node) -> frozenset[str]:
        drivers = node.facts.drivers.items()
        return frozenset(name for name, each in drivers if each.detected and each.healthy)


class HostVolumes(_Shared, frozen=True):
    def of(self, node: Node) -> tuple[tuple[str, bool], ...]:
        """Each name, and whether it is read-only."""
        return tuple((name, each.read_only) for name, each in node.facts.host_volumes.items())


class HostNetworks(_Shared, frozen=True):
    def of(self, node: Node) -> frozenset[str]:
        return frozenset(network.name for network in node.facts.networks)


class GpuCount(_Shared, frozen=True):
    def of(self, node: Node) -> int:
        return sum(len(each.ids) for each in node.facts.devices if each.type == GPU)


class DeviceTypes(_Shared, frozen=True):
    def of(self, node: Node) -> int:
        return len({each.type for each in node.facts.devices})


class SuitableDevices(Record, frozen=True):
    request: DeviceRequest

    def of(self, node: Node) -> int:
        """The most that any one device group offers the request."""
        groups = node.facts.devices
        return max((len(suitable(it, self.request)) * (it.count or 1) for it in groups), default=0)

    @property
    def unique(self) -> bool:
        return any(IDS in (rule.attribute, rule.value) for rule in self.request.constraints)


class DeviceThousandths(SuitableDevices, frozen=True):
    def of(self, node: Node) -> int:
        """The least that the request would take on the node."""
        request = self.request
        groups = [each for each in node.facts.devices if suitable(each, request)]
        taken = (thousandths_in(each, request) for each in groups)
        return min(taken, default=least_thousandths(request))


class ValueSet(Record, frozen=True):
    """The nodes whose value is one of these; or, if not `wanted`, is none of them."""

    target: Target
    values: frozenset[str | None]
    wanted: bool = True

    def accepts(self, value: str | None) -> bool:
        return (value in self.values) == self.wanted


NODE_ID = Target("${node.unique.id}")
DATACENTER = Target("${node.datacenter}")
NODE_CLASS = Target("${node.class}")
POOL = Target("${node.pool}")
