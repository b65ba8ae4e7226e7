"""The blocked evaluations, and what has changed since each was last tried."""

from collections.abc import Container, Sequence
from itertools import islice
from typing import Any

import numpy as np

from steppe_fsm.store.state import State
from steppe_fsm.store.table import Change
from steppe_model.base import JobKey, Timestamp
from steppe_model.state.allocation import Allocation
from steppe_model.state.cluster import SchedulerConfig
from steppe_model.state.evaluation import Evaluation
from steppe_model.state.node import Node
from steppe_model.state.plan import Outcome, Plan
from steppe_scheduler import budget
from steppe_scheduler.admission.order import blocked_evaluation, place_of
from steppe_scheduler.admission.turns import Match
from steppe_scheduler.admission.waiting import BlockedEval
from steppe_scheduler.blocked.matching import Matching
from steppe_scheduler.blocked.other_jobs import OtherJobs
from steppe_scheduler.blocked.reclaims import Reclaims
from steppe_scheduler.blocked.table import MUST_RUN, NEVER, NOTHING, BlockedTable
from steppe_scheduler.cluster.preemption import priority_ceiling
from steppe_scheduler.feasibility.columns import Columns, Ints, resized
from steppe_scheduler.scheduler import Scheduler

READ_AT_ONCE = 50  # evaluations, in one step


