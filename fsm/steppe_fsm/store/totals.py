"""Resources summed over nodes: what a namespace holds, or what the cluster has."""

from dataclasses import dataclass, field

from steppe_fsm.store.usage import count
from steppe_model.state.allocation import WHOLE_DEVICE, Grant
from steppe_model.state.node import NodeFacts

DeviceKind = tuple[str, str, str]  # vendor, type and model
GPU = "gpu"  # a type


@dataclass(slots=True)
class Totals:
    members: int = 0  # allocations, or nodes
    cpu: int = 0
    memory_mb: int = 0
    devices: dict[DeviceKind, int] = field(default_factory=dict)  # thousandths

    @property
    def gpus(self) -> int:
        """In thousandths."""
        return sum(amount for (_, type, _), amount in self.devices.items() if type == GPU)

    def add(self, grant: Grant, step: int = 1) -> None:
        """Count a grant in, or with a step of -1 out."""
        self.members += step
        self.cpu += step * grant.cpu
        self.memory_mb += step * grant.memory_mb
        for task in grant.tasks.values():
            for each in task.devices:
                amount = len(each.ids) * each.thousandths
                count(self.devices, (each.vendor, each.type, each.model), step * amount)

    def add_node(self, facts: NodeFacts, step: int = 1) -> None:
        self.members += step
        self.cpu += step * (facts.capacity.cpu - facts.reserved.cpu)
        self.memory_mb += step * (facts.capacity.memory_mb - facts.reserved.memory_mb)
        for each in facts.devices:
            amount = len(each.ids) * WHOLE_DEVICE
            count(self.devices, (each.vendor, each.type, each.model), step * amount)
