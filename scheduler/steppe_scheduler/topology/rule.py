"""What a topology rule must answer, and what it is given to answer with."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol, Self

from steppe_fsm.store.state import State
from steppe_model.base import Record
from steppe_model.spec.job import Group, Job, StoredJob
from steppe_model.spec.task import Constraint
from steppe_model.state.allocation import Allocation
from steppe_model.state.node import Node
from steppe_model.state.placement import WaitingGroup
from steppe_scheduler.cluster.overlay import PlanOverlay
from steppe_scheduler.feasibility.accessors import Target, ValueSet
from steppe_scheduler.feasibility.columns import Column, Ints
from steppe_scheduler.feasibility.filtering import Requirements
from steppe_scheduler.reconcile.result import PlacementRequest, Surplus
from steppe_scheduler.remedy import Remedy, without_constraint
from steppe_scheduler.resources.demand import Demand
from steppe_scheduler.slicing import Steps
from steppe_scheduler.topology.counts import AllocCounts, AllocRole, RoleFilter
from steppe_scheduler.topology.tally import Tally


class Spec(Protocol):
    """What rules read of a `GroupSpec`."""

    version: StoredJob
    job: Job
    group: Group
    requirements: Requirements
    topology: list["TopologyRule"]

    @property
    def counts(self) -> dict[str, int]: ...

    @property
    def demand(self) -> Demand: ...

    @property
    def one_to_a_node(self) -> bool: ...


class Pending(Protocol):
    """What rules read of a `Batch`."""

    @property
    def spec(self) -> Spec: ...

    role: AllocRole
    replacing: bool
    datacenters: tuple[str, ...]
    requests: deque[PlacementRequest]


class Placing(NamedTuple):
    """Where a plan stands when it comes to one batch."""

    overlay: PlanOverlay
    alloc_counts: AllocCounts
    batch: Pending
    ahead: Sequence[Pending]  # all that are still to be placed, this one first; none in explain
    feasible: Ints  # rows

    def count_by(self, target: Target, counted: RoleFilter) -> tuple[Column, RoleFilter, Ints]:
        """The arguments of a tally."""
        columns = self.overlay.columns
        return columns.column(target), counted, self.alloc_counts.on_rows(counted, columns)


class Running(NamedTuple):
    """What a job has, by group. Each list has the most worth keeping first."""

    overlay: PlanOverlay
    version: StoredJob
    specs: Mapping[str, Spec]
    allocations: Mapping[str, list[Allocation]]
    nodes: Mapping[str, Node]  # as they were before the first pause


class TopologyRule(Record, frozen=True):
    """Counts a job's allocations by a value of their nodes. Only `tally` has no default."""

    operator: str  # of its constraint; empty for a rule that only prefers
    group: str | None  # whose allocations count; None for the whole job's
    target: Target  # what they are counted by

    @classmethod
    def of(cls, constraint: Constraint, group: str | None) -> Self:
        return cls(constraint.operator, group, Target(constraint.attribute))

    @property
    def name(self) -> str:
        return self.operator

    @property
    def reason(self) -> str:
        """The key under which a failure counts the nodes that it closes."""
        return self.operator

    @property
    def one_to_a_node(self) -> bool:
        return False

    def holding(self, number: int) -> str:
        """For explain: so many of the allocations that it counts, in words."""
        return str(number)

    def implies(self, other: "TopologyRule") -> bool:
        return self == other

    def tally(self, placing: Placing) -> Tally:
        """For placing and explain: which values are closed, and which are preferred."""
        raise NotImplementedError

    def datacenters(self, state: State, job: Job) -> tuple[str, ...]:
        """Those that it shares the job among. Waiting work is planned again when they change."""
        return ()

    def open_values(self, state: State, spec: Spec, waiting: WaitingGroup) -> ValueSet | None:
        """For waking: a blocked group is not tried on other nodes. None leaves all open."""
        return None

    @staticmethod
    def surplus(running: Running) -> Steps[Surplus]:
        """The allocations that must go for all of a job's rules of this kind to hold."""
        yield 0
        return {}

    def remedies(self, job: Job, group: Group, lacking: int, closed: int) -> Iterator[Remedy]:
        """For explain: edits that might place `lacking` more on the `closed` values."""
        yield without_constraint(job, group, self.operator)
