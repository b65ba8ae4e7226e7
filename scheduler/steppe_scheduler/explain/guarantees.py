"""Where a guarantee, and not the size of the cluster, is why a node has no room."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from steppe_fsm.store.guarantees import GPUS, NO_SHARE, Share, added, guaranteed_to
from steppe_model.state.allocation import WHOLE_DEVICE
from steppe_scheduler.budget import Budget
from steppe_scheduler.cluster.guarantees import least_share
from steppe_scheduler.cluster.victim_order import Candidates
from steppe_scheduler.explain.checks import SingleCheck
from steppe_scheduler.feasibility.columns import Ints, Mask
from steppe_scheduler.placement.reach import Reach
from steppe_scheduler.placement.victim_search import VictimSearch
from steppe_scheduler.scoring.node_scorer import NodeScorer

GUARANTEE = "guarantee"
NOT_RECLAIMED = (
    "other namespaces borrow the room for services, system jobs or work that forbids retries, "
    "which a guarantee does not evict"
)
PROTECTED = "making room would evict work that a guarantee protects"
_UNITS = "MHz", "MB", "GPUs"


class GuaranteeCase:
    def __init__(self, scorer: NodeScorer, reach: Reach, short: Ints) -> None:
        """`short` is what each node lacks without preemption."""
        self._scorer, self._reach, self._short = scorer, reach, short
        self._overlay, self._spec = scorer.overlay, scorer.spec

    @cached_property
    def checks(self) -> list[SingleCheck]:
        """Each refuses the nodes that lack room, and would have it but for one reason."""
        if self._reach.candidates is None:
            return []
        left, found = ~self._fits(self._reach.chosen), []
        for victims, reason in self._out_of_reach(self._reach.candidates):
            refused = left & self._fits(self._reach.chosen | victims)
            left = left & ~refused
            found.append(SingleCheck(GUARANTEE, ~refused, reason, ""))
        return found

    def forbids_victims(self, row: int) -> bool:
        """Whether the node's victims, though each could go, may not go together."""
        if self._reach.candidates is None:
            return False
        if self._reach.together > 1:  # the victims of its other members count too
            return bool((self._short[row] > 0).any())
        host = self._overlay.host(row)
        return not any(search.on_node(host) for search in self._searches)

    @cached_property
    def _searches(self) -> list[VictimSearch]:
        reach = self._reach
        ceilings = (None, reach.ceiling) if reach.reclaims else (reach.ceiling,)
        return [VictimSearch(self._scorer, range(1), set(), Budget(), each) for each in ceilings]

    def _out_of_reach(self, candidates: Candidates) -> Iterator[tuple[Mask, str]]:
        reach = self._reach
        if reach.reclaims:
            yield candidates.borrowed(), NOT_RECLAIMED
            yield candidates.borrowed() | candidates.guaranteed(), PROTECTED
            return
        if self._spec.job.namespace in self._overlay.state.indexes.guarantees:
            yield candidates.reclaimable(), f"others borrow the room, but {self._why_not_within()}"
        yield candidates.guaranteed(reach.ceiling), PROTECTED

    def _fits(self, victims: Mask) -> Mask:
        assert self._reach.candidates is not None
        return np.asarray((self._reach.candidates.room(victims) >= self._short).all(axis=1))

    def _why_not_within(self) -> str:
        spec, name = self._spec, self._spec.job.namespace
        work = added(
            NO_SHARE, least_share(spec.demand, self._overlay.occupancy), self._reach.together
        )
        guarantee, held = guaranteed_to(self._overlay.state, name), self._overlay.held.of(name)
        for part, limit in enumerate(guarantee):
            if limit and work[part] and held[part] + work[part] > limit:
                return (
                    f'namespace "{name}" holds {_number(held, part)} of its guaranteed '
                    f"{_number(guarantee, part)} {_UNITS[part]}, "
                    f"and this needs {_number(work, part)}"
                )
        return f'the guarantee of namespace "{name}" names none of the resources that this uses'


def _number(share: Share, part: int) -> str:
    return f"{share[part] / WHOLE_DEVICE:g}" if part == GPUS else str(share[part])
