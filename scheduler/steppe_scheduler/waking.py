"""Which blocked evaluations a change could help."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from steppe_fsm.indexes import version_key
from steppe_fsm.state import State
from steppe_fsm.table import Change
from steppe_model.allocation import Allocation
from steppe_model.base import JobKey
from steppe_model.evaluation import Evaluation
from steppe_model.node import Node
from steppe_model.plan import Plan
from steppe_scheduler.waiter import Waiter

MAX_CHECKS = 5000  # of a waiter against a node, in one call; the rest are woken unchecked


@dataclass
class _News:
    """What one entry changed."""

    nodes: dict[str, None] = field(default_factory=dict)  # that may take more than before
    thinned: dict[JobKey, None] = field(default_factory=dict)  # whose allocations left or moved
    blocked: dict[JobKey, None] = field(default_factory=dict)
    filled: dict[int, dict[str, None]] = field(default_factory=dict)  # priority: nodes placed on
    datacenters: bool = False
    settings: bool = False


class Waker:
    """It knows nothing of earlier changes, so a new leader runs every blocked evaluation once."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._waiters = {
            key: Waiter(state, evaluation)
            for key in state.indexes.open_evals
            for evaluation in state.open_evals(key)
            if evaluation.status == "blocked"
        }
        # An evaluation blocks some time after it looked, and must learn what happened between.
        self._known_since = state.index
        self._improved: dict[str, int] = {}  # node: index, oldest first
        self._thinned: dict[JobKey, int] = {}  # only of jobs with an open evaluation
        self._filled: dict[int, int] = {}  # priority: index of its latest placement
        self._checks = 0

    def woken(self, changes: Sequence[Change]) -> list[str]:
        """To be called with the changes of every applied entry."""
        news, state = self._read(changes), self._state
        self._checks = 0
        if news.settings:
            self._known_since = state.index
        woken = self._helped_by(news.nodes, state.index, skipping=news.blocked)
        for key, waiter in self._waiters.items() if news.datacenters or news.settings else ():
            ceiling = waiter.ceiling
            if waiter.update_ceiling() > ceiling or waiter.has_other_datacenters():
                woken[key] = None
        woken |= self._new_victims(news)
        for key in news.blocked:
            if key in self._waiters and self._missed_something(self._waiters[key]):
                woken[key] = None
        # What the blocking entry itself stopped was part of the evaluation's own reckoning.
        for key in news.thinned:
            if key in state.indexes.open_evals and key not in news.blocked:
                self._thinned[key] = state.index
                if key in self._waiters and self._waiters[key].limited:
                    woken[key] = None
        return [self._waiters[key].evaluation.id for key in woken]

    def woken_by_refusal(self, plan: Plan) -> list[str]:
        """Others may have been blocked by room that this plan reserved and did not take."""
        planned = (each.allocation for each in plan.placements)
        nodes = dict.fromkeys(each.node_id for each in planned if each.id not in self._state.allocs)
        self._checks = 0
        # The release is not in the log, so it must count as later than any snapshot so far.
        woken = self._helped_by(nodes, self._state.index + 1, skipping={})
        return [self._waiters[key].evaluation.id for key in woken]

    def _read(self, changes: Sequence[Change]) -> _News:
        news = _News()
        for table, _, old, new in changes:
            if table == "allocs":
                self._read_allocation(old, new, news)
            elif table == "nodes":
                self._read_node(old, new, news)
            elif table == "evals":
                self._read_evaluation(old, new, news)
            elif table == "settings":
                news.settings = True
        return news

    def _read_allocation(self, old: Allocation | None, new: Allocation | None, news: _News) -> None:
        row = old or new
        assert row is not None
        if old and new and _standing(old) == _standing(new):
            return
        if self._waiters and (waiter := self._waiters.get(row.job_key)):
            waiter.recount()
        if old is None:
            priority = self._state.versions[version_key(row)].job.priority
            news.filled.setdefault(priority, {})[row.node_id] = None
            return
        if not old.live:
            return
        if new is None or not new.live:
            news.nodes[old.node_id] = news.thinned[old.job_key] = None
        elif old.job_revision != new.job_revision:
            before = self._state.versions.get(version_key(old))
            if before is None or before.job.priority > self._state.version_of(new).job.priority:
                news.nodes[old.node_id] = None

    def _read_node(self, old: Node | None, new: Node | None, news: _News) -> None:
        changed = old is None or new is None or old.facts != new.facts
        if new is None:
            assert old is not None
            self._improved.pop(old.id, None)
        elif new.schedulable and (changed or not (old and old.schedulable)):
            news.nodes[new.id] = None
        news.datacenters |= changed
        if old and changed:
            for each in self._state.node_allocs(old.id):
                if each.live and self._counted_elsewhere(each.job_key, old, new):
                    news.thinned[each.job_key] = None

    def _counted_elsewhere(self, key: JobKey, old: Node, new: Node | None) -> bool:
        """Whether the job's allocations on the node may now count for another value."""
        waiter = self._waiters.get(key)
        if waiter is None or new is None:
            return True
        waiter.recount()
        return waiter.counts_apart(old, new)

    def _read_evaluation(self, old: Evaluation | None, new: Evaluation | None, news: _News) -> None:
        row = new or old
        assert row is not None
        key = row.job_key
        if new and new.status == "blocked":
            self._waiters[key] = Waiter(self._state, new)
            news.blocked[key] = None
        elif key in self._waiters and self._waiters[key].evaluation.id == row.id:
            del self._waiters[key]
        if key not in self._state.indexes.open_evals:
            self._thinned.pop(key, None)

    def _helped_by(
        self, node_ids: dict[str, None], index: int, skipping: dict[JobKey, None]
    ) -> dict[JobKey, None]:
        if not node_ids:
            return {}
        index = max(index, next(reversed(self._improved.values()), 0))
        for node_id in node_ids:
            self._improved.pop(node_id, None)
            if node_id in self._state.nodes:
                self._improved[node_id] = index
        by_class = self._by_class(node_ids) if self._waiters else {}
        return {
            key: None
            for key, waiter in (self._waiters.items() if by_class else ())
            if key not in skipping and self._could_use(waiter, by_class)
        }

    def _new_victims(self, news: _News) -> dict[JobKey, None]:
        """Room that was only reserved could not be preempted, and now it can."""
        woken: dict[JobKey, None] = {}
        for priority, nodes in news.filled.items():
            self._filled[priority] = self._state.index
            stronger = [key for key, each in self._waiters.items() if each.ceiling >= priority]
            by_class = self._by_class(nodes) if stronger else {}
            woken |= {
                key: None for key in stronger if self._could_use(self._waiters[key], by_class)
            }
        return woken

    def _by_class(self, node_ids: Iterable[str]) -> dict[str, list[Node]]:
        found: dict[str, list[Node]] = {}
        for node in map(self._state.nodes.get, node_ids):
            if node and node.schedulable:
                found.setdefault(node.computed_class, []).append(node)
        return found

    def _could_use(self, waiter: Waiter, by_class: dict[str, list[Node]]) -> bool:
        for name, nodes in by_class.items():
            for node in () if waiter.rules_out(name) else nodes:
                self._checks += 1
                if self._checks > MAX_CHECKS or waiter.could_use(node):
                    return True
        return False

    def _missed_something(self, waiter: Waiter) -> bool:
        seen = waiter.evaluation.snapshot_index
        if seen < self._known_since or waiter.has_other_datacenters():
            return True
        if waiter.limited and self._thinned.get(waiter.evaluation.job_key, 0) > seen:
            return True
        if any(at > seen for priority, at in self._filled.items() if priority <= waiter.ceiling):
            return True
        since = takewhile(lambda node_id: self._improved[node_id] > seen, reversed(self._improved))
        return self._could_use(waiter, self._by_class(since))


def _standing(allocation: Allocation) -> tuple[bool, bool, bool, int]:
    """All that waiters see of an allocation and that can change."""
    unknown = allocation.client_status == "unknown"
    return allocation.live, unknown, allocation.canary, allocation.job_revision
