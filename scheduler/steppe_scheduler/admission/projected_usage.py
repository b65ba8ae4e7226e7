"""The namespaces' usage, as the projection of the queue starts and ends their work."""

from steppe_fsm.store.fair_share import RecentUsage, amounts_of
from steppe_fsm.store.state import State
from steppe_model.base import Timestamp
from steppe_scheduler.admission.fair_share import Share, dominant_fraction, share_of
from steppe_scheduler.feasibility.columns import Ints
from steppe_scheduler.resources.amounts import CPU, DEVICES, MEMORY


class ProjectedUsage:
    def __init__(self, state: State, now: Timestamp) -> None:
        self.state, self._start = state, now
        self._usage: dict[str, RecentUsage] = {}

    def add(self, namespace: str, amount: Ints, now: Timestamp) -> None:
        """Work that ends has a negative amount. Every device counts as a GPU here."""
        before = self._of(namespace)
        changes = amount[[CPU, MEMORY, DEVICES]].tolist()
        cpu, memory, gpus = (max(a + b, 0.0) for a, b in zip(before.held, changes, strict=True))
        held = cpu, memory, gpus
        self._usage[namespace] = RecentUsage(namespace, now, held, before.mean_at(now))

    def share_of(self, state: State, namespace: str, now: Timestamp) -> Share:
        usage = self._of(namespace)
        return Share(
            share_of(state, namespace, now).weight,
            dominant_fraction(state, usage.held),
            dominant_fraction(state, usage.mean_at(now)),
        )

    def _of(self, namespace: str) -> RecentUsage:
        held = amounts_of(self.state.indexes.held.get(namespace))
        stored = self.state.recent_usage.get(namespace) or RecentUsage(namespace, self._start, held)
        return self._usage.setdefault(namespace, stored)
