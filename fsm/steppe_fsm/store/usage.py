"""What a node holds. The scheduler and the check of a plan share these definitions."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TypeVar

from steppe_model.state.allocation import Allocation, Grant
from steppe_model.state.node import NodeFacts

Key = TypeVar("Key")
PORT_COLLISION = "port collision"


def count(tally: dict[Key, int], key: Key, step: int) -> None:
    """Add to a tally that keeps no zeroes."""
    if total := tally.get(key, 0) + step:
        tally[key] = total
    else:
        tally.pop(key, None)


@dataclass(slots=True)
class Usage:
    """The sum of some grants. Ports and cores map to their number of holders."""

    cpu: int = 0
    memory_mb: int = 0
    disk_mb: int = 0
    ports: dict[tuple[str, int], int] = field(default_factory=dict)  # by address and number
    cores: dict[int, int] = field(default_factory=dict)
    devices: dict[str, int] = field(default_factory=dict)  # thousandths, by instance id

    def add(self, grant: Grant, step: int = 1) -> None:
        """Count a grant in, or with a step of -1 out."""
        self.cpu += step * grant.cpu
        self.memory_mb += step * grant.memory_mb
        self.disk_mb += step * grant.disk_mb
        for port in grant.ports:
            count(self.ports, (port.host_ip, port.value), step)
        for task in grant.tasks.values():
            for core in task.cores:
                count(self.cores, core, step)
            for device in task.devices:
                for instance in device.ids:
                    count(self.devices, instance, step * device.thousandths)

    def copy(self) -> "Usage":
        held = self.ports.copy(), self.cores.copy(), self.devices.copy()
        return Usage(self.cpu, self.memory_mb, self.disk_mb, *held)


def would_hold(
    held: Usage, leaving: Iterable[Allocation], arriving: Iterable[Allocation] = ()
) -> Usage:
    """A node's live allocations, less those stopped or preempted, plus those placed.

    An allocation may be both stopped and preempted, or have ended already; it leaves at most once.
    """
    usage = held.copy()
    for allocation in {each.id: each for each in leaving if each.live}.values():
        usage.add(allocation.grant, -1)
    for allocation in arriving:
        usage.add(allocation.grant)
    return usage


def refusal(facts: NodeFacts, usage: Usage, grant: Grant) -> str | None:
    """Why a node that holds `usage` cannot hold `grant` too, or None if it can."""
    capacity, reserved = facts.capacity, facts.reserved
    for port in grant.ports:
        if (port.host_ip, port.value) in usage.ports or port.value in reserved.ports:
            return f"{PORT_COLLISION} on {port.host_ip}:{port.value}"
    if usage.cpu + grant.cpu > capacity.cpu - reserved.cpu:
        return "cpu"
    if usage.memory_mb + grant.memory_mb > capacity.memory_mb - reserved.memory_mb:
        return "memory"
    if usage.disk_mb + grant.disk_mb > capacity.disk_mb - reserved.disk_mb:
        return "disk"
    claimed: dict[str, int] = {}  # by the grant's earlier tasks
    for task in grant.tasks.values():
        if task.cores and not _free_cores(facts, usage).issuperset(task.cores):
            return "cores"
        for device in task.devices:
            # Whole use takes all of an instance, so this also keeps it apart from shared use.
            most = facts.device_thousandths()
            for instance in device.ids:
                taken = usage.devices.get(instance, 0) + claimed.get(instance, 0)
                if not 0 < device.thousandths <= most.get(instance, 0) - taken:
                    return "devices"
                count(claimed, instance, device.thousandths)
    return None


def _free_cores(facts: NodeFacts, usage: Usage) -> set[int]:
    numa_nodes = facts.topology.numa_nodes if facts.topology else ()
    present = {core for numa_node in numa_nodes for core in numa_node.cores}
    return present.difference(usage.cores, facts.reserved.cores)
