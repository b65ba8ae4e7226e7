"""Where a job's own allocations are, as its plan goes along."""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from steppe_fsm.state import State
from steppe_model.allocation import Allocation
from steppe_model.job import StoredJob
from steppe_scheduler.intent import Intent


class Role(NamedTuple):
    """What decides which rules count an allocation."""

    group: str
    canary: bool = False
    retiring: bool = False  # a rollout will replace it
    displaced: bool = False  # a canary takes its place on promotion
    superseded: bool = False  # cut off, and another runs in its stead
    finished: bool = False  # batch work that is done


Sees = Callable[[Role], bool]


def running(group: str | None) -> Sees:
    """For distinct_hosts, distinct_property and the same-group penalty."""
    return lambda role: group in (None, role.group) and not role.finished


def spread_peers(newcomer: Role) -> Sees:
    """Those that a newcomer will run beside in the end."""

    def sees(role: Role) -> bool:
        passing = role.canary if newcomer.retiring else role.retiring
        return role.group == newcomer.group and not (passing or role.superseded or role.finished)

    return sees


def balance_peers(group: str | None, canary: bool) -> Sees:
    """A canary is balanced with what will run after promotion; others with what serves now."""

    def sees(role: Role) -> bool:
        passing = role.displaced if canary else role.canary
        return group in (None, role.group) and not (passing or role.superseded)

    return sees


class Census:
    def __init__(self, state: State, version: StoredJob, intent: Intent) -> None:
        self.roles: dict[str, Role] = {}  # of the allocations that were there before
        self._on_node: dict[Role, dict[str, int]] = {}
        stopped = {stop.alloc_id for stop in intent.stops}
        counted = [
            each
            for each in state.job_allocs(version.key)
            if each.id not in stopped and (each.live or is_finished(each, version))
        ]
        canaries = self.canary_places = {(a.group, a.index) for a in counted if a.canary}
        canaries.update(
            [(each.group, each.index) for each in intent.wants if each.kind == "canary"]
        )
        superseded = {w.previous.id for w in intent.wants if w.previous and not w.replaces}
        for each in counted:
            role = self.roles[each.id] = Role(
                each.group,
                each.canary,
                each.id in intent.retiring,
                not each.canary and (each.group, each.index) in canaries,
                each.id in superseded or (bool(each.next_id) and each.client_status == "unknown"),
                not each.live,
            )
            self.shift(role, each.node_id, 1)

    def shift(self, role: Role, node_id: str, step: int) -> None:
        counts = self._on_node.setdefault(role, {})
        counts[node_id] = counts.get(node_id, 0) + step

    def on_nodes(self, sees: Sees) -> dict[str, int]:
        """Not to be changed."""
        parts = [counts for role, counts in self._on_node.items() if sees(role)]
        if len(parts) == 1:
            return parts[0]
        total: Counter[str] = Counter()
        for counts in parts:
            total.update(counts)
        return total


def is_finished(allocation: Allocation, version: StoredJob) -> bool:
    """Whether it has done its part of this version's batch work."""
    return (
        allocation.job_revision == version.revision
        and allocation.client_status == "complete"
        and allocation.desired_status == "run"
        and version.job.runs_to_completion
    )
