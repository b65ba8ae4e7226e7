"""The search for the node whose victims cost least, in a cluster with gangs or guarantees."""

from collections.abc import Sized

import numpy as np

from steppe_fsm.store.guarantees import added, guaranteed_to
from steppe_scheduler import budget as costs
from steppe_scheduler.budget import Budget, SliceFull
from steppe_scheduler.cluster.eviction import Eviction, Evictor
from steppe_scheduler.cluster.guarantees import least_share
from steppe_scheduler.cluster.overlay import NodeView
from steppe_scheduler.cluster.victim_order import HOPELESS, Candidates, VictimOrder
from steppe_scheduler.feasibility.columns import Ints
from steppe_scheduler.placement.reach import may_reclaim
from steppe_scheduler.resources.amounts import CORE_MHZ, times_fitting
from steppe_scheduler.scoring.node_scorer import NodeScorer

MAX_LOOKS = 100  # at nodes that would do, for one placement


class VictimSearch:
    """Serves one group for one slice. It preempts up to a `ceiling`, or without one reclaims."""

    def __init__(
        self,
        scorer: NodeScorer,
        requests: Sized,
        hopeless: set[str],
        budget: Budget,
        ceiling: int | None = None,
    ) -> None:
        """`requests` are those still to be placed, and `hopeless` the nodes found of no use."""
        self._scorer, self._overlay, self._spec = scorer, scorer.overlay, scorer.spec
        self._requests, self._hopeless, self._budget = requests, hopeless, budget
        self._ceiling = ceiling
        self._order: VictimOrder | None = None
        self._namespace = scorer.spec.job.namespace
        self._evictor = Evictor(
            self._overlay, self._namespace, self._spec.demand, reclaims=ceiling is None
        )
        self._evicted_before = 0  # when the order was made

    def is_within_guarantee(self) -> bool:
        """Whether the next placement may be, with the rest of its gang."""
        return may_reclaim(self._overlay, self._spec, self._together)

    def reconsider(self, host: NodeView) -> None:
        """Something has left the node."""
        self._hopeless.discard(host.node.id)
        if self._order:
            self._order.least_costs[host.row] = 0

    def on_node(self, host: NodeView) -> Eviction | None:
        standings = self._ordered().on(host.row)
        self._budget.work -= costs.PREEMPT + costs.WEIGH_VICTIM * len(standings)
        return self._evictor.choose(host, standings, self._together)

    def anywhere(self, only: Ints | None) -> Eviction | None:
        """Looks at nodes by the least that they could cost, until one is the cheapest in fact."""
        least, rows = self._ordered().least_costs, self._open_rows(only)
        found: dict[int, Eviction] = {}
        while len(rows) and len(found) < MAX_LOOKS:
            row = int(rows[least[rows].argmin()])
            if least[row] == HOPELESS or row in found:
                break
            host = self._overlay.host(row)
            eviction = None if host.node.id in self._hopeless else self.on_node(host)
            if eviction is None:
                self._hopeless.add(host.node.id)
                least[row] = HOPELESS
            elif eviction.cost <= least[row]:
                return eviction
            else:
                found[row], least[row] = eviction, eviction.cost
            # The next slice must have less to do: it skips the hopeless and orders the rest anew.
            is_outdated = len(self._overlay.evicted) > self._evicted_before
            if (is_outdated or not found) and self._budget.spent:
                raise SliceFull
        return min(found.values(), key=lambda each: each.cost, default=None)

    def _open_rows(self, only: Ints | None) -> Ints:
        rows = self._scorer.feasible.rows
        if only is not None:
            rows = rows[np.isin(rows, only)]
        for tally in self._scorer.constraints.values():
            rows = rows[~tally.closed(rows)]
        return rows

    def _ordered(self) -> VictimOrder:
        if self._order is None:
            overlay, ceiling = self._overlay, self._ceiling
            if not overlay.occupancy.victims.catch_up(costs.MAX_WORK // costs.LIST_VICTIM):
                raise SliceFull
            candidates = Candidates(overlay, self._spec.job)
            chosen = candidates.reclaimable() if ceiling is None else candidates.outranked(ceiling)
            rows = self._scorer.feasible.rows
            self._order = VictimOrder(
                overlay, candidates, chosen, rows, self._fitting, self._wanted
            )
            row_of = overlay.columns.row_of
            self._order.least_costs[[row_of[id] for id in self._hopeless if id in row_of]] = (
                HOPELESS
            )
            self._evicted_before = len(overlay.evicted)
        return self._order

    def _fitting(self, room: Ints, rows: Ints) -> Ints:
        core_mhz = self._overlay.occupancy.sizes[rows, CORE_MHZ]
        times = times_fitting(room, self._spec.demand.amounts(core_mhz))
        return np.minimum(times, 1) if self._spec.one_to_a_node else times

    @property
    def _together(self) -> int:
        return len(self._requests) if self._spec.group.gang else 1

    @property
    def _wanted(self) -> int:
        """How many of the requests this search may serve."""
        wanted = len(self._requests)
        if self._ceiling is None:
            guarantee = guaranteed_to(self._overlay.state, self._namespace)
            spare = added(guarantee, self._overlay.held.of(self._namespace), -1)
            share = least_share(self._spec.demand, self._overlay.occupancy)
            for limit, left, each in zip(guarantee, spare, share, strict=True):
                if limit and each:
                    wanted = min(wanted, left // each)
        return wanted
