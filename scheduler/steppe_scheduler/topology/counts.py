"""Where a job's own allocations are, as its plan goes along."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from steppe_model.base import Record
from steppe_model.spec.job import StoredJob
from steppe_model.state.allocation import Allocation
from steppe_scheduler.budget import COUNT_ALLOCATION
from steppe_scheduler.cluster.overlay import NodeView
from steppe_scheduler.feasibility.columns import Columns, Ints
from steppe_scheduler.reconcile.result import ReconcileResult
from steppe_scheduler.slicing import Steps, parts


class AllocRole(Record, frozen=True):
    """What decides which rules count an allocation."""

    group: str
    canary: bool = False
    retiring: bool = False  # a rollout will replace it
    displaced: bool = False  # a canary takes its slot on promotion
    superseded: bool = False  # another runs in its stead, or is about to
    finished: bool = False  # batch work that is done


RoleFilter = Callable[[AllocRole], bool]


def running(group: str | None) -> RoleFilter:
    """Those of the group, or of the whole job, that are not finished."""
    return lambda role: group in (None, role.group) and not role.finished


class AllocCounts:
    """Empty until `take` has run."""

    def __init__(self) -> None:
        self.canary_slots: set[tuple[str, int]] = set()
        self._counted: dict[str, Allocation] = {}  # as they were when the evaluation began
        self._superseded: set[str] = set()
        self._retiring: set[str] = set()
        self._on_node: dict[AllocRole, dict[str, int]] = {}
        self._on_row: dict[AllocRole, Ints] = {}  # the same, for as long as the rows stay
        self._layout = 0

    def take(
        self, allocations: list[Allocation], version: StoredJob, result: ReconcileResult
    ) -> Steps[None]:
        self._retiring, self._superseded = result.retiring, set(result.superseded)
        stopped: set[str] = set()
        for stops in parts(result.stops):
            stopped.update([each.alloc_id for each in stops])
            yield len(stops)
        updated: set[str] = set()
        if version.job.runs_to_completion:
            for updates in parts(result.updates):
                updated.update([each.alloc_id for each in updates])
                yield len(updates)
        for requests in parts(result.requests):
            self.canary_slots.update(
                [(it.group, it.index) for it in requests if it.kind == "canary"]
            )
            self._superseded.update(
                [it.previous.id for it in requests if it.previous and not it.replaces]
            )
            yield len(requests)
        for part in parts(allocations):
            for each in part:
                counts = each.live or is_finished(each, version, updated=each.id in updated)
                if counts and each.id not in stopped:
                    self._counted[each.id] = each
                    if each.canary:
                        self.canary_slots.add((each.group, each.index))
            yield len(part)
        for part in parts(list(self._counted.values())):
            for each in part:
                self._count(self._role(each), each.node_id, 1)
            yield COUNT_ALLOCATION * len(part)

    def _role(self, allocation: Allocation) -> AllocRole:
        status, canary = allocation.client_status, allocation.canary
        return AllocRole(
            allocation.group,
            canary,
            allocation.id in self._retiring,
            not canary and (allocation.group, allocation.index) in self.canary_slots,
            allocation.id in self._superseded or (status == "unknown" and bool(allocation.next_id)),
            status == "complete",
        )

    def role_of(self, alloc_id: str) -> AllocRole | None:
        allocation = self._counted.get(alloc_id)
        return self._role(allocation) if allocation else None

    def _count(self, role: AllocRole, node_id: str, step: int) -> None:
        counts = self._on_node.get(role) or self._on_node.setdefault(role, {})
        counts[node_id] = counts.get(node_id, 0) + step

    def shift(self, role: AllocRole, host: NodeView, step: int) -> None:
        """To be called only after `on_rows`, in the same slice."""
        self._count(role, host.node.id, step)
        if (counts := self._on_row.get(role)) is not None:
            counts[host.row] = counts.item(host.row) + step

    def savepoint(self) -> Callable[[], None]:
        """Returns what undoes every shift from here on. It serves once."""
        on_node = {role: dict(counts) for role, counts in self._on_node.items()}

        def roll_back() -> None:
            self._on_node, self._on_row = on_node, {}

        return roll_back

    def on_rows(self, counted: RoleFilter, columns: Columns) -> Ints:
        if self._layout != columns.layout:
            self._layout, self._on_row = columns.layout, {}
        total = np.zeros(len(columns.nodes), np.int64)
        for role in filter(counted, self._on_node):
            if role not in self._on_row:
                self._on_row[role] = columns.per_row(self._on_node[role])
            total += self._on_row[role]
        return total

    def on_nodes(self, counted: RoleFilter) -> dict[str, int]:
        """Not to be changed."""
        parts = [counts for role, counts in self._on_node.items() if counted(role)]
        if len(parts) == 1:
            return parts[0]
        total: Counter[str] = Counter()
        for counts in parts:
            total.update(counts)
        return total


def is_finished(allocation: Allocation, version: StoredJob, *, updated: bool = False) -> bool:
    """Whether it has done its part of this version's batch work. `updated`: it is about to."""
    if not (
        (updated or allocation.job_revision == version.revision)
        and allocation.client_status == "complete"
        and allocation.desired_status == "run"
        and version.job.runs_to_completion
    ):
        return False
    group = version.job.group(allocation.group)
    return group is not None and allocation.index < group.count
