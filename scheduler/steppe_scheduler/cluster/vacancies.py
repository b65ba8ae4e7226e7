"""Room that a service's allocation or a gang's member has left, kept for its replacement."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from steppe_fsm.store.state import State
from steppe_fsm.store.table import Change, MultiMap
from steppe_fsm.store.usage import Usage, refusal
from steppe_model.base import JobKey
from steppe_model.spec.job import Job
from steppe_model.state.allocation import Allocation
from steppe_model.state.gang import is_in_good_standing
from steppe_model.state.node import Node

MAX_VACANCIES = 10_000  # of one job; they all end in one step


class Vacancy(NamedTuple):
    allocation: Allocation
    priority: int

    def is_kept_from(self, job: Job) -> bool:
        return job.priority <= self.priority and job.key != self.allocation.job_key


def awaits_replacement(state: State, allocation: Allocation) -> bool:
    """Whether it ended or was stopped, and the evaluation that will replace it is still open."""
    ended = allocation.client_status in ("failed", "complete")
    stopped = allocation.desired_status == "stop"
    if allocation.next_id or allocation.desired_status == "evict" or not (ended or stopped):
        return False
    stored = state.jobs.get(allocation.job_key)
    if stored is None or stored.stop:
        return False
    is_cut_short = bool(allocation.gang_id) and not is_in_good_standing(allocation)
    if not (is_cut_short or stored.job.type == "service"):
        return False
    left_at = allocation.desire_index if stopped else allocation.modify_index
    for evaluation in state.open_evals(stored.key):
        if evaluation.id == allocation.followup_eval_id:
            return True
        is_due = evaluation.status == "pending" and not evaluation.wait_until
        if is_due and evaluation.create_index <= left_at:
            return True
    return False


def _is_wanted(allocation: Allocation, job: Job) -> bool:
    group = job.group(allocation.group)
    if group is None:  # another may take its place in this update, but never after a delay
        return not allocation.followup_eval_id
    return allocation.index < group.count


class Vacancies:
    """They follow from the state alone, so a new leader keeps the same room."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._by_node: MultiMap[str, str] = MultiMap()
        self._by_job: dict[JobKey, dict[str, str]] = {}  # allocation: node
        for key in state.indexes.open_evals:
            kinds = state.indexes.alloc_counts.get(key, ())
            if not all(kind.live for kind in kinds) and _keeps_room(state, key):
                for allocation in state.job_allocs(key):
                    self._review(key, allocation.id, allocation.node_id)

    def observe(self, changes: Sequence[Change]) -> list[str]:
        """Returns the nodes whose vacancies may have changed."""
        nodes: list[str] = []
        jobs: set[JobKey] = set()
        for table, key, old, new in changes:
            if table == "allocs" and old and not (new and new.live and old.live):
                if self._review(old.job_key, key, old.node_id):
                    nodes.append(old.node_id)
            elif table == "jobs":
                jobs.add(key)
            elif table == "evals" and (new is None or new.ended):
                jobs.add((new or old).job_key)
        for job_key in jobs:
            for alloc_id, node_id in list(self._by_job.get(job_key, {}).items()):
                self._review(job_key, alloc_id, node_id)
                nodes.append(node_id)
        return nodes

    def _review(self, key: JobKey, alloc_id: str, node_id: str) -> bool:
        """Returns whether a vacancy began or ended."""
        allocation = self._state.allocs.get(alloc_id)
        vacant = allocation is not None and awaits_replacement(self._state, allocation)
        known = self._by_job.get(key, {})
        if vacant == (alloc_id in known) or (vacant and len(known) >= MAX_VACANCIES):
            return False
        self._by_node.mark(node_id, alloc_id, vacant)
        if vacant:
            self._by_job.setdefault(key, {})[alloc_id] = node_id
        else:
            del self._by_job[key][alloc_id]
            if not self._by_job[key]:
                del self._by_job[key]
        return True

    @property
    def jobs(self) -> Collection[JobKey]:
        return self._by_job

    def nodes_of(self, key: JobKey) -> set[str]:
        return set(self._by_job.get(key, {}).values())

    def of(self, key: JobKey) -> list[Vacancy]:
        job = self._state.jobs[key].job
        left = (self._state.allocs[each] for each in self._by_job.get(key, ()))
        return [Vacancy(each, job.priority) for each in left if _is_wanted(each, job)]

    def on(self, node: Node, held: Usage) -> list[Vacancy]:
        """Those that the node still has room for: a higher priority may have taken some."""
        if node.id not in self._by_node:
            return []
        found = []
        for allocation in (self._state.allocs[each] for each in self._by_node[node.id]):
            job = self._state.jobs[allocation.job_key].job
            if _is_wanted(allocation, job):
                found.append(Vacancy(allocation, job.priority))
        kept, usage = [], held.copy()
        for vacancy in sorted(found, key=lambda each: (-each.priority, each.allocation.id)):
            if not refusal(node.facts, usage, vacancy.allocation.grant):
                usage.add(vacancy.allocation.grant)
                kept.append(vacancy)
        return kept


def _keeps_room(state: State, key: JobKey) -> bool:
    stored = state.jobs.get(key)
    if stored is None:
        return False
    return stored.job.type == "service" or any(group.gang for group in stored.job.groups)
