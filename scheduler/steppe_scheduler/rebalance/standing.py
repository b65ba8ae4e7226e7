"""How well a group stands on its nodes, by the scheduler's own rules and score terms.

Let the group's allocations be placed where they are, one after another, and add up what the rules
and terms say of each. The order makes no difference, so the sum belongs to the layout alone: it is
the group's standing. A move changes it by the target's terms less the source's, with the allocation
counted out. Moves that raise it can therefore never lead back to an earlier layout.

As in the scheduler, spreads and what is weighed with them come first, and the score breaks their
ties. Ahead of both comes how many allocations break a constraint between jobs. Terms that read how
full a node is are left out, since other jobs' moves change those.
"""

from typing import NamedTuple

import numpy as np

from steppe_scheduler.cluster.overlay import NodeView, PlanOverlay
from steppe_scheduler.feasibility.columns import Floats, Ints, Mask
from steppe_scheduler.feasibility.filtering import filter_nodes
from steppe_scheduler.placement.batches import Batch
from steppe_scheduler.rebalance.layout import GroupLayout
from steppe_scheduler.rebalance.neighbours import Neighbours
from steppe_scheduler.scoring.term import Candidate
from steppe_scheduler.scoring.terms import TERMS
from steppe_scheduler.scoring.terms.affinity import Affinity
from steppe_scheduler.scoring.terms.anti_affinity import JobAntiAffinity
from steppe_scheduler.scoring.terms.keep_off_gpus import KeepOffGpus
from steppe_scheduler.topology.counts import AllocRole, running
from steppe_scheduler.topology.registry import preference_rules
from steppe_scheduler.topology.rule import Placing, TopologyRule
from steppe_scheduler.topology.rules.spread import SpreadRule
from steppe_scheduler.topology.tally import ValueTally

DECIMALS = 9  # equal sums may differ in their last bits
MENDS = "meets a constraint between jobs again"
_TERM_REASONS = {
    JobAntiAffinity.name: "parts it from other copies",
    Affinity.name: "meets its affinities better",
    KeepOffGpus.name: "leaves a node with GPUs to work that needs them",
}


class Gains(NamedTuple):
    """What a move from one node would add to the standing, for each of some rows."""

    rows: Ints
    preference: Floats
    score: Floats
    allowed: Mask  # by the constraints on topology and between jobs
    harmful: Mask  # to another job
    mends: bool  # whether it ends the breach of a constraint between jobs
    parts: list[tuple[str, Floats]]  # what the two sums are made of, each with its reason

    @property
    def better(self) -> Mask:
        gains = np.where(self.preference == 0, self.score > 0, self.preference > 0)
        return self.allowed & (gains | self.mends)

    @property
    def no_worse(self) -> Mask:
        is_equal: Mask = (self.preference == 0) & (self.score == 0)
        return self.better | (self.allowed & is_equal)

    def reason(self, row: int) -> str:
        position = np.flatnonzero(self.rows == row)[0]
        found = [text for text, gains in self.parts if round(gains[position], DECIMALS) > 0]
        return "; ".join(dict.fromkeys([MENDS, *found] if self.mends else found))


