"""The search for the best node that really can take an allocation."""

from collections.abc import Sized
from dataclasses import dataclass, field
from functools import cached_property
from random import Random

from steppe_model.base import Record
from steppe_model.state.allocation import Grant
from steppe_scheduler import budget as costs
from steppe_scheduler.budget import Budget, SliceFull
from steppe_scheduler.cluster.eviction import Eviction
from steppe_scheduler.cluster.gpus import lacking_cards
from steppe_scheduler.cluster.overlay import NodeView
from steppe_scheduler.cluster.preemption import Preemptor, evictable_room, freed
from steppe_scheduler.feasibility.columns import Ints
from steppe_scheduler.placement.victim_search import VictimSearch
from steppe_scheduler.resources.amounts import Shortage, covers
from steppe_scheduler.scoring.node_scorer import NodeScorer
from steppe_scheduler.scoring.ranking import Ranking
from steppe_scheduler.topology.tally import CLOSED


@dataclass
class RefusedNodes:
    """What closer looks at nodes found, kept from slice to slice so that a search ends."""

    reasons: dict[str, str] = field(default_factory=dict)  # node id: reason
    cannot_preempt: dict[str, int] = field(
        default_factory=dict
    )  # node id: evicting up to this is no use
    cannot_outrank: set[str] = field(default_factory=set)  # gangs and borrowers included
    cannot_reclaim: set[str] = field(default_factory=set)


class Choice(Record, frozen=True):
    host: NodeView
    grant: Grant
    preempted: tuple[str, ...] = ()
    basis: str = ""  # its `chosen_by`, if that differs from the rest of its group


