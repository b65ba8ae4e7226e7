"""Explaining a job: rehearse its plan, examine what is left over, and rehearse remedies."""

from collections.abc import Generator, Iterator
from contextlib import closing
from typing import NamedTuple

from msgspec.structs import replace

from steppe_model import validation
from steppe_model.allocation import Allocation
from steppe_model.base import Timestamp
from steppe_model.explanation import GroupExplanation, NodeJudgement
from steppe_model.job import Job, StoredJob
from steppe_model.placement import PlacementMetrics
from steppe_scheduler import budget
from steppe_scheduler.balance import datacenters_of
from steppe_scheduler.census import Role
from steppe_scheduler.explaining.case import Case
from steppe_scheduler.explaining.job_remedies import job_remedies
from steppe_scheduler.explaining.node_remedies import node_remedies
from steppe_scheduler.explaining.remedy import Remedy
from steppe_scheduler.fitting.amounts import UNLIMITED, covers, plus
from steppe_scheduler.fitting.occupancy import Occupancy
from steppe_scheduler.fitting.preemption import priority_ceiling
from steppe_scheduler.placer import Batch
from steppe_scheduler.rehearsal import Rehearsal

# Of the search for remedies, for the whole job.
MAX_TRIALS = 100
MAX_TRIAL_ALLOCATIONS = 50_000


class Finding(NamedTuple):
    explanation: GroupExplanation
    remedy: Remedy | None


class Explainer:
    """Call `step` until it returns False. The state may change between steps."""

    def __init__(
        self, occupancy: Occupancy, version: StoredJob, now: Timestamp, node_id: str
    ) -> None:
        self.findings: list[Finding] = []
        self.judgements: list[NodeJudgement] = []
        self._occupancy, self._version, self._now, self._node_id = occupancy, version, now, node_id
        self._rehearsal = Rehearsal(occupancy, version, now)
        self._trials, self._trial_allocations = MAX_TRIALS, MAX_TRIAL_ALLOCATIONS
        self._steps = self._explain()

    def step(self) -> bool:
        return next(self._steps, False)

    def _explain(self) -> Iterator[bool]:
        failures = yield from _failures(self._rehearsal)
        for group in self._version.job.groups:
            failure = failures.get(group.name)
            if not (failure or self._node_id):
                continue
            yield from self._begin_step()
            with closing(self._case(group.name, waits=failure is not None)) as case:
                if self._node_id:
                    self._judge_node(case)
                if failure is None:
                    continue
                found = GroupExplanation(
                    group.name, failure.unplaced, case.refusals(), case.near_misses()
                )
                remedies = [*node_remedies(case), *job_remedies(case, self._version.job, group)]
            remedy = yield from self._smallest(remedies, group.name, set(failures))
            self.findings.append(
                Finding(replace(found, suggestion=remedy.text if remedy else ""), remedy)
            )

    def _begin_step(self) -> Iterator[bool]:
        evicts = priority_ceiling(self._version.job, self._occupancy.state.scheduler_config)
        limit = budget.MAX_WORK // budget.COUNT_ALLOCATION
        while True:
            yield True
            self._rehearsal.context.begin_slice()
            if not evicts or self._occupancy.count_priorities(limit) < limit:
                return

    def _case(self, group: str, waits: bool) -> Case:
        context, planning, state = (
            self._rehearsal.context,
            self._rehearsal.planning,
            self._occupancy.state,
        )
        batch = next((b for b in planning.batches if b.role.group == group and b.unplaced), None)
        if batch:
            wants = batch.unplaced if batch.unplaced[0].node_id else batch.unplaced[:1]
            replaced = [state.allocs.get(want.replaces.alloc_id) for want in wants if want.replaces]
            return Case(
                context, planning.census, batch, wants[0].index, list(filter(None, replaced))
            )
        needs = planning.fleet.needs(self._version, group)
        batch = Batch(needs, Role(group), False, datacenters_of(state, needs.job))
        there = [] if waits else self._on_node(group)[:1]
        return Case(context, planning.census, batch, there[0].index if there else 0, there)

    def _on_node(self, group: str) -> list[Allocation]:
        others = self._occupancy.state.node_allocs(self._node_id)
        own = [a for a in others if a.live and (a.job_key, a.group) == (self._version.key, group)]
        return sorted(own, key=lambda each: each.index)

    def _judge_node(self, case: Case) -> None:
        row = case.columns.row_of.get(self._node_id)
        if row is None:
            return
        verdicts, host, score = case.verdicts(row), case.context.host(row), None
        if all(each.passed for each in verdicts):
            fits = covers(host.free, case.needs.demand.amount(host.supply.core_mhz))
            free = host.free if fits else plus(host.free, tuple(case.evictable[row].tolist()))
            score = case.judge.full_score(host, free, False)
        group = case.needs.group.name
        self.judgements.append(
            NodeJudgement(group, len(self._on_node(group)), tuple(verdicts), score)
        )

    def _smallest(
        self, remedies: list[Remedy], group: str, failing: set[str]
    ) -> Generator[bool, None, Remedy | None]:
        """The first, by size, under which the group has no failure and no other gains one."""
        for remedy in sorted(remedies, key=lambda each: each.size):
            if self._trials <= 0 or self._trial_allocations <= 0:
                break
            yield True
            self._trials -= 1
            if remedy.job and validation.problems(remedy.job):
                continue
            version = self._version
            if remedy.job:
                revision = self._occupancy.state.index + 1
                version = replace(
                    version,
                    job=_all_at_once(remedy.job),
                    version=version.version + 1,
                    revision=revision,
                )
            trial = Rehearsal(self._occupancy, version, self._now, remedy.nodes)
            failures = yield from _failures(trial)
            self._trial_allocations -= sum(each.count for each in version.job.groups)
            if failures.keys() <= failing - {group}:
                return remedy
        return None


def _failures(rehearsal: Rehearsal) -> Generator[bool, None, dict[str, PlacementMetrics]]:
    failures: dict[str, PlacementMetrics] = {}
    for plan in rehearsal.slices(seed=0):
        failures = plan.outcome.failures if plan.outcome else failures
        yield True
    return failures


def _all_at_once(job: Job) -> Job:
    """So that one plan shows where a rolling update would end."""
    groups = (
        replace(each, update=replace(each.update, max_parallel=UNLIMITED))
        if each.update and each.update.max_parallel
        else each
        for each in job.groups
    )
    return replace(job, groups=tuple(groups))
