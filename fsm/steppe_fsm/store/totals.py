"""Resources summed over nodes: what a namespace holds, or what the cluster has."""

from dataclasses import dataclass, field

from steppe_fsm.store.usage import count
from steppe_model.state.allocation import Grant
from steppe_model.state.node import GPU, NodeFacts

DeviceKind = tuple[str, str, str]  # vendor, type and model


@dataclass(slots=True)
class Totals:
    members: int = 0  # allocations, or nodes
    cpu: int = 0
    memory_mb: int = 0
    devices: dict[DeviceKind, int] = field(default_factory=dict)  # thousandths
    # These three are summed for allocations only.
    cores: int = 0
    oversubscribed_mb: int = 0  # memory_max beyond memory
    uncapped: int = 0  # tasks whose memory_max is -1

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
            if task.cores:
                self.cores += step * len(task.cores)
            if task.memory_max_mb:
                self.oversubscribed_mb += step * max(task.memory_max_mb - task.memory_mb, 0)
                self.uncapped += step * (task.memory_max_mb < 0)
            for each in task.devices:
                amount = len(each.ids) * each.thousandths
                count(self.devices, (each.vendor, each.type, each.model), step * amount)

    def merge(self, other: "Totals", step: int = 1) -> None:
        self.members += step * other.members
        self.cpu += step * other.cpu
        self.memory_mb += step * other.memory_mb
        self.cores += step * other.cores
        self.oversubscribed_mb += step * other.oversubscribed_mb
        self.uncapped += step * other.uncapped
        for kind, amount in other.devices.items():
            count(self.devices, kind, step * amount)

    def add_node(self, facts: NodeFacts, step: int = 1) -> None:
        self.members += step
        self.cpu += step * (facts.capacity.cpu - facts.reserved.cpu)
        self.memory_mb += step * (facts.capacity.memory_mb - facts.reserved.memory_mb)
        for each in facts.devices:
            amount = len(each.ids) * each.thousandths
            count(self.devices, (each.vendor, each.type, each.model), step * amount)
