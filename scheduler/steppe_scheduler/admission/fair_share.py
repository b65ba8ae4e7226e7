"""How much of the cluster each namespace has had, for its weight."""

from typing import NamedTuple

from steppe_fsm.store.fair_share import Amounts, amounts_of
from steppe_fsm.store.state import State
from steppe_model.base import Timestamp


class Share(NamedTuple):
    """Its fractions are of the cluster's CPU, memory or GPUs, whichever is the largest."""

    weight: int
    held: float
    recent: float  # the decayed mean of what it has held

    @property
    def usage(self) -> float:
        """The lowest goes first. What is held counts at once, so a burst cannot outrun the mean."""
        return (self.held + self.recent) / self.weight


def share_of(state: State, namespace: str, now: Timestamp) -> Share:
    settings, recent = state.namespaces.get(namespace), state.recent_usage.get(namespace)
    return Share(
        (settings.weight if settings else None) or 1,
        dominant_fraction(state, amounts_of(state.indexes.held.get(namespace))),
        dominant_fraction(state, recent.mean_at(now)) if recent else 0.0,
    )


def dominant_fraction(state: State, amounts: Amounts) -> float:
    pairs = zip(amounts, amounts_of(state.indexes.capacity), strict=True)
    return max(amount / capacity if capacity > 0 else 0.0 for amount, capacity in pairs)
