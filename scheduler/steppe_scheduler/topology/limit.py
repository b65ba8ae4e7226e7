"""A rule that allows at most so many allocations for each value."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from itertools import chain
from operator import attrgetter
from typing import Self

import numpy as np

from steppe_fsm.store.state import State
from steppe_model.spec.job import StoredJob
from steppe_model.spec.task import Constraint
from steppe_model.state.node import Node
from steppe_model.state.placement import WaitingGroup
from steppe_scheduler.budget import DECIDE
from steppe_scheduler.cluster.overlay import PlanOverlay
from steppe_scheduler.cluster.preemption import evictable
from steppe_scheduler.feasibility.accessors import Target, ValueSet
from steppe_scheduler.feasibility.columns import Column, Ints
from steppe_scheduler.feasibility.filtering import filter_nodes
from steppe_scheduler.feasibility.rules import passes
from steppe_scheduler.reconcile.result import Surplus
from steppe_scheduler.slicing import Steps, select
from steppe_scheduler.topology.counts import RoleFilter, is_finished, running
from steppe_scheduler.topology.job_affinity import binding_rules, may_stay
from steppe_scheduler.topology.rule import Placing, Running, Spec, TopologyRule
from steppe_scheduler.topology.tally import CLOSED, Tally, ValueTally


class Limit(TopologyRule, frozen=True):
    most: int = 1

    @classmethod
    def of(cls, constraint: Constraint, group: str | None) -> Self:
        """For an operator that takes an attribute and a count."""
        most = int(constraint.value or 1)
        return cls(constraint.operator, group, Target(constraint.attribute), most)

    def tally(self, placing: Placing) -> Tally:
        return _LimitTally(*placing.count_by(self.target, running(self.group)), self)

    def open_values(self, state: State, spec: Spec, waiting: WaitingGroup) -> ValueSet:
        used = Counter(
            self.target.of(state.nodes[each.node_id])
            for each in state.job_allocs(spec.job.key)
            if each.live and self.group in (None, each.group) and each.node_id in state.nodes
        )
        full = frozenset(value for value, number in used.items() if number >= self.most)
        return ValueSet(self.target, full, wanted=False)

    @staticmethod
    def surplus(running: Running) -> Steps[Surplus]:
        """Those of older versions that break this version's limits."""
        nodes, revision = running.nodes, running.version.revision
        limits = {name: limits_of(spec) for name, spec in running.specs.items()}
        limited = list(chain(*(running.allocations[name] for name in limits if limits[name])))
        older = yield from select(limited, lambda each: each.job_revision != revision)
        if not older:
            return {}
        usage = _LimitUsage()
        for each in limited:
            if each.job_revision == revision:
                usage.add(limits[each.group], nodes[each.node_id])
            yield DECIDE
        refused: Surplus = {}
        for each in older:
            if usage.try_add(limits[each.group], nodes[each.node_id]):
                refused[each.id] = None
            yield DECIDE
        return refused


def limits_of(spec: Spec) -> list[Limit]:
    return [each for each in spec.topology if isinstance(each, Limit)]


class _LimitTally(ValueTally):
    def __init__(self, column: Column, counted: RoleFilter, per_row: Ints, limit: Limit) -> None:
        super().__init__(column, counted, per_row)
        self._limit = limit
        self.terms = np.where(np.array(self.counts) < limit.most, 0.0, CLOSED)

    def update(self, code: int, step: int) -> None:
        self.terms[code] = 0 if self.counts[code] < self._limit.most else CLOSED

    def allowance(self) -> str:
        return f"allowed {self._limit.most}"

    def reason(self) -> str:
        return self._limit.reason


class _LimitUsage:
    """Hands out what the limits allow, to whoever asks first."""

    def __init__(self) -> None:
        self._used: Counter[tuple[Limit, str | None]] = Counter()

    def add(self, limits: Iterable[Limit], node: Node) -> None:
        self._used.update((each, each.target.of(node)) for each in limits)

    def try_add(self, limits: list[Limit], node: Node) -> Limit | None:
        """Returns the limit that refuses, if one does."""
        for limit in limits:
            if self._used[limit, limit.target.of(node)] >= limit.most:
                return limit
        self.add(limits, node)
        return None


def _fullness(overlay: PlanOverlay, spec: Spec, node: Node) -> int:
    """0 with room, 1 with room after preemption, and otherwise 2."""
    held = overlay.occupancy.held(node.id)
    if spec.demand.fits(node, held):
        return 0
    return 1 if spec.demand.fits(node, held, evictable(overlay.state, spec.job, node.id)) else 2


def denied_nodes(
    overlay: PlanOverlay, version: StoredJob, specs: Mapping[str, Spec]
) -> dict[str, dict[str, TopologyRule]]:
    """The nodes that limits and other jobs deny to each group of a system job.

    Nodes that run the group keep it, oldest first. Then come those with room.
    """
    state, columns, usage = overlay.state, overlay.columns, _LimitUsage()
    limits = {name: limits_of(spec) for name, spec in specs.items()}
    verdicts: dict[str, dict[str, TopologyRule | None]] = {name: {} for name in specs}
    staying = {name: may_stay(overlay, spec) for name, spec in specs.items()}
    for each in sorted(
        state.job_allocs(version.key), key=attrgetter("create_index", "node_id", "group")
    ):
        spec, node = specs.get(each.group), state.nodes.get(each.node_id)
        if not (spec and node and (each.live or is_finished(each, version))):
            continue
        row = columns.row_of.get(node.id)
        if row is None or not staying[each.group][row]:
            continue
        matches = all(passes(rule, node) for rule in spec.requirements.lasting)
        if matches and node.id not in verdicts[each.group]:
            verdicts[each.group][node.id] = usage.try_add(limits[each.group], node)
    for name, spec in specs.items():
        rows = filter_nodes(columns, spec.requirements).rows
        for rule in binding_rules(overlay, spec):
            for row in rows[rule.closed(columns)[rows]].tolist():
                verdicts[name].setdefault(columns.nodes[row].id, rule)
        nodes = [columns.nodes[row] for row in rows.tolist()]
        newcomers = [node for node in nodes if node.id not in verdicts[name]]
        for node in sorted(newcomers, key=partial(_fullness, overlay, spec)):
            verdicts[name][node.id] = usage.try_add(limits[name], node)
    return {
        name: {node_id: limit for node_id, limit in found.items() if limit}
        for name, found in verdicts.items()
    }
