"""`balance_datacenters`: with N allocations and D datacenters, each holds N // D or one more."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Self

import numpy as np
from msgspec.structs import replace

from steppe_fsm.store.state import State
from steppe_model.spec.job import Group, Job
from steppe_model.spec.task import Constraint
from steppe_model.state.allocation import Allocation
from steppe_model.state.placement import WaitingGroup
from steppe_scheduler.budget import COUNT_ALLOCATION
from steppe_scheduler.cluster.overlay import PlanOverlay
from steppe_scheduler.feasibility.accessors import DATACENTER, ValueSet
from steppe_scheduler.feasibility.filtering import filter_nodes
from steppe_scheduler.feasibility.rules import InDatacenters, InPool
from steppe_scheduler.reconcile.result import Move, Surplus
from steppe_scheduler.remedy import REWRITE, Remedy
from steppe_scheduler.resources.amounts import CORE_MHZ, times_fitting
from steppe_scheduler.slicing import Steps, parts
from steppe_scheduler.topology.counts import AllocRole, RoleFilter, is_finished, running
from steppe_scheduler.topology.job_affinity import binding_rules
from steppe_scheduler.topology.rule import Placing, Running, Spec, TopologyRule
from steppe_scheduler.topology.shares import Cell, Shares, allot, even_then_any, roomiest_first
from steppe_scheduler.topology.tally import CLOSED, Tally, ValueTally

PLANNED = 1e6  # the term of a datacenter that the group should use; it outweighs every spread
REBALANCING = "alloc is being moved to balance datacenters"


class Balance(TopologyRule, frozen=True):
    @classmethod
    def of(cls, constraint: Constraint, group: str | None) -> Self:
        return cls(constraint.operator, group, DATACENTER)

    def datacenters(self, state: State, job: Job) -> tuple[str, ...]:
        """Those that the job names, and those with a node in its pool that its wildcards match."""
        pool, wanted = InPool(job.node_pool), InDatacenters(job.datacenters)
        found = {name for name in job.datacenters if "*" not in name}
        for pool_name, name in state.indexes.datacenters:
            if pool.accepts(pool_name) and wanted.accepts(name):
                found.add(name)
        return tuple(sorted(found))

    def tally(self, placing: Placing) -> Tally:
        planned = _planned_shares(placing) if self.group is None else {}
        return _BalanceTally(placing, self, planned)

    def open_values(self, state: State, spec: Spec, waiting: WaitingGroup) -> ValueSet | None:
        if waiting.canary:
            return None
        held: Counter[str] = Counter()
        for each in state.job_allocs(spec.job.key):
            node = state.nodes.get(each.node_id)
            counts = _is_serving(each) or is_finished(each, spec.version)
            if node and counts and self.group in (None, each.group):
                held[node.facts.datacenter] += 1
        slots = Shares.of(spec.counts, self.group, waiting.datacenters).slots(held)
        names = [name for name in waiting.datacenters if slots.is_open(name)]
        return ValueSet(DATACENTER, frozenset(names))

    @staticmethod
    def surplus(running: Running) -> Steps[Surplus]:
        """What a scale-down removes, and what must leave a datacenter that holds too many."""
        overlay, version, job = running.overlay, running.version, running.version.job
        rules = [rule for spec in running.specs.values() for rule in _balances(spec)]
        if not rules:
            return {}
        names = rules[0].datacenters(overlay.state, job)
        counts = {each.name: each.count for each in job.groups}
        slots = {rule.group: Shares.of(counts, rule.group, names).slots({}) for rule in rules}
        wanted = {name: count for name, count in counts.items() if None in slots or name in slots}
        held: dict[Cell, list[Allocation]] = {(g, name): [] for g in wanted for name in names}
        current = dict.fromkeys(held, 0)
        room: dict[Cell, int] = {}
        for group in wanted:
            on_nodes: Counter[str] = Counter()
            for part in parts(running.allocations[group]):
                on_nodes.update([each.node_id for each in part])
                for each in part:
                    cell = group, running.nodes[each.node_id].facts.datacenter
                    # One in a datacenter that the job has left is replaced whatever its count.
                    if cell in held:
                        held[cell].append(each)
                        if each.job_revision == version.revision:
                            current[cell] += 1
                yield COUNT_ALLOCATION * len(part)
            more = _room_by_datacenter(overlay, running.specs[group], on_nodes)
            room.update({(group, name): more.get(name, 0) for name in names})
        stages = [current, {cell: len(kept) for cell, kept in held.items()}]
        if None in slots and len(wanted) > 1 and not job.runs_to_completion:
            # One group makes way where that is the only place for another.
            stages.append({cell: len(kept) + room[cell] for cell, kept in held.items()})
        allowed = allot(wanted, slots, roomiest_first(names, room), stages)
        surplus: Surplus = {}
        for (group, name), kept in held.items():
            elsewhere = ValueSet(DATACENTER, frozenset({name}), wanted=False)
            move = Move(elsewhere, REBALANCING, f"{rules[0].operator}: moving out of {name}")
            surplus.update((each.id, move) for each in kept[allowed[group, name] :])
        return surplus

    def remedies(self, job: Job, group: Group, lacking: int, closed: int) -> Iterator[Remedy]:
        if len(job.datacenters) > 1:
            for name in job.datacenters:
                rest = tuple(each for each in job.datacenters if each != name)
                text = f'Remove "{name}" from the job\'s datacenters.'
                yield Remedy(REWRITE, text, replace(job, datacenters=rest))
        yield from super().remedies(job, group, lacking, closed)


class _BalanceTally(ValueTally):
    def __init__(self, placing: Placing, rule: Balance, planned: dict[str, int]) -> None:
        """`planned` says how many should go to each datacenter to leave room for other groups."""
        batch = placing.batch
        super().__init__(*placing.count_by(DATACENTER, _peers(rule.group, batch.role.canary)))
        self._operator = rule.operator
        self._shares = Shares.of(batch.spec.counts, rule.group, batch.datacenters)
        self._planned = [planned.get(name, 0) for name in self.values]
        self.looks_ahead = bool(planned)
        self._compute_terms()

    def _compute_terms(self) -> None:
        slots = self._shares.slots(dict(zip(self.values, self.counts, strict=True)))
        terms = [PLANNED if more > 0 else 0.0 for more in self._planned]
        self.terms = np.where([slots.is_open(name) for name in self.values], terms, CLOSED)

    def update(self, code: int, step: int) -> None:
        if max(self.counts[code], self.counts[code] - step) >= self._shares.base:
            self._compute_terms()

    def record_placement(self, row: int) -> None:
        self.shift(row, 1)
        code = self.codes.item(row)
        self._planned[code] -= 1
        if self._planned[code] == 0:
            self._compute_terms()

    def _owed(self) -> str:
        slots = self._shares.slots(dict(zip(self.values, self.counts, strict=True)))
        owed = [f"{more} in {name}" for name, more in slots.base.items() if more]
        if slots.extras:
            owed.append(f"{slots.extras} in {' or '.join(sorted(slots.may_take_extra))}")
        return f"waiting to place {', '.join(owed)}" if owed else "every share is taken"

    def allowance(self) -> str:
        return f"its share is {self._shares.base}; {self._owed()}"

    def reason(self) -> str:
        return f"{self._operator}: {self._owed()}"


def _balances(spec: Spec) -> list[Balance]:
    return [each for each in spec.topology if isinstance(each, Balance)]


def _peers(group: str | None, canary: bool) -> RoleFilter:
    """A canary is balanced with what will run after promotion; others with what serves now."""

    def is_peer(role: AllocRole) -> bool:
        passing = role.displaced if canary else role.canary
        return group in (None, role.group) and not (passing or role.superseded)

    return is_peer


def _is_serving(allocation: Allocation) -> bool:
    return allocation.live and not allocation.canary and allocation.client_status != "unknown"


def _planned_shares(placing: Placing) -> dict[str, int]:
    """Where this batch should go so that the others fit too, in a job balanced as a whole."""
    overlay, alloc_counts, first = placing.overlay, placing.alloc_counts, placing.batch
    nodes, canary, names = overlay.state.nodes, first.role.canary, first.datacenters
    if not (names and placing.ahead and len(first.spec.counts) > 1):
        return {}
    pending = [batch for batch in placing.ahead if batch.role.canary == canary]
    specs = {batch.role.group: batch.spec for batch in pending}
    wanted: Counter[str] = Counter()
    vacated: Counter[Cell] = Counter()
    for batch in pending:
        wanted[batch.role.group] += len(batch.requests)
        if batch.replacing:
            for request in batch.requests:
                if request.previous and (node := nodes.get(request.previous.node_id)):
                    vacated[request.group, node.facts.datacenter] += 1

    slots = {}
    for scope in {rule.group for spec in specs.values() for rule in _balances(spec)}:
        held: Counter[str] = Counter()
        for node_id, number in alloc_counts.on_nodes(_peers(scope, canary)).items():
            if node_id in nodes:
                held[nodes[node_id].facts.datacenter] += number
        for (group, name), leaving in vacated.items():
            if scope in (None, group):
                held[name] -= leaving
        slots[scope] = Shares.of(first.spec.counts, scope, names).slots(held)
    room: dict[Cell, int] = {}
    for group, spec in specs.items():
        more = _room_by_datacenter(overlay, spec, alloc_counts.on_nodes(running(group)))
        room.update({(group, name): more.get(name, 0) + vacated[group, name] for name in names})
    allowed = allot(wanted, slots, roomiest_first(names, room), even_then_any(wanted, room, names))
    return {name: allowed[first.role.group, name] for name in names}


def _room_by_datacenter(
    overlay: PlanOverlay, spec: Spec, on_nodes: dict[str, int]
) -> Mapping[str, int]:
    """How many more of the group each datacenter has room for, if no other group came."""
    columns = overlay.columns
    rows = filter_nodes(columns, spec.requirements).rows
    for rule in binding_rules(overlay, spec):
        rows = rows[~rule.closed(columns)[rows]]
    amounts = spec.demand.amounts(overlay.occupancy.sizes[rows, CORE_MHZ])
    fitting = times_fitting(overlay.room()[rows], amounts)
    if spec.one_to_a_node:
        fitting[columns.per_row(on_nodes)[rows] > 0] = 0
        fitting = np.minimum(fitting, 1)
    column = columns.column(DATACENTER)
    totals = np.bincount(column.codes[rows], fitting, len(column.values))
    return dict(zip(column.values, map(int, totals), strict=True))


RULE = Balance