class Standing:
    """Serves one group for one slice, until another group of its job moves."""

    def __init__(self, overlay: PlanOverlay, neighbours: Neighbours, layout: GroupLayout) -> None:
        spec, columns = layout.spec, overlay.columns
        self._columns, self._neighbours = columns, neighbours
        self.layout, self._role = layout, AllocRole(spec.group.name)
        self.feasible = filter_nodes(columns, spec.requirements).rows
        self._peers = layout.counts.on_rows(running(spec.group.name), columns)
        batch = Batch(spec, self._role, True, spec.datacenters(overlay.state))
        placing = Placing(overlay, layout.counts, batch, (), self.feasible)
        self._constraints = [rule.tally(placing) for rule in spec.topology]
        tallies = [(rule, rule.tally(placing)) for rule in preference_rules(spec.job, spec.group)]
        self._preferences = [
            (_rule_reason(rule), tally) for rule, tally in tallies if isinstance(tally, ValueTally)
        ]
        terms = filter(None, (kind.of(spec, overlay, self.feasible) for kind in TERMS))
        self._terms = [each for each in terms if each.by_row is not None or not each.reads_nodes]
        self._gpu_penalty: Floats | None = None
        for term in list(self._terms):
            # Here it depends on where other jobs are, so it may forbid a move but not cause one.
            if spec.job_affinities and isinstance(term, KeepOffGpus):
                self._terms.remove(term)
                self._gpu_penalty = term.by_row

    def gains(self, source: int, rows: Ints, *, keeps_apart: bool = True) -> Gains:
        """Without `keeps_apart`, it costs nothing for copies to share a node."""
        rows = rows[rows != source]
        self._count(source, -1)
        preferences, scores = self._terms_on(np.append(rows, source), keeps_apart)
        allowed, harmful, mends = np.ones(len(rows), bool), np.zeros(len(rows), bool), False
        if self.layout.related:
            spec = self.layout.spec
            found = self._neighbours.verdicts(self._columns, spec.job, spec.group, source)
            allowed, harmful, mends = found.allowed[rows], found.harmful[rows], found.mends
        if self._gpu_penalty is not None and not mends:
            allowed &= self._gpu_penalty[rows] >= self._gpu_penalty[source]
        for tally in self._constraints:
            allowed &= ~tally.closed(rows)
        self._count(source, 1)
        preferences = [(text, values[:-1] - values[-1]) for text, values in preferences]
        scores = [(text, values[:-1] - values[-1]) for text, values in scores]
        sums = _sum(preferences, len(rows)), _sum(scores, len(rows))
        return Gains(rows, *sums, allowed, harmful, mends, preferences + scores)

    def worst_first(self, sources: Ints) -> Ints:
        """One of each kind: nodes that every rule and term takes for equal have equal gains."""
        preferences, scores = self._terms_on(sources, keeps_apart=True)
        tallies = [*self._constraints, *(tally for _, tally in self._preferences)]
        kinds = [each.codes[sources] for each in tallies if isinstance(each, ValueTally)]
        kinds += [sources] if self.layout.related else []
        keys = np.array([*kinds, _sum(scores, len(sources)), _sum(preferences, len(sources))])
        keys = np.vstack((self._peers[sources], keys))
        order = np.lexsort(keys)
        is_first = np.diff(keys[:, order], prepend=np.inf).any(axis=0)
        rows: Ints = sources[order[is_first]]
        return rows

    def shift(self, host: NodeView, step: int) -> None:
        """Count one of the group's allocations in, or with a step of -1 out."""
        self.layout.counts.shift(self._role, host, step)
        self._count(host.row, step)

    def _count(self, row: int, step: int) -> None:
        self._peers[row] += step
        for tally in (*self._constraints, *(tally for _, tally in self._preferences)):
            if tally.counted(self._role):
                tally.shift(row, step)

    def _terms_on(
        self, rows: Ints, keeps_apart: bool
    ) -> tuple[list[tuple[str, Floats]], list[tuple[str, Floats]]]:
        """What one more allocation would get on each row: as preferences, and as its score."""
        preferences = [(text, each.terms[each.codes[rows]]) for text, each in self._preferences]
        scores = []
        for term in self._terms:
            value = 0.0 if term.by_row is None else term.by_row[rows]
            score = term.score(Candidate(None, self._peers[rows] * keeps_apart, False, value))
            text = _TERM_REASONS.get(term.name, f"scores better on {term.name}")
            scores.append((text, np.broadcast_to(np.asarray(score, float), len(rows))))
            if term.is_preference and self._preferences:
                preferences.append(scores[-1])
        return preferences, scores


def _sum(parts: list[tuple[str, Floats]], length: int) -> Floats:
    return sum((values for _, values in parts), np.zeros(length)).round(DECIMALS)


def _rule_reason(rule: TopologyRule) -> str:
    """It names no value of a node, which the reader may have no right to see."""
    if isinstance(rule, SpreadRule):
        return f"restores its spread over {rule.target.text}"
    return f"meets its {rule.name} better"
