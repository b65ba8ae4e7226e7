"""What a guarantee covers. The scheduler and the check of a plan share these definitions."""

from collections.abc import Iterable

from steppe_fsm.store.state import State
from steppe_fsm.store.totals import Totals
from steppe_model.state.allocation import WHOLE_DEVICE, Allocation, Grant

Share = tuple[int, int, int]  # MHz, MB and thousandths of a GPU
NO_SHARE: Share = (0, 0, 0)
GPUS = 2


def share_of(grants: Iterable[Grant]) -> Share:
    totals = Totals()
    for grant in grants:
        totals.add(grant)
    return totals.cpu, totals.memory_mb, totals.gpus


def added(base: Share, other: Share, times: int = 1) -> Share:
    return base[0] + times * other[0], base[1] + times * other[1], base[2] + times * other[2]


def guaranteed_to(state: State, namespace: str) -> Share:
    """0 for a resource that the guarantee does not name."""
    found = state.indexes.guarantees.get(namespace)
    return (found.cpu, found.memory_mb, found.gpus * WHOLE_DEVICE) if found else NO_SHARE


def held_by(state: State, namespace: str) -> Share:
    found = state.indexes.held.get(namespace)
    return (found.cpu, found.memory_mb, found.gpus) if found else NO_SHARE


def is_within(guarantee: Share, others: Share, work: Share) -> bool:
    """Whether the guarantee covers `work`, beside the `others` that its namespace holds.

    Only the resources count that the guarantee names and the work uses, and there must be one.
    """
    named = [each for each in range(len(work)) if guarantee[each] and work[each]]
    return bool(named) and all(others[each] + work[each] <= guarantee[each] for each in named)


class HeldShares:
    """What namespaces would hold after changes that are not in the state."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._changes: dict[str, Share] = {}

    def count(self, allocation: Allocation, step: int) -> None:
        if (namespace := allocation.namespace) in self._state.indexes.guarantees:
            before = self._changes.get(namespace, NO_SHARE)
            self._changes[namespace] = added(before, share_of([allocation.grant]), step)

    def copy(self) -> "HeldShares":
        other = HeldShares(self._state)
        other._changes = dict(self._changes)
        return other

    def of(self, namespace: str) -> Share:
        """Right only for a namespace with a guarantee."""
        return added(held_by(self._state, namespace), self._changes.get(namespace, NO_SHARE))
