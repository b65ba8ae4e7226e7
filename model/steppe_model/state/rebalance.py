"""Moving running allocations to better nodes."""

from typing import Literal

from steppe_model.base import DEFAULT_NAMESPACE, JobKey, Record, Timestamp
from steppe_model.literals import Unchecked

MoveStatus = Unchecked[Literal["pending", "moving", "done", "failed", "skipped", "canceled"]]
RebalanceStatus = Unchecked[Literal["running", "complete", "incomplete", "stopped"]]

MAX_MOVES = 1000  # of one rebalance


class RebalanceMove(Record, frozen=True):
    """One allocation's change of node. It goes by index, since a move changes the id."""

    namespace: str = DEFAULT_NAMESPACE
    job_id: str = ""
    group: str = ""
    index: int = 0
    from_node_id: str = ""
    to_node_id: str = ""
    from_node_name: str = ""
    to_node_name: str = ""
    reason: str = ""
    status: MoveStatus = "pending"
    description: str = ""  # why it failed or was skipped
    alloc_id: str = ""  # of the allocation that leaves, once the move has begun

    @property
    def job_key(self) -> JobKey:
        return self.namespace, self.job_id

    @property
    def group_key(self) -> tuple[JobKey, str]:
        return self.job_key, self.group

    @property
    def name(self) -> str:
        return f"{self.job_id}.{self.group}[{self.index}]"

    @property
    def ended(self) -> bool:
        return self.status not in ("pending", "moving")


class UnmovedGroup(Record, frozen=True):
    """A group that a rebalance leaves where it is, wholly or in part."""

    namespace: str = DEFAULT_NAMESPACE
    job_id: str = ""
    group: str = ""
    reason: str = ""


class Rebalance(Record, frozen=True):
    """Moves that the leader makes, in order."""

    id: str = ""  # its create_index, in decimal
    compact: bool = False  # it empties nodes, in place of restoring spreads and affinities
    status: RebalanceStatus = "running"
    moves: tuple[RebalanceMove, ...] = ()
    automatic: bool = False  # the leader began it, for one job that asks to be kept balanced
    job_revision: int = 0  # of that job
    failures: int = 0  # that job's automatic rebalances in a row that were incomplete
    create_time: Timestamp = 0
    modify_time: Timestamp = 0
    create_index: int = 0
    modify_index: int = 0

    @property
    def ended(self) -> bool:
        return self.status != "running"
