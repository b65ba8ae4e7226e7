"""What one allocation of a group takes, and its grant on a given node."""

from collections.abc import Callable, Container, Sequence
from functools import cached_property
from random import Random

import numpy as np
from msgspec.structs import replace

from steppe_fsm.store.usage import Usage, refusal, would_hold
from steppe_model.spec.job import Group
from steppe_model.spec.task import DeviceRequest, Resources
from steppe_model.state.allocation import Allocation, Grant, TaskGrant
from steppe_model.state.node import Node
from steppe_scheduler.feasibility.accessors import DeviceThousandths
from steppe_scheduler.feasibility.columns import Columns, Ints
from steppe_scheduler.feasibility.devices import least_thousandths
from steppe_scheduler.resources.amounts import CPU, Amount, Shortage
from steppe_scheduler.resources.hardware import Hardware, assign_hardware, hardware_parts
from steppe_scheduler.resources.ports import assign_ports


def _largest_phase(group: Group, size: Callable[[Resources], int]) -> int:
    """Prestart sidecars run beside every phase."""
    phases = dict.fromkeys(("prestart", "main", "poststop"), 0)
    sidecars = 0
    for task in group.tasks:
        hook = task.lifecycle.hook if task.lifecycle else "main"
        if task.lifecycle and task.lifecycle.sidecar and hook == "prestart":
            sidecars += size(task.resources)
        else:
            phases[hook if hook in phases else "main"] += size(task.resources)
    return sidecars + max(phases.values())


def _shared_cpu(resources: Resources) -> int:
    return 0 if resources.cores else resources.cpu


def _memory_mb(resources: Resources) -> int:
    return resources.memory_mb + resources.secrets_mb


def _task_grant(resources: Resources, oversubscribe: bool) -> TaskGrant:
    most = resources.memory_max_mb if oversubscribe else 0
    if most > 0:
        most += resources.secrets_mb
    return TaskGrant(_shared_cpu(resources), _memory_mb(resources), most)


def thousandths_by_row(request: DeviceRequest, columns: Columns) -> Ints | int:
    if request.memory_mb:
        return columns.numbers(DeviceThousandths(request))
    return least_thousandths(request)


class Demand:
    def __init__(self, group: Group, oversubscribe: bool) -> None:
        resources = {task.name: task.resources for task in group.tasks}
        self.ports = group.network.ports if group.network else ()
        self._parts = hardware_parts(group.tasks)
        self._cores = sum(each.cores for each in resources.values())
        tasks = {name: _task_grant(each, oversubscribe) for name, each in resources.items()}
        self.grant = Grant(  # without ports, cores and devices
            cpu=_largest_phase(group, _shared_cpu),
            memory_mb=_largest_phase(group, _memory_mb),
            disk_mb=group.ephemeral_disk.size_mb,
            tasks=tasks,
        )
        self.devices = [request for each in resources.values() for request in each.devices]
        devices = sum(map(least_thousandths, self.devices))
        grant = self.grant
        self._amount = grant.cpu, grant.memory_mb, grant.disk_mb, self._cores, devices
        self.plain = not (self.ports or self._parts)  # whether `grant` is the same on any node
        self.veto: Callable[[Grant], Shortage | None] | None = None  # a quota's, on a node's grant
        # Whether its MHz or its share of a device depend on the node.
        self.varies_by_node = bool(self._cores) or any(each.memory_mb for each in self.devices)
        self._grants: dict[object, Grant] = {}

    def amount(self, core_mhz: int) -> Amount:
        """A share of a device's memory counts as the least share, since it differs by device."""
        if not self._cores:
            return self._amount
        return self._amount[CPU] + self._cores * core_mhz, *self._amount[1:]

    def amounts(self, core_mhz: Ints) -> Ints:
        """A row for each of these nodes."""
        amounts = np.array([self._amount], np.int64).repeat(len(core_mhz), axis=0)
        if self._cores:
            amounts[:, CPU] += self._cores * core_mhz
        return amounts

    def device_amounts(self, columns: Columns) -> Ints | int:
        """By row, where it differs: the thousandths that a node must have free."""
        return sum(thousandths_by_row(each, columns) for each in self.devices)

    def assign(
        self, node: Node, usage: Usage, avoided: Container[int], rng: Random
    ) -> Grant | Shortage:
        """The grant on a node that holds `usage`, or why there is none."""
        grant, facts, veto = self.grant, node.facts, self.veto
        if self._parts:
            core_mhz = facts.topology.core_mhz if facts.topology else 0
            judge = (lambda it: veto(self._with_hardware(it, core_mhz))) if veto else None
            hardware = assign_hardware(self._parts, facts, usage, judge)
            if isinstance(hardware, Shortage):
                return hardware
            grant = self._with_hardware(hardware, core_mhz)
        if self.ports:
            ports = assign_ports(self.ports, node, usage, avoided, rng)
            if isinstance(ports, Shortage):
                return ports
            grant = Grant(grant.cpu, grant.memory_mb, grant.disk_mb, ports, grant.tasks)
        if reason := refusal(facts, usage, grant):
            return Shortage(reason, reason)
        return (veto(grant) if veto and not self._parts else None) or grant

    def obstacle(
        self, node: Node, held: Usage, leaving: Sequence[Allocation] = ()
    ) -> Shortage | None:
        """What the node would still lack once these allocations had left."""
        usage = would_hold(held, leaving) if leaving else held
        found = self.assign(node, usage, (), self._unused_rng)
        return found if isinstance(found, Shortage) else None

    def fits(self, node: Node, held: Usage, leaving: Sequence[Allocation] = ()) -> bool:
        return self.obstacle(node, held, leaving) is None

    @cached_property
    def _unused_rng(self) -> Random:
        return Random(0)  # draws ports that nobody gets

    def _with_hardware(self, hardware: Hardware, core_mhz: int) -> Grant:
        key = (core_mhz, *hardware.values())
        if key not in self._grants:
            tasks = dict(self.grant.tasks)
            for name, (cores, devices) in hardware.items():
                cpu = tasks[name].cpu + len(cores) * core_mhz
                tasks[name] = replace(tasks[name], cpu=cpu, cores=cores, devices=devices)
            self._grants[key] = replace(self.grant, cpu=self.amount(core_mhz)[CPU], tasks=tasks)
        return self._grants[key]
