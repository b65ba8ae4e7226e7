"""What reconciling a job asks of placement, and what it may ask placement about."""

from dataclasses import dataclass, field
from typing import Protocol

from steppe_model.base import Record
from steppe_model.spec.job import GroupProgress, StoredJob
from steppe_model.spec.restarts import Attempts
from steppe_model.state.allocation import Allocation, RescheduleEvent
from steppe_model.state.deployment import Deployment
from steppe_model.state.placement import GroupWork
from steppe_model.state.plan import InPlaceUpdate, Postponement, Stop
from steppe_scheduler.feasibility.accessors import ValueSet
from steppe_scheduler.slicing import Steps


class Move(Record, frozen=True):
    """Where an allocation that breaks a topology rule must go instead."""

    to: ValueSet
    description: str  # of its stop
    reason: str  # under which a failure counts the other nodes


# By allocation id. Without a move, only one of an older version can be replaced.
Surplus = dict[str, Move | None]


class GangAttempt(Record, frozen=True):
    """What the requests for a gang's members share. All are placed, or none."""

    number: int
    restarts: Attempts
    stops: tuple[Stop, ...]  # as the next: these happen only together with the placements
    released_disks: tuple[str, ...]


class PlacementRequest(Record, frozen=True):
    """An allocation that should exist."""

    version: StoredJob  # not the newest while canaries await promotion
    group: str
    index: int
    kind: str = "place"  # the field of GroupWork that counts it: or migrate, destructive, canary
    node_id: str = ""  # set for system jobs and for a `move_to`, which have no choice
    previous: Allocation | None = None  # for sticky disks, the reschedule penalty, previous_id
    replaces: Stop | None = None  # happens only together with the placement
    reschedules: tuple[RescheduleEvent, ...] = ()
    deployment_id: str = ""
    move: Move | None = None
    gang: GangAttempt | None = None
    starts_first: bool = False  # `previous` runs on until this one is healthy

    @property
    def is_optional(self) -> bool:
        """Whether it is for a `move_to`, which is dropped if that node cannot take it."""
        return (
            self.kind == "migrate"
            and bool(self.node_id)
            and not self.version.job.runs_on_every_node
        )


@dataclass
class ReconcileResult:
    """The difference between what a job has and what it should have."""

    deployment: Deployment | None = None
    stops: list[Stop] = field(default_factory=list)
    updates: list[InPlaceUpdate] = field(default_factory=list)
    requests: list[PlacementRequest] = field(default_factory=list)
    postponements: list[Postponement] = field(default_factory=list)
    # Live allocations of older versions that a rollout will replace. Spread does not count them.
    retiring: set[str] = field(default_factory=set)
    # Live allocations whose replacements run beside them already. Only limits count them.
    superseded: set[str] = field(default_factory=set)
    dropped_moves: list[str] = field(default_factory=list)
    released_disks: list[str] = field(default_factory=list)
    left_disks: list[str] = field(default_factory=list)
    work: dict[str, GroupWork] = field(default_factory=dict)  # as if every request were placed
    progress: dict[str, GroupProgress] = field(default_factory=dict)


class NodeQueries(Protocol):
    """Placement's answers about the nodes, for one evaluation."""

    def matches(self, version: StoredJob, group: str, node_id: str) -> bool:
        """Whether the node meets the job's datacenters, pool, constraints, volumes and devices.

        Capacity, eligibility and a driver's passing ill health do not count.
        """

    def understands(self, version: StoredJob, group: str, node_id: str) -> bool:
        """Whether the node's agent knows every setting of the group."""

    def candidates(self, version: StoredJob, group: str) -> list[str]:
        """The schedulable nodes that match and whose drivers are healthy, for system jobs.

        Of nodes that a limit allows only some of, the others do not match.
        """

    def is_scattered(self, version: StoredJob, members: list[Allocation]) -> bool:
        """Whether the nodes of a gang's members break a `same_property` constraint."""

    def has_limits(self, version: StoredJob) -> bool:
        """Whether there can be a surplus."""

    def surplus(self, version: StoredJob, staying: dict[str, list[Allocation]]) -> Steps[Surplus]:
        """Those of the allocations, by group, that must go for the topology rules to hold.

        Call it before trimming each group to its count: it also chooses what a scale-down removes.
        Each list has the most worth keeping first.
        """
