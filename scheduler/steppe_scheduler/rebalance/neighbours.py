"""Rules between jobs, as a plan's moves go along.

No move makes an allocation of another job lose a rule that it met, required or preferred. So a
group's standing never falls by the moves of others, and one job cannot chase another for ever.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from steppe_fsm.store.job_affinity import Hosts, stays
from steppe_fsm.store.state import State
from steppe_model.base import JobKey
from steppe_model.spec.job import Group, Job
from steppe_model.spec.job_affinity import (
    WITH_JOB,
    JobRule,
    all_rules,
    lineage,
    preferred_rules,
    required_rules,
)
from steppe_model.state.allocation import Allocation
from steppe_scheduler.feasibility.columns import Columns, Ints, Mask
from steppe_scheduler.topology.job_affinity import held_by_value


class Wish(NamedTuple):
    rule: JobRule
    for_company: bool  # a negative weight turns the operator around
    is_required: bool


def wishes(job: Job, group: Group) -> Iterator[Wish]:
    own = lineage(job.id)
    for rule in required_rules(job, group):
        # A system job follows the job that it must run with.
        if rule.job not in own and not (rule.attracts and job.runs_on_every_node):
            yield Wish(rule, rule.attracts, True)
    for rule, weight in preferred_rules(job, group):
        if rule.job not in own and not job.runs_on_every_node:
            yield Wish(rule, rule.attracts == (weight > 0), False)


def _naming_jobs(state: State, job: Job) -> list[Job]:
    namers = state.indexes.job_affinity.namers
    ids = {each for name in lineage(job.id) for each in namers.get((job.namespace, name), ())}
    found = (state.jobs.get((job.namespace, each)) for each in sorted(ids))
    return [each.job for each in found if each and each.status != "dead"]


def related_jobs(state: State, job: Job) -> set[JobKey]:
    """Those that it names, and those that name it."""
    named = {(job.namespace, rule.job) for rule in all_rules(job)}
    return named | {each.key for each in _naming_jobs(state, job)}


class Neighbours:
    """It counts the allocations that stay, and each planned move as made."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._moved: dict[JobKey, Counter[tuple[str, str]]] = defaultdict(Counter)  # group, node
        self._wishing: dict[JobKey, dict[Wish, Counter[str]]] = {}  # by the job that they name

    def shift(self, allocation: Allocation, job: Job, step: int) -> None:
        """Count one in on its node, or with a step of -1 out."""
        for name in lineage(job.id):
            self._moved[job.namespace, name][allocation.group, allocation.node_id] += step
        group = job.group(allocation.group)
        for wish in set(wishes(job, group) if group else ()):
            if named := self._state.jobs.get((job.namespace, wish.rule.job)):
                self._wishes_on(named.job)[wish][allocation.node_id] += step

    def hosts(self, namespace: str, rule: JobRule) -> Hosts:
        """Where the job is that the rule names."""
        index = self._state.indexes.job_affinity
        found = Counter(index.hosts_of(replace(rule, operator=WITH_JOB), (namespace, "")))
        for (group, node_id), step in self._moved.get((namespace, rule.job), {}).items():
            if rule.group in ("", group):
                found[node_id] += step
        return +found

    def follows_others(self, key: JobKey) -> bool:
        """Whether it is a system job that moves itself when other jobs do."""
        stored = self._state.jobs.get(key)
        if stored is None or not stored.job.runs_on_every_node:
            return False
        return any(all_rules(stored.job)) or key in self._state.indexes.job_affinity.constrained

    def _wishes_on(self, job: Job) -> dict[Wish, Counter[str]]:
        """Those of other jobs, each with the nodes of the allocations that have it."""
        if job.key not in self._wishing:
            found = self._wishing[job.key] = defaultdict(Counter)
            for other in _naming_jobs(self._state, job):
                staying = list(filter(stays, self._state.job_allocs(other.key)))
                for group in other.groups:
                    for wish in set(wishes(other, group)):
                        if wish.rule.job in lineage(job.id):
                            found[wish].update(
                                it.node_id for it in staying if it.group == group.name
                            )
        return self._wishing[job.key]

    def verdicts(self, columns: Columns, job: Job, group: Group, source: int) -> "Verdicts":
        """On moving one of the group's allocations from this row."""

        def held(rule: JobRule, hosts: Hosts | None = None) -> Ints:
            hosts = self.hosts(job.namespace, rule) if hosts is None else hosts
            return held_by_value(columns, rule, hosts)

        closed, unwelcome, harmful = np.zeros((3, len(columns.nodes)), bool)
        for rule, for_company, is_required in wishes(job, group):
            if is_required:
                closed |= (held(rule) > 0) != for_company
            elif self.follows_others((job.namespace, rule.job)):
                is_unmet = (held(rule) > 0) != for_company
                unwelcome |= is_unmet & ~is_unmet[source]
        for (rule, for_company, is_required), wishing in self._wishes_on(job).items():
            if rule.group not in ("", group.name):
                continue
            is_theirs = held(rule, +wishing) > 0
            if for_company:
                if is_theirs[source] and held(rule)[source] <= 1:
                    harmful |= held(rule, {columns.nodes[source].id: 1}) == 0
            elif is_required:
                closed |= is_theirs
            else:
                harmful |= is_theirs & (held(rule) == 0)
        return Verdicts(~(closed | unwelcome), harmful, bool(closed[source]))


class Verdicts(NamedTuple):
    allowed: Mask  # by row
    harmful: Mask  # to another job
    mends: bool  # whether a constraint is broken where the allocation is now
