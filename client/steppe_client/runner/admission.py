"""Admission: the one place that decides what an allocation waits for before it begins.

Servers hand out what a stopping allocation holds; only its node knows when it lets go.
"""

from collections import Counter
from typing import NamedTuple

from steppe_client.runner.reports import has_succeeded
from steppe_client.runner.state import AllocationState
from steppe_model.state.allocation import WHOLE_DEVICE, Allocation, Grant
from steppe_model.state.node import NodeFacts

Slot = tuple[str, str, str, int]  # namespace, job, group, index


class Obstacle(NamedTuple):
    reason: str
    is_temporary: bool = True  # whether waiting can help


class AdmissionControl:
    """What the admitted allocations hold, until their last process has gone."""

    def __init__(self) -> None:
        self.facts = NodeFacts()
        self._admitted: dict[str, AllocationState] = {}
        self._slots: dict[Slot, dict[str, AllocationState]] = {}
        self._holders: dict[str, AllocationState] = {}  # of ports and cores
        self._on_device: dict[str, dict[str, int]] = {}  # thousandths, by instance and allocation
        self._cpu = self._memory_mb = 0

    def add(self, alloc: AllocationState) -> None:
        grant = alloc.record.alloc.grant
        self._admitted[alloc.id] = alloc
        self._slots.setdefault(_slot(alloc.record.alloc), {})[alloc.id] = alloc
        self._holders |= dict.fromkeys(_exclusive(grant), alloc)
        for instance, thousandths in _devices(grant).items():
            self._on_device.setdefault(instance, {})[alloc.id] = thousandths
        self._cpu += grant.cpu
        self._memory_mb += grant.memory_mb

    def discard(self, alloc: AllocationState) -> None:
        if self._admitted.pop(alloc.id, None) is None:
            return
        grant, slot = alloc.record.alloc.grant, _slot(alloc.record.alloc)
        del self._slots[slot][alloc.id]
        if not self._slots[slot]:
            del self._slots[slot]
        for name in _exclusive(grant):
            self._holders.pop(name, None)
        for instance in _devices(grant):
            del self._on_device[instance][alloc.id]
            if not self._on_device[instance]:
                del self._on_device[instance]
        self._cpu -= grant.cpu
        self._memory_mb -= grant.memory_mb

    def obstacle(self, alloc: AllocationState) -> Obstacle | None:
        return self._earlier_generation(alloc) or self._holder(alloc) or self._lack_of_room(alloc)

    def _earlier_generation(self, alloc: AllocationState) -> Obstacle | None:
        """A canary shares its index with one that stays, so only those that leave count.

        So does a replacement that starts first.
        """
        known, wanted = alloc.node.allocations, alloc.record.alloc
        staying = wanted.previous_id if wanted.awaits_handover else ""
        earlier = [known[it] for it in alloc.record.sources if it in known and it != staying]
        same_slot = self._slots.get(_slot(wanted), {}).values()
        earlier += [each for each in same_slot if each.is_leaving]
        for each in earlier:
            if each.phase != "ended":
                return Obstacle(f"Waiting for the previous allocation {each.id[:8]} to exit")
            if _has_done_the_work(each, alloc.record.alloc):
                return Obstacle(f"Waiting for the servers to hear that {each.id[:8]} has succeeded")
        return None

    def _holder(self, alloc: AllocationState) -> Obstacle | None:
        for name in _exclusive(alloc.record.alloc.grant):
            if holder := self._holders.get(name):
                return Obstacle(f"Waiting for allocation {holder.id[:8]} to release {name}")
        return self._device_holder(alloc)

    def _device_holder(self, alloc: AllocationState) -> Obstacle | None:
        """Others may share the device, as long as this one's share is free."""
        for instance, wanted in _devices(alloc.record.alloc.grant).items():
            held = self._on_device.get(instance, {})
            most = self.facts.device_thousandths().get(instance, WHOLE_DEVICE)
            if held and sum(held.values()) + wanted > most:
                holder = max(held, key=lambda each: self._admitted[each].is_leaving)
                return Obstacle(f"Waiting for allocation {holder[:8]} to release device {instance}")
        return None

    def _lack_of_room(self, alloc: AllocationState) -> Obstacle | None:
        grant = alloc.record.alloc.grant
        capacity, reserved = self.facts.capacity, self.facts.reserved
        if self._memory_mb + grant.memory_mb > capacity.memory_mb - reserved.memory_mb:
            lacking = "memory"
        elif self._cpu + grant.cpu > capacity.cpu - reserved.cpu:
            lacking = "CPU"
        else:
            return None
        for each in self._admitted.values():
            if each.is_leaving:
                return Obstacle(f"Waiting for allocation {each.id[:8]} to release its {lacking}")
        return Obstacle(
            f"The node has less {lacking} than when this was placed", is_temporary=False
        )


def _has_done_the_work(earlier: AllocationState, successor: Allocation) -> bool:
    """Servers that list predecessors stop the successor when they hear of such a success."""
    record = earlier.record
    if earlier.id not in successor.predecessors or record.removed:
        return False
    if successor.gang_id:
        return False  # one member's success is not its gang's, so all may have to run again
    return record.alloc.job_revision == successor.job_revision and has_succeeded(earlier)


def _slot(alloc: Allocation) -> Slot:
    return alloc.namespace, alloc.job_id, alloc.group, alloc.index


def _exclusive(grant: Grant) -> list[str]:
    names = [f"port {port.value} on {port.host_ip}" for port in grant.ports]
    for task in grant.tasks.values():
        names += [f"core {core}" for core in task.cores]
    return names


def _devices(grant: Grant) -> Counter[str]:
    """Thousandths, by instance."""
    held: Counter[str] = Counter()
    for task in grant.tasks.values():
        for device in task.devices:
            held.update(dict.fromkeys(device.ids, device.thousandths))
    return held
