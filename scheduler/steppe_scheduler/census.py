"""Where a job's own allocations are, as its plan goes along."""

from collections import Counter, defaultdict
from collections.abc import Callable

from steppe_fsm.state import State
from steppe_model.allocation import Allocation
from steppe_model.base import Record
from steppe_model.job import StoredJob
from steppe_scheduler.intent import Intent


class Role(Record, frozen=True):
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
        stopped = {stop.alloc_id for stop in intent.stops}
        self._counted = {  # as they were when the evaluation began
            each.id: each
            for each in state.job_allocs(version.key)
            if each.id not in stopped and (each.live or is_finished(each, version))
        }
        counted, wants = self._counted.values(), intent.wants
        self.canary_places = {(each.group, each.index) for each in counted if each.canary}
        self.canary_places |= {(each.group, each.index) for each in wants if each.kind == "canary"}
        self._superseded = {
            each.previous.id for each in wants if each.previous and not each.replaces
        }
        self._retiring = intent.retiring
        nodes: defaultdict[Role, list[str]] = defaultdict(list)
        for each in counted:
            nodes[self._role(each)].append(each.node_id)
        self._on_node = {role: dict(Counter(node_ids)) for role, node_ids in nodes.items()}

    def _role(self, allocation: Allocation) -> Role:
        status, canary = allocation.client_status, allocation.canary
        return Role(
            allocation.group,
            canary,
            allocation.id in self._retiring,
            not canary and (allocation.group, allocation.index) in self.canary_places,
            allocation.id in self._superseded or (status == "unknown" and bool(allocation.next_id)),
            status == "complete",
        )

    def role_of(self, alloc_id: str) -> Role | None:
        allocation = self._counted.get(alloc_id)
        return self._role(allocation) if allocation else None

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