class Search:
    """Serves one group for one slice."""

    def __init__(
        self,
        scorer: NodeScorer,
        requests: Sized,
        refused: RefusedNodes,
        budget: Budget,
        rng: Random,
    ) -> None:
        """`requests` are those of the group that are still to be placed."""
        self._scorer, self._refused, self._budget, self._rng = scorer, refused, budget, rng
        self._overlay, self._demand, job = scorer.overlay, scorer.spec.demand, scorer.spec.job
        self._preemptor = Preemptor(self._overlay, job, self._demand)
        networks = [group.network for group in job.groups if group.network]
        self._static_ports = {port.static for each in networks for port in each.ports} - {0}
        self._ranking: Ranking | None = None
        self._evicting: dict[int, Ranking] = {}  # by the highest priority that may go
        self.penalised: set[int] = set()
        self._reclaiming: VictimSearch | None = None
        self._outranking: VictimSearch | None = None
        if job.namespace in self._overlay.state.indexes.guarantees:
            self._reclaiming = VictimSearch(scorer, requests, refused.cannot_reclaim, budget)
        if (ceiling := self._preemptor.ceiling) and self._overlay.occupancy.victims.is_needed:
            hopeless = refused.cannot_outrank
            self._outranking = VictimSearch(scorer, requests, hopeless, budget, ceiling)

    def rescore(self, host: NodeView) -> None:
        score, node_id, row = self._scorer.score, host.node.id, host.row
        penalised = row in self.penalised
        if self._ranking is not None:
            refused = node_id in self._refused.reasons
            self._ranking.set(row, CLOSED if refused else score(host, host.free, penalised).final)
        for ceiling, ranking in self._evicting.items():
            if self._refused.cannot_preempt.get(node_id, 0) >= ceiling:
                ranking.set(row, CLOSED)
            else:
                reach = freed(host.free, self._preemptor.candidates(host, ceiling))
                ranking.set(row, score(host, reach, penalised).final)

    def reconsider(self, host: NodeView) -> None:
        """Something has left the node."""
        self._refused.reasons.pop(host.node.id, None)
        self._refused.cannot_preempt.pop(host.node.id, None)
        for search in filter(None, (self._reclaiming, self._outranking)):
            search.reconsider(host)
        self.rescore(host)

    def penalise(self, rows: set[int]) -> None:
        changed, self.penalised = rows ^ self.penalised, rows
        for row in changed:
            self.rescore(self._overlay.host(row))

    def on_node(self, host: NodeView, evict: bool) -> Choice | None:
        """The caller knows that only a lack of room could rule the node out."""
        fits = covers(host.free, self._demand.amount(host.supply.core_mhz))
        choice = self._assign(host) if fits else None
        if choice or not evict:
            return choice
        reclaiming = self._reclaiming
        if reclaiming and reclaiming.is_within_guarantee() and (found := reclaiming.on_node(host)):
            return self._evict(found)
        if not self._preemptor.ceiling:
            return None
        found = self._outranking.on_node(host) if self._outranking else None
        if found is None or found.is_plain:
            choice = self._preempt(host, self._preemptor.ceiling)
        return choice or (self._evict(found) if found else None)

    def anywhere(self, only: Ints | None) -> Choice | None:
        """Evicts only if no node has room: borrowers if it may, or else lower priorities."""
        if self._ranking is None:
            lacking = lacking_cards(self._overlay, self._demand, self._scorer.feasible.rows)
            self._refused.reasons.update(dict.fromkeys(lacking, "devices"))
            self._ranking = self._rank(self._overlay.room(), list(self._refused.reasons))
            self._apply_penalties()
        ranking = self._ranking
        while (row := ranking.best(only)) is not None:
            if choice := self._assign(self._overlay.host(row)):
                return choice
            self._check_budget()
        reclaiming = self._reclaiming
        if reclaiming and reclaiming.is_within_guarantee() and (found := reclaiming.anywhere(only)):
            return self._evict(found)
        if not self._preemptor.ceiling:
            return None
        found = self._outranking.anywhere(only) if self._outranking else None
        choice = self._preempt_anywhere(only) if found is None or found.is_plain else None
        return choice or (self._evict(found) if found else None)

    def _preempt_anywhere(self, only: Ints | None) -> Choice | None:
        """Of the nodes where the lowest priority has to go, the one that scores best."""
        for ceiling in self._ceilings:
            ranking = self._evicting.get(ceiling) or self._rank_evicting(ceiling)
            while (row := ranking.best(only)) is not None:
                if choice := self._preempt(self._overlay.host(row), ceiling):
                    return choice
                self._check_budget()
        return None

    def _check_budget(self) -> None:
        if self._budget.spent:
            raise SliceFull

    def _rank(self, room: Ints, closed: list[str]) -> Ranking:
        row_of = self._overlay.columns.row_of
        return self._scorer.rank(room, [row_of[each] for each in closed if each in row_of])

    def _apply_penalties(self) -> None:
        for row in self.penalised:
            self.rescore(self._overlay.host(row))

    @cached_property
    def _ceilings(self) -> list[int]:
        occupancy, limit = self._overlay.occupancy, costs.MAX_WORK // costs.COUNT_ALLOCATION
        if occupancy.count_priorities(limit) >= limit:
            raise SliceFull
        return sorted(each for each in occupancy.by_priority if each <= self._preemptor.ceiling)

    def _rank_evicting(self, ceiling: int) -> Ranking:
        room = self._overlay.room() + evictable_room(self._overlay, ceiling)
        closed = [
            node_id for node_id, most in self._refused.cannot_preempt.items() if most >= ceiling
        ]
        ranking = self._evicting[ceiling] = self._rank(room, closed)
        self._apply_penalties()
        return ranking

    def _assign(self, host: NodeView) -> Choice | None:
        if self._demand.plain:
            return Choice(host, self._demand.grant)
        self._budget.work -= costs.ASSIGN
        overlay = self._overlay
        # The job's own static ports are avoided too, or luck could cost another group its place.
        avoided = overlay.lingering(host) | self._static_ports if self._demand.ports else ()
        grant = self._demand.assign(host.node, overlay.usage(host), avoided, self._rng)
        if isinstance(grant, Shortage):
            self._refused.reasons[host.node.id] = grant.reason
            self.rescore(host)
            return None
        return Choice(host, grant)

    def _evict(self, eviction: Eviction) -> Choice:
        overlay, row_of = self._overlay, self._overlay.columns.row_of
        for victim in eviction.victims:
            overlay.evict(victim, overlay.state.version_of(victim).job.priority)
        # A gang's other members free room elsewhere, which the next placements use.
        for node_id in dict.fromkeys(each.node_id for each in eviction.victims):
            if node_id in row_of:
                self._preemptor.forget(host := overlay.host(row_of[node_id]))
                self.reconsider(host)
        choice = self._assign(eviction.host)
        assert choice is not None
        victims = tuple([each.id for each in eviction.victims])
        return Choice(eviction.host, choice.grant, victims, eviction.basis)

    def _preempt(self, host: NodeView, ceiling: int) -> Choice | None:
        self._budget.work -= costs.PREEMPT
        victims = self._preemptor.make_room(host, ceiling)
        if victims is None:
            self._refused.cannot_preempt[host.node.id] = ceiling
            self.rescore(host)
            return None
        self._refused.reasons.pop(host.node.id, None)
        choice = self._assign(host)
        assert choice is not None
        return Choice(host, choice.grant, victims)
