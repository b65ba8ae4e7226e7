"""The resources that can be counted, in the order of DIMENSIONS. Devices are in thousandths."""

from typing import NamedTuple

import numpy as np

from steppe_fsm.store.usage import Usage
from steppe_model.base import Record
from steppe_model.state.allocation import Grant
from steppe_model.state.node import NodeFacts
from steppe_scheduler.feasibility.columns import Ints

DIMENSIONS = ("cpu", "memory", "disk", "cores", "devices")
CPU, MEMORY, DISK, CORES, DEVICES = range(len(DIMENSIONS))
UNLIMITED = 1 << 40
Amount = tuple[int, ...]
Sizes = tuple[int, int, int]  # a node's CPU, MEMORY and CORE_MHZ
CORE_MHZ = 2


class Shortage(Record, frozen=True):
    """What one node lacks for a group."""

    reason: str  # the key under which a failure counts the node
    detail: str  # in words, for explain


class Supply(NamedTuple):
    """What a node offers to allocations."""

    cpu: int
    memory_mb: int
    disk_mb: int
    core_mhz: int
    cores: frozenset[int]
    devices: frozenset[tuple[str, int]]  # each instance's id and thousandths

    @property
    def sizes(self) -> Sizes:
        return self.cpu, self.memory_mb, self.core_mhz

    def spare(self, usage: Usage) -> Amount:
        cores, devices = self.cores, 0
        for instance, most in self.devices:
            devices += max(most - usage.devices.get(instance, 0), 0)
        return (
            self.cpu - usage.cpu,
            self.memory_mb - usage.memory_mb,
            self.disk_mb - usage.disk_mb,
            len(cores.difference(usage.cores) if usage.cores else cores),
            devices,
        )


def supply_of(facts: NodeFacts) -> Supply:
    capacity, reserved, topology = facts.capacity, facts.reserved, facts.topology
    cores = [core for each in topology.numa_nodes for core in each.cores] if topology else []
    return Supply(
        capacity.cpu - reserved.cpu,
        capacity.memory_mb - reserved.memory_mb,
        capacity.disk_mb - reserved.disk_mb,
        topology.core_mhz if topology else 0,
        frozenset(cores).difference(reserved.cores),
        frozenset(facts.device_thousandths().items()),
    )


def amount_of(grant: Grant) -> Amount:
    cores = devices = 0
    for task in grant.tasks.values():
        cores += len(task.cores)
        for device in task.devices:
            devices += len(device.ids) * device.thousandths
    return grant.cpu, grant.memory_mb, grant.disk_mb, cores, devices


def covers(free: Amount, need: Amount) -> bool:
    return (
        free[CPU] >= need[CPU]
        and free[MEMORY] >= need[MEMORY]
        and free[DISK] >= need[DISK]
        and free[CORES] >= need[CORES]
        and free[DEVICES] >= need[DEVICES]
    )


def times_fitting(room: Ints, amounts: Ints) -> Ints:
    """For each row, how often its amount goes into its room."""
    times = np.where(amounts > 0, np.maximum(room, 0) // np.maximum(amounts, 1), UNLIMITED)
    least: Ints = times.min(axis=1)
    return least


def plus(base: Amount, other: Amount, step: int = 1) -> Amount:
    return (
        base[CPU] + step * other[CPU],
        base[MEMORY] + step * other[MEMORY],
        base[DISK] + step * other[DISK],
        base[CORES] + step * other[CORES],
        base[DEVICES] + step * other[DEVICES],
    )