class BlockedEvals:
    """Nothing is woken ahead of time. A worker asks for the next that fits the room still free.

    A clock ticks whenever a node may take more than before. Each node has the tick at which it
    last did, and each evaluation the tick up to which it has seen all nodes. A new leader's
    evaluations have seen nothing, so each is compared with every node, which writes nothing.

    Of the equal jobs in one line of the queue, only the first is followed here.
    """

    def __init__(self, state: State, scheduler: Scheduler) -> None:
        self._state, self._scheduler, self._queue = state, scheduler, scheduler.queue
        self._table = BlockedTable()
        self._reclaims = Reclaims(self._table, self._queue.occupancy)
        self._other_jobs = OtherJobs(state)
        # Observing only takes notes, as it happens while an entry is applied.
        self._unread: dict[JobKey, int] = dict.fromkeys(state.indexes.open_evals, NOTHING)
        self._begun: dict[JobKey, int] = {}  # the tick at which a job's present run began
        self._tick = 1
        self._news: dict[str, int] = {}  # node: the tick of an improvement not yet in `_improved`
        self._changed_nodes: set[str] = set()
        self._improved: Ints = np.zeros(0, np.int64)  # by the node's row in the columns
        self._node_ids: list[str] = []  # of those rows
        self._layout = -1
        self._datacenters = set(state.indexes.datacenters)
        self._following_datacenters: dict[JobKey, None] = {}
        self._highest_ceiling = 0  # at least what any job that is blocked or running may evict

    def observe(self, changes: Sequence[Change]) -> None:
        """To be called with the changes of every applied entry."""
        for table, _, old, new in changes:
            if table == "allocs":
                self._observe_allocation(old, new)
            elif table == "nodes":
                self._observe_node(old, new)
            elif table == "evals":
                self._observe_evaluation(old, new)
            elif _changes_preemption(table, old, new):
                for key in [*self._table.rows_of, *self._unread, *self._begun]:
                    self._start_over(key)

    def begin(self, key: JobKey) -> None:
        """The scheduler is about to plan for the job, for whichever of its evaluations."""
        self._begun[key] = self._tick
        self._queue.end_run(key)
        state = self._state
        for revision in state.indexes.revisions.get(key, ()):  # a rollout may place an older one
            job = state.versions[*key, revision].job
            ceiling = priority_ceiling(job, state.scheduler_config)
            self._highest_ceiling = max(self._highest_ceiling, ceiling)

    def planned(self, evaluation: Evaluation, outcome: Outcome, now: Timestamp) -> None:
        """It has reserved all that it found, so the rest of that room may go to others."""
        self._queue.anticipate(evaluation, outcome, now)
        self.give_way(evaluation.job_key)

    def give_way(self, key: JobKey) -> None:
        """The room that its run has seen may go to others."""
        seen = self._begun.get(key, NOTHING)
        if key in self._unread:
            self._unread[key] = seen
        elif rows := self._table.rows_of.get(key):
            self._table.seen[rows] = seen if rows[0] in self._table.groups else NEVER

    def end(self, key: JobKey) -> None:
        self._begun.pop(key, None)
        self._queue.end_run(key)

    def set_aside(self, key: JobKey) -> None:
        """The job may not run now. Whoever holds it back will have it planned afterwards."""
        self.begin(key)
        self.give_way(key)
        self.end(key)
        self._queue.set_aside(key)

    def refused(self, plan: Plan) -> None:
        """Others may have been kept from room that this plan reserved and did not take."""
        for placement in plan.placements:
            self._improve(placement.allocation.node_id)
            self._other_jobs.observe_allocation(placement.allocation, None)

    def next(self, now: Timestamp, busy: Container[JobKey] = ()) -> Match | None:
        """The first evaluation, in the queue's order, that could now place something.

        It stays the first until `planned`. A job that is `busy` cannot run now, so the nodes that
        it could use are offered to nobody behind it. One call does a bounded amount of work.
        """
        if not (self._unread or self._table.rows_of) and self._queue.is_idle:
            return None
        if not self._catch_up(now):
            return Match(None)
        match = Matching(self._table, self._queue, self._improved, busy, now).run()
        if self._queue.quotas.is_waking:
            return match or Match(None)
        if self._queue.pass_over_stuck_heads(lambda key: self._is_ruled_out(key, busy)):
            return match or Match(None)
        if match is None:
            self._queue.give_turn(now)
        return match

    @property
    def next_change(self) -> Timestamp:
        """When to ask for the next again, though nothing has been observed; 0 for never."""
        return self._queue.next_change

    @property
    def is_reading(self) -> bool:
        """Whether batch work could not be planned yet, as under a new leader with a long queue."""
        return self._queue.is_far_behind

    def _is_ruled_out(self, key: JobKey, busy: Container[JobKey]) -> bool:
        rows = self._table.rows_of.get(key)
        if not rows or key in busy or len(self._state.indexes.open_evals.get(key, ())) > 1:
            return False
        return bool(self._table.seen[rows].min() >= self._improved.max(initial=0))

    def _improve(self, node_id: str) -> None:
        if node_id in self._state.nodes:
            self._tick += 1
            self._news[node_id] = self._tick

    def _read_again(self, key: JobKey) -> None:
        if key in self._table.rows_of:
            self._unread[key] = self._remove(key)

    def _remove(self, key: JobKey) -> int:
        self._following_datacenters.pop(key, None)
        return self._table.remove(key)

    def _start_over(self, key: JobKey) -> None:
        """Nodes that were of no use to the job may be now, though they have not changed."""
        self._read_again(key)
        if key in self._unread:
            self._unread[key] = NOTHING
        if key in self._begun:
            self._begun[key] = NOTHING

    def _recount(self, key: JobKey) -> None:
        """One of the job's allocations has left, or counts for another value of some limit."""
        blocked = self._table.get(key)
        if blocked is None or blocked.counts_own:
            self._start_over(key)
        elif key in self._begun:  # the run may block on other groups than the last did
            self._begun[key] = NOTHING

    def _observe_allocation(self, old: Allocation | None, new: Allocation | None) -> None:
        self._other_jobs.observe_allocation(old, new)
        if self._state.indexes.guarantees:
            self._observe_holdings(old, new)
        if old is None:
            assert new is not None
            self._observe_placement(new)
        elif new is None or _relevant_fields(old) != _relevant_fields(new):
            if old.live and (new is None or not new.live or old.job_revision != new.job_revision):
                self._improve(old.node_id)  # under another revision it may be a victim
            self._recount(old.job_key)

    def _observe_holdings(self, old: Allocation | None, new: Allocation | None) -> None:
        row, is_live = new or old, bool(new and new.live)
        assert row is not None
        if is_live == bool(old and old.live):
            return
        if is_live:
            self._improve(row.node_id)  # room that was only reserved can now be reclaimed
        if row.namespace not in self._state.indexes.guarantees:
            return
        if not is_live:
            self._reclaims.left(row)
            outdated = [key for key in self._begun if key[0] == row.namespace]
        elif self._reclaims.placed(row.namespace):
            outdated = [key for key in self._begun if key[0] != row.namespace]
        else:
            return
        self._begun.update(dict.fromkeys(outdated, NOTHING))

    def _observe_placement(self, allocation: Allocation) -> None:
        blocked = self._table.get(allocation.job_key)
        if blocked and blocked.counts_own:
            self._read_again(allocation.job_key)
        # Room that was only reserved could not be preempted, and now it can.
        if self._state.version_of(allocation).job.priority <= self._highest_ceiling:
            self._improve(allocation.node_id)

    def _observe_node(self, old: Node | None, new: Node | None) -> None:
        node = new or old
        assert node is not None
        changed = old is None or new is None or old.facts != new.facts
        if changed or (old and new and old.schedulable != new.schedulable):
            self._improve(node.id)
        if new is None:
            self._news.pop(node.id, None)
            self._changed_nodes.discard(node.id)
        elif changed:
            self._changed_nodes.add(node.id)
        if not changed:
            return
        self._other_jobs.observe_node(old, new)
        for key in dict.fromkeys(each.job_key for each in self._state.node_allocs(node.id)):
            self._recount(key)
        if self._datacenters != self._state.indexes.datacenters.keys():
            self._datacenters = set(self._state.indexes.datacenters)
            for key in list(self._following_datacenters):
                self._read_again(key)

    def _observe_evaluation(self, old: Evaluation | None, new: Evaluation | None) -> None:
        row = new or old
        assert row is not None
        if "blocked" not in (row.status, old and old.status):
            return
        key = row.job_key
        if key in self._table.rows_of:
            self._remove(key)
        if blocked_evaluation(self._state, key):
            self._unread[key] = self._begun.get(key, NOTHING)
        else:
            self._unread.pop(key, None)

    def _catch_up(self, now: Timestamp) -> bool:
        """Does one step of the work that the notes call for. Returns whether all is done."""
        occupancy = self._scheduler.occupancy
        if not self._queue.catch_up(now):
            return False
        for node_id in (*occupancy.take_vacated(), *self._queue.take_released(now)):
            self._improve(node_id)
        for key in self._queue.take_promoted():
            self._unread.setdefault(key, NOTHING)
            self._start_over(key)
        for key in self._queue.quotas.take_outdated():  # even a try in vain renews their reason
            self._start_over(key)
            self._unread[key] = MUST_RUN
        for node_id in self._other_jobs.take_nodes(occupancy.columns):
            self._changed_nodes.add(node_id)
            self._improve(node_id)
        self._follow_nodes(occupancy.columns)
        for key in list(islice(self._unread, READ_AT_ONCE)):
            self._read(key, self._unread.pop(key), occupancy.columns, now)
        if self._unread:
            return False
        self._reclaims.review()
        ceiling = int(self._table.ceiling.max(initial=0))
        self._highest_ceiling = max(ceiling, self._highest_ceiling if self._begun else 0)
        limit = budget.MAX_WORK // budget.COUNT_ALLOCATION
        return not ceiling or occupancy.count_priorities(limit) < limit

    def _read(self, key: JobKey, seen: int, columns: Columns, now: Timestamp) -> None:
        if self._queue.is_behind(key):
            return
        if evaluation := blocked_evaluation(self._state, key):
            blocked = BlockedEval(self._state, evaluation)
            self._table.add(blocked, place_of(self._state, evaluation, now), seen, columns)
            if key[0] in self._state.indexes.guarantees:
                self._reclaims.read(key)
            ceilings = (group.ceiling for group in blocked.groups)
            self._highest_ceiling = max(self._highest_ceiling, *ceilings, 0)
            if blocked.follows_datacenters:
                self._following_datacenters[key] = None

    def _follow_nodes(self, columns: Columns) -> None:
        if self._layout != columns.layout:
            self._layout, before = columns.layout, self._node_ids
            self._node_ids = [node.id for node in columns.nodes]
            self._improved = resized(self._improved, len(self._node_ids))
            for row, node_id in enumerate(self._node_ids):
                if row >= len(before) or before[row] != node_id:
                    self._changed_nodes.add(node_id)
                    self._improve(node_id)
        if self._changed_nodes:
            changed = np.zeros(len(columns.nodes), bool)
            changed[[columns.row_of[node_id] for node_id in self._changed_nodes]] = True
            self._table.feasible.forget(changed)
            self._changed_nodes.clear()
        for node_id, tick in self._news.items():
            row = columns.row_of[node_id]
            self._improved[row] = tick if columns.nodes[row].schedulable else NOTHING
        self._news.clear()


def _changes_preemption(table: str, old: Any, new: Any) -> bool:
    if table == "namespaces":  # any change ends the hold on room that was taken back
        return any(each and each.guarantee for each in (old, new))
    return table == "settings" and _preemption(old or SchedulerConfig()) != _preemption(new)


def _preemption(config: SchedulerConfig) -> tuple[bool, ...]:
    return (
        config.preempt_service,
        config.preempt_batch,
        config.preempt_system,
        config.preempt_sysbatch,
    )


def _relevant_fields(allocation: Allocation) -> tuple[bool, bool, bool, int]:
    """All that blocked evaluations see of an allocation and that can change."""
    unknown = allocation.client_status == "unknown"
    return allocation.live, unknown, allocation.canary, allocation.job_revision
