"""Explaining a job: plan it in a dry run, examine what is left over, and try remedies."""

from collections.abc import Generator, Iterator
from contextlib import closing
from typing import NamedTuple

from msgspec.structs import replace

from steppe_model.base import Timestamp
from steppe_model.spec.job import Group, StoredJob
from steppe_model.state.allocation import Allocation
from steppe_model.state.explanation import GroupExplanation, NodeJudgement
from steppe_model.state.placement import PlacementMetrics
from steppe_scheduler.admission.claims import BEHIND, RESERVED
from steppe_scheduler.admission.queue import Queue
from steppe_scheduler.dry_run import DryRun
from steppe_scheduler.explain.case import PlacementCase
from steppe_scheduler.explain.job_remedies import job_remedies
from steppe_scheduler.explain.node_remedies import node_remedies
from steppe_scheduler.explain.quotas import quota_refusal, quota_remedy, waits_only_for_quota
from steppe_scheduler.explain.trials import Failures, Trials
from steppe_scheduler.placement.batches import Batch
from steppe_scheduler.placement.reach import count_victims
from steppe_scheduler.remedy import Remedy
from steppe_scheduler.resources.amounts import covers, plus
from steppe_scheduler.topology.counts import AllocRole


class Finding(NamedTuple):
    explanation: GroupExplanation
    remedy: Remedy | None
    tells_of_nodes: bool = True


def _waits_for_turn(failure: PlacementMetrics) -> bool:
    return any(failure.dimension_exhausted.get(each) for each in (BEHIND, RESERVED))


def _quota_finding(group: str, failure: PlacementMetrics) -> Finding:
    refusals, suggestion = (quota_refusal(failure),), quota_remedy(failure)
    found = GroupExplanation(group, failure.unplaced, refusals, suggestion=suggestion)
    return Finding(found, None, tells_of_nodes=False)


class Explainer:
    """Call `step` until it returns False. The state may change between steps."""

    def __init__(self, queue: Queue, version: StoredJob, now: Timestamp, node_id: str) -> None:
        self.findings: list[Finding] = []
        self.judgements: list[NodeJudgement] = []
        self.suggests = True  # a job that only waits its turn needs no remedy
        self._occupancy, self._version, self._node_id = queue.occupancy, version, node_id
        self._trials = Trials(queue, version, now)
        self._steps = self._explain()

    def step(self) -> bool:
        return next(self._steps, False)

    def _explain(self) -> Iterator[bool]:
        present, *endings = self._trials.dry_runs()
        waiting = yield from self._trials.failures(present)
        groups = self._version.job.groups
        if self._node_id:
            for group in groups:
                yield from self._begin_step(present)
                self._report_on_node(present, group.name)
        if not waiting:
            return
        outcomes = {present: waiting}
        for ending in endings:
            outcomes[ending] = yield from self._trials.failures(ending)
        for group in (each for each in groups if each.name in waiting):
            if waits_only_for_quota(waiting[group.name]):
                self.findings.append(_quota_finding(group.name, waiting[group.name]))
                continue
            yield from self._begin_step(present)
            with closing(self._waiting_case(present, group.name)) as case:
                failure = waiting[group.name]
                found = GroupExplanation(
                    group.name,
                    failure.unplaced,
                    case.refusals(),
                    case.near_misses(),
                    members_fitting=failure.members_fitting if group.gang else None,
                )
                has_room = sum(each.nodes for each in found.refusals) < len(case.rows)
            if has_room and not (failure.quota or group.gang) and _waits_for_turn(failure):
                continue  # no node is at fault
            if waiting[group.name].quota:
                found = replace(
                    found, refusals=(quota_refusal(waiting[group.name]), *found.refusals)
                )
            if self._occupancy.state.nodes and not found.refusals:
                continue  # a place has come free since the dry run
            remedy = (yield from self._remedy(group, outcomes)) if self.suggests else None
            self.findings.append(
                Finding(replace(found, suggestion=remedy.text if remedy else ""), remedy)
            )

    def _remedy(
        self, group: Group, outcomes: dict[DryRun, Failures]
    ) -> Generator[bool, None, Remedy | None]:
        remedies: dict[str, Remedy] = {}
        for dry_run in (each for each, failures in outcomes.items() if group.name in failures):
            yield from self._begin_step(dry_run)
            with closing(self._waiting_case(dry_run, group.name)) as case:
                for each in (*node_remedies(case), *job_remedies(case, self._version.job, group)):
                    remedies.setdefault(each.text, each)
        others = {name for failures in outcomes.values() for name in failures} - {group.name}
        return (yield from self._trials.smallest(remedies.values(), may_fail=others))

    def _begin_step(self, dry_run: DryRun) -> Iterator[bool]:
        while True:
            yield True
            dry_run.overlay.begin_slice()
            revisions = self._occupancy.state.history(self._version.key)
            if all(count_victims(self._occupancy, it.job) for it in (self._version, *revisions)):
                return

    def _waiting_case(self, dry_run: DryRun, group: str) -> PlacementCase:
        """A system job that no node qualifies for has no batch."""
        case = self._unplaced_case(dry_run, group)
        return case or self._assumed_case(dry_run, group, [])

    def _unplaced_case(
        self, dry_run: DryRun, group: str, node_id: str = ""
    ) -> PlacementCase | None:
        """With a node: only if one that waits could go there."""
        batches = [each for each in dry_run.planner.batches if each.role.group == group]
        batches = [each for each in batches if not each.is_optional]
        unplaced = [
            (batch, request)
            for batch in batches
            for request in batch.unplaced
            if not node_id or request.node_id in ("", node_id)
        ]
        if not unplaced:
            return None
        requests, allocs = [request for _, request in unplaced], self._occupancy.state.allocs
        batch, first = unplaced[0]
        replacing = [each.replaces for each in (requests if first.node_id else [first])]
        replacing += batch.gang.stops if batch.gang else ()
        leaving = [allocs[each.alloc_id] for each in replacing if each and each.alloc_id in allocs]
        return PlacementCase(dry_run, batch, first.index, leaving, requests)

    def _assumed_case(
        self, dry_run: DryRun, group: str, leaving: list[Allocation]
    ) -> PlacementCase:
        spec = dry_run.planner.queries.spec(self._version, group)
        batch = Batch(spec, AllocRole(group), False, spec.datacenters(self._occupancy.state))
        return PlacementCase(dry_run, batch, leaving[0].index if leaving else 0, leaving, [])

    def _report_on_node(self, dry_run: DryRun, group: str) -> None:
        row = self._occupancy.columns.row_of.get(self._node_id)
        if row is None:
            return
        key, others = self._version.key, self._occupancy.state.node_allocs(self._node_id)
        own = [each for each in others if each.live and (each.job_key, each.group) == (key, group)]
        own.sort(key=lambda each: each.index)
        waiting = self._unplaced_case(dry_run, group, self._node_id)
        with closing(waiting or self._assumed_case(dry_run, group, own[:1])) as case:
            verdicts, host, score = case.verdicts(row), case.overlay.host(row), None
            if all(each.passed for each in verdicts):
                fits = covers(host.free, case.spec.demand.amount(host.supply.core_mhz))
                free = host.free if fits else plus(host.free, tuple(case.evictable[row].tolist()))
                score = case.scorer.full_score(host, free, False)
        self.judgements.append(NodeJudgement(group, len(own), tuple(verdicts), score))
