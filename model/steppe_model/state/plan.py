"""What the scheduler wants done, in the form that the log stores."""

from typing import Annotated

from steppe_model.base import Record, Timestamp
from steppe_model.levels import Since
from steppe_model.spec.job import GroupProgress
from steppe_model.state.allocation import Allocation
from steppe_model.state.deployment import Deployment
from steppe_model.state.evaluation import EvalTrigger
from steppe_model.state.placement import Blockage, GroupWork, PlacementMetrics


class Stop(Record, frozen=True):
    """Set an allocation's desired status to stop."""

    alloc_id: str
    description: str
    # For a replacement that starts first. If it has taken over since, the whole plan is refused.
    before_handover: Annotated[bool, Since(2)] = False


class InPlaceUpdate(Record, frozen=True):
    """Move a running allocation to the plan's job version without restarting it."""

    alloc_id: str
    deployment_id: str = ""  # if set, its health is judged afresh


class Placement(Record, frozen=True):
    """A new allocation. All of it happens, or none.

    Those in `allocation.preempted` are evicted, and `allocation.previous_id` gets its `next_id`.
    """

    allocation: Allocation
    replaces: Stop | None = None


class Postponement(Record, frozen=True):
    """Evaluate the job again later, and tell these allocations which evaluation will."""

    until: Timestamp
    triggered_by: EvalTrigger
    alloc_ids: tuple[str, ...] = ()


class Outcome(Record, frozen=True):
    """How an evaluation ended. With a blockage, a blocked evaluation waits for the rest."""

    failures: dict[str, PlacementMetrics] = {}
    blockage: Blockage | None = None
    work: dict[str, GroupWork] = {}
    progress: Annotated[dict[str, GroupProgress], Since(2)] = {}


class Plan(Record, frozen=True):
    """One slice of an evaluation's changes. The last slice has the outcome."""

    eval_id: str
    job_revision: int  # refused whole if the job has moved on; 0 for a purged job
    snapshot_index: int  # the state's index when the evaluation began
    deployment: Deployment | None = None  # a new one
    stops: tuple[Stop, ...] = ()
    updates: tuple[InPlaceUpdate, ...] = ()
    placements: tuple[Placement, ...] = ()
    postponements: tuple[Postponement, ...] = ()
    outcome: Outcome | None = None
    slice_index: int = 0  # the state's index when the nodes were chosen; if 0, `snapshot_index`
    released_disks: Annotated[tuple[str, ...], Since(2)] = ()  # no successor can come for these
    left_disks: Annotated[tuple[str, ...], Since(2)] = ()  # their places went on without them
    atomic: Annotated[bool, Since(2)] = False  # if one placement is refused, nothing happens
    dropped_moves: Annotated[tuple[str, ...], Since(2)] = ()  # these cannot go to their `move_to`

    @property
    def is_empty(self) -> bool:
        changes = self.stops or self.updates or self.placements or self.postponements
        disks = self.released_disks or self.left_disks
        return not (changes or disks or self.dropped_moves or self.deployment or self.outcome)
