"""`with_job` and `not_with_job`: rules that count the allocations of another job."""

from collections.abc import Iterator

import numpy as np

from steppe_fsm.store.job_affinity import Bond, Hosts, Subject
from steppe_model.spec.job import Group, Job
from steppe_model.spec.job_affinity import JOB_OPERATORS, JobRule
from steppe_model.spec.task import Constraint
from steppe_scheduler.cluster.overlay import PlanOverlay
from steppe_scheduler.feasibility.accessors import NODE_ID, Target
from steppe_scheduler.feasibility.columns import Column, Columns, Ints, Mask
from steppe_scheduler.remedy import REMOVE, Remedy, with_constraints
from steppe_scheduler.topology.counts import AllocRole, RoleFilter
from steppe_scheduler.topology.rule import Placing, Spec, TopologyRule
from steppe_scheduler.topology.tally import Tally, ValueTally

NEEDED = 1e3  # the term of a value on which another job relies; it outweighs every spread


class JobAffinity(TopologyRule, frozen=True):
    """It stands for the other job as it is during one slice."""

    bond: Bond
    hosts: tuple[tuple[str, int], ...]

    @property
    def name(self) -> str:
        return self.bond.text

    @property
    def reason(self) -> str:
        return self.bond.text

    def holding(self, number: int) -> str:
        rule, owner = self.bond
        group = f'group "{rule.group}" of ' if rule.group and not owner else ""
        return f'{number} of {group}job "{owner or rule.job}"'

    def held(self, columns: Columns) -> Ints:
        return held_by_value(columns, self.bond.rule, dict(self.hosts))

    def closed(self, columns: Columns) -> Mask:
        return _closed(self.bond, self.held(columns))

    def tally(self, placing: Placing) -> Tally:
        columns = placing.overlay.columns
        if not self.bond.is_binding:
            counted = _successors(placing.batch.role, self.bond.rule.group)
            return _ReliedOnTally(*placing.count_by(self.target, counted), self.held(columns) > 0)
        allowance = "wanted at least 1" if self.bond.rule.attracts else "allowed 0"
        if self.bond.rule.attracts and not self.hosts:
            allowance += "; no node has any"
        return _OtherJobTally(self.bond, self.held(columns), allowance)

    def remedies(self, job: Job, group: Group, lacking: int, closed: int) -> Iterator[Remedy]:
        def edit(each: Constraint) -> Constraint | None:
            is_this = each.operator in JOB_OPERATORS and JobRule.of(each) == self.bond.rule
            return None if is_this else each

        if not self.bond.owner:
            text = f"Remove the constraint {self.name}."
            yield Remedy(REMOVE, text, with_constraints(job, group, edit))


def binding_rules(overlay: PlanOverlay, spec: Spec) -> list[JobAffinity]:
    """Those that can refuse a node: the group's own, and other jobs' `not_with_job` on it."""
    return [each for each in _rules(overlay, spec) if each.bond.is_binding]


def relying_rules(overlay: PlanOverlay, spec: Spec) -> list[JobAffinity]:
    """Other jobs' `with_job` on the group. They only rank nodes, ahead of all else."""
    return [each for each in _rules(overlay, spec) if not each.bond.is_binding]


def _rules(overlay: PlanOverlay, spec: Spec, *, keeping: bool = False) -> list[JobAffinity]:
    """They judge new allocations or else, with `keeping`, those that run already."""
    index = overlay.state.indexes.job_affinity
    subject = index.subject(spec.job, spec.group)
    if subject is None:
        return []
    # A system job does not wait for a node that it has passed over, so it cannot give way to a plan
    # that may yet be refused. The state machine refuses the later of the two.
    ignores_plans = keeping or spec.job.runs_on_every_node
    arriving = () if ignores_plans else overlay.in_flight(spec.job)
    return [
        JobAffinity(bond.rule.operator, None, Target(bond.rule.attribute), bond, (*hosts.items(),))
        for bond, hosts in index.bonds(subject, arriving, leaving=keeping).items()
    ]


def may_stay(overlay: PlanOverlay, spec: Spec) -> Mask:
    """The nodes on which the group's running allocations keep to the rules."""
    mask = np.ones(len(overlay.columns.nodes), bool)
    for rule in _rules(overlay, spec, keeping=True):
        if rule.bond.is_binding:
            mask &= ~rule.closed(overlay.columns)
    return mask


def open_nodes(columns: Columns, subject: Subject) -> Mask:
    """Those that the state leaves open to a waiting group."""
    mask = np.ones(len(columns.nodes), bool)
    for bond, hosts in columns.state.indexes.job_affinity.bonds(subject).items():
        if bond.is_binding:
            mask &= ~_closed(bond, held_by_value(columns, bond.rule, hosts))
    return mask


def held_by_value(columns: Columns, rule: JobRule, hosts: Hosts) -> Ints:
    """By row, how many lie on the nodes with its value. Nodes that lack it share nothing."""
    per_row, target = columns.per_row(hosts), Target(rule.attribute)
    if target == NODE_ID:
        return per_row
    column = columns.column(target)
    totals = np.bincount(column.codes, per_row, len(column.values)).astype(np.int64)
    if None in column.values:
        totals[column.values.index(None)] = 0
    return totals[column.codes]


def _closed(bond: Bond, held: Ints) -> Mask:
    closed: Mask = held == 0 if bond.rule.attracts else held > 0
    return closed


class _OtherJobTally(Tally):
    """Nothing that the plan does changes it."""

    def __init__(self, bond: Bond, held: Ints, allowance: str) -> None:
        self._bond, self._held, self._allowance = bond, held, allowance
        self._closed = _closed(bond, held)
        self.counted = lambda role: False

    def shift(self, row: int, step: int) -> None:
        pass

    def is_closed(self, row: int) -> bool:
        return bool(self._closed[row])

    def closed(self, rows: Ints) -> Mask:
        return self._closed[rows]

    def held(self) -> Ints:
        return self._held

    def allowance(self) -> str:
        return self._allowance

    def reason(self) -> str:
        return self._bond.text


def _successors(newcomer: AllocRole, group: str) -> RoleFilter:
    """Those that the other job will have for company once the newcomer has taken over."""

    def is_successor(role: AllocRole) -> bool:
        passing = role.canary if newcomer.retiring else role.retiring and newcomer.canary
        return group in ("", role.group) and not (passing or role.superseded or role.finished)

    return is_successor


class _ReliedOnTally(ValueTally):
    """Prefers the values where a job that must run with this one would be left without it."""

    def __init__(self, column: Column, counted: RoleFilter, per_row: Ints, relied_on: Mask) -> None:
        super().__init__(column, counted, per_row)
        # All other values share the first code, or each node might be a bucket.
        relied_on_codes = np.where(relied_on, self.codes, -1)
        codes, self.codes = np.unique(np.append(relied_on_codes, -1), return_inverse=True)
        self.codes = self.codes[:-1]
        self.values = [None, *(column.values[each] for each in codes[1:].tolist())]
        self.counts = np.bincount(self.codes, per_row, len(codes)).astype(np.int64).tolist()
        self.terms = np.where(np.array(self.counts) == 0, NEEDED, 0.0)
        self.terms[0] = 0

    def update(self, code: int, step: int) -> None:
        self.terms[code] = NEEDED if code and not self.counts[code] else 0
