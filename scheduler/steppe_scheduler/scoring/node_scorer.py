"""One group's view of the nodes for one slice: which are open to it, and how good each is."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from steppe_model.state.placement import SCORE_FIELDS, Score
from steppe_scheduler.cluster.overlay import NodeView, PlanOverlay
from steppe_scheduler.feasibility.columns import Floats, Ints
from steppe_scheduler.feasibility.filtering import filter_nodes
from steppe_scheduler.group_spec import GroupSpec
from steppe_scheduler.resources.amounts import CORE_MHZ, Amount, covers
from steppe_scheduler.scoring.binpack import BinPackScores, fit_on_node
from steppe_scheduler.scoring.ranking import Buckets, Ranking
from steppe_scheduler.scoring.term import FIT, TIE_BREAKER, Candidate, ScoreTerm
from steppe_scheduler.scoring.terms import TERMS
from steppe_scheduler.topology.counts import AllocCounts, AllocRole, running
from steppe_scheduler.topology.job_affinity import binding_rules, relying_rules
from steppe_scheduler.topology.registry import in_checking_order, preference_rules
from steppe_scheduler.topology.rule import Pending, Placing
from steppe_scheduler.topology.tally import CLOSED, ValueTally

Terms = list[tuple[ScoreTerm, float]]  # those that are not 0 on a node
_NO_ROOM = Score(final=CLOSED)


class NodeScorer:
    def __init__(
        self,
        overlay: PlanOverlay,
        alloc_counts: AllocCounts,
        spec: GroupSpec,
        batch: Pending,
        ahead: Sequence[Pending] = (),
    ) -> None:
        """`ahead` are the batches that are still to be placed, with this one first."""
        self.overlay, self.spec = overlay, spec
        self._alloc_counts, self._role = alloc_counts, batch.role
        columns = overlay.columns
        self.feasible = filter_nodes(columns, spec.requirements)
        self._is_peer = running(spec.group.name)
        self._peers = alloc_counts.on_rows(self._is_peer, columns)
        terms = (kind.of(spec, overlay, self.feasible.rows) for kind in TERMS)
        self._terms = [each for each in terms if each]
        self._readers = [each.value_on for each in self._terms if each.reads_nodes]
        self._known: dict[tuple[object, ...], tuple[Score, Terms]] = {}

        placing = Placing(overlay, alloc_counts, batch, ahead, self.feasible.rows)
        preferences = [rule.tally(placing) for rule in preference_rules(spec.job, spec.group)]
        rules = *in_checking_order(spec.topology), *binding_rules(overlay, spec)
        self.constraints = {rule: rule.tally(placing) for rule in rules}
        relied_on = [rule.tally(placing) for rule in relying_rules(overlay, spec)]
        self.tallies = [*preferences, *self.constraints.values(), *relied_on]
        self._preferences = [each for each in preferences if isinstance(each, ValueTally)]
        self._by_value = [each for each in self.tallies if isinstance(each, ValueTally)]
        self._by_node = [each for each in self.tallies if not isinstance(each, ValueTally)]

    def shift(self, role: AllocRole, host: NodeView, step: int) -> None:
        """Count one of the job's allocations out, or back in."""
        self._alloc_counts.shift(role, host, step)
        if self._is_peer(role):
            self._peers[host.row] += step
        for tally in self.tallies:
            if tally.counted(role):
                tally.shift(host.row, step)

    def record_placement(self, host: NodeView) -> None:
        row = host.row
        self._alloc_counts.shift(self._role, host, 1)
        self._peers[row] = self._peers.item(row) + 1
        for tally in self.tallies:
            tally.record_placement(row)

    def allows(self, row: int) -> bool:
        """Whether the topology rules leave room for one more on this node."""
        return not any(tally.is_closed(row) for tally in self.constraints.values())

    def score(self, host: NodeView, free: Amount, failed_here: bool) -> Score:
        """Without spread. Its `final` is CLOSED if the node has no room."""
        return self._scored(host, free, failed_here)[0]

    def full_score(self, host: NodeView, free: Amount, failed_here: bool) -> Score:
        score, terms = self._scored(host, free, failed_here)
        spread = 0.0
        for tally in self._preferences:
            spread += tally.term(host.row)
        if spread:
            score = replace(score, final=_final(score.fit, terms, spread), spread=spread)
        if score.other_terms and self.overlay.state.level < 2:
            return replace(score, other_terms={})
        return score

    def _scored(self, host: NodeView, free: Amount, failed_here: bool) -> tuple[Score, Terms]:
        row = host.row
        for tally in self._by_node:
            if tally.is_closed(row):
                return _NO_ROOM, []
        # Not the whole supply: its sets are slow to compare, and device ids differ on every node.
        key: tuple[object, ...] = host.supply.sizes, free, self._peers.item(row), failed_here
        for read in self._readers:
            key += (read(row),)
        found = self._known.get(key)
        if found is None:
            found = self._known[key] = self._compute(host, free, failed_here)
        return found

    def _compute(self, host: NodeView, free: Amount, failed_here: bool) -> tuple[Score, Terms]:
        sizes, peers = host.supply.sizes, self._peers.item(host.row)
        need = self.spec.demand.amount(sizes[CORE_MHZ])
        if not covers(free, need):
            return _NO_ROOM, []
        terms: Terms = []
        for term in self._terms:
            if score := term.score(Candidate(free, peers, failed_here, term.value_on(host.row))):
                terms.append((term, float(np.asarray(score))))
        fit = fit_on_node(sizes, free, need, self.spec.config.algorithm)
        fields: dict[str, Any] = {term.name: value for term, value in terms}
        others = {name: fields.pop(name) for name in list(fields) if name not in SCORE_FIELDS}
        return Score(_final(fit, terms), fit, **fields, other_terms=others), terms

    def rank(self, room: Ints, refused: list[int]) -> Ranking:
        """`score` for every node at once."""
        buckets, occupancy = self._buckets, self.overlay.occupancy
        binpack = occupancy.columns.derived(BinPackScores, partial(BinPackScores, occupancy.sizes))
        fit = binpack.of(self.spec.demand, room, self.spec.config.algorithm)
        terms = []
        for term in self._terms:
            scores = np.asarray(term.score(Candidate(room.T, self._peers, False, term.values())))
            if np.count_nonzero(scores):
                terms.append((term, scores))
        finals = _finals(fit, terms)[buckets.rows]
        for tally in self._by_node:
            finals[tally.closed(buckets.rows)] = CLOSED
        if refused:
            positions = buckets.position_of_row[refused]
            finals[positions[positions >= 0]] = CLOSED
        return Ranking(buckets, finals)

    @cached_property
    def _buckets(self) -> Buckets:
        # What is weighed against spread must be equal within a bucket.
        weighed = [it.by_row for it in self._terms if it.is_preference and it.by_row is not None]
        preference = np.sum(weighed, axis=0) if self._preferences and weighed else None
        make = partial(Buckets, self.feasible.rows, len(self._peers), self._by_value, preference)
        if self._by_value:
            return make()
        return self.overlay.columns.derived((Buckets, self.spec.requirements), make)


def _final(fit: float, terms: Terms, spread: float = 0.0) -> float:
    """The mean of the terms that apply, plus those that are added."""

    def weighed(name: str, value: float) -> float:
        return value * TIE_BREAKER if any(name in term.outranks for term, _ in terms) else value

    total, applying, added = weighed(FIT, fit), 1, 0.0
    for term, value in terms:  # `sum` rounds differently from Python 3.12 on
        if term.is_added:
            added += value
        else:
            total, applying = total + weighed(term.name, value), applying + 1
    return (total + spread) / (applying + bool(spread)) + added


def _finals(fit: Floats, terms: list[tuple[ScoreTerm, Floats]]) -> Floats:
    """`_final` for every node, to the last bit."""

    def weighed(name: str, values: Floats) -> Floats:
        above = [scores != 0 for term, scores in terms if name in term.outranks]
        return np.where(np.any(above, axis=0), values * TIE_BREAKER, values) if above else values

    total = weighed(FIT, fit)
    applying: Ints | int = 1
    added: Floats | float = 0.0
    for term, scores in terms:
        if term.is_added:
            added = added + scores
        else:
            total, applying = total + weighed(term.name, scores), applying + (scores != 0)
    return total / applying + added if terms else total
