"""What the node's state machine is told. `instructions.py` says which answers which."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from steppe_client.task_events import TaskEventType
from steppe_model.base import Duration
from steppe_model.node_protocol.stream import ToNode
from steppe_model.state.allocation import ServiceEndpoint
from steppe_model.state.node import NodeFacts

# Why data was not migrated. Only a move is "undone": it failed, and its source has it all again.
MigrationFailure = Literal["absent", "unreachable", "failed", "undone"]


class Exit(NamedTuple):
    """How a run ended."""

    code: int = 0  # 128 + signal after a signal
    signal: int = 0
    oom_killed: bool = False
    message: str = ""
    interrupted: bool | None = None  # whether a kill signal reached it, if the driver knows
    cpu_time: Duration | None = None  # None if it was not measured
    peak_memory: int | None = None  # bytes

    @property
    def successful(self) -> bool:
        return self.code == 0 and self.signal == 0


@dataclass
class Event:
    pass


@dataclass
class AllocationEvent(Event):
    alloc_id: str


@dataclass
class TaskEvent(AllocationEvent):
    task: str


@dataclass
class Poll(Event):
    """Time has passed. The machine also polls whatever any other event has touched."""


# About the node


@dataclass
class Connecting(Event):
    """A new stream to the servers begins."""


@dataclass
class Received(Event):
    message: ToNode


@dataclass
class Disconnected(Event):
    """No stream is open. Repeated for as long as that lasts."""

    duration: Duration  # since a server last answered


@dataclass
class FactsMeasured(Event):
    facts: NodeFacts


@dataclass
class DiskMeasured(Event):
    total_bytes: int
    free_bytes: int
    used_percent: float  # of the bytes or of the inodes, whichever is more


@dataclass
class DirectoriesMeasured(Event):
    sizes: dict[str, int]  # bytes, by allocation


@dataclass
class ShutdownRequested(Event):
    """The agent is leaving, and takes its tasks with it."""


@dataclass
class CollectionRequested(Event):
    alloc_id: str  # empty: every directory that may go


# About an allocation


@dataclass
class Saved(AllocationEvent):
    error: str = ""


@dataclass
class Delivered(AllocationEvent):
    version: int


@dataclass
class Prepared(AllocationEvent):
    error: str = ""


@dataclass
class DataMigrated(AllocationEvent):
    pass


@dataclass
class MigrationFailed(AllocationEvent):
    why: MigrationFailure
    error: str


@dataclass
class ServicesChanged(AllocationEvent):
    endpoints: tuple[ServiceEndpoint, ...]
    passing_checks: frozenset[str]
    required_checks_pass: bool


@dataclass
class CleanedUp(AllocationEvent):
    complete: bool = True
    output_problems: dict[str, str] = field(default_factory=dict)  # by task


@dataclass
class ResultSent(AllocationEvent):
    """The servers have kept its result, or have no use for it."""

    listing: int


@dataclass
class ResultDelayed(AllocationEvent):
    pass


@dataclass
class Collected(AllocationEvent):
    pass


@dataclass
class Crashed(AllocationEvent):
    """A fault of ours. The allocation ends in the usual way, so that the servers replace it."""

    error: str


@dataclass
class LifecycleRestartRequested(AllocationEvent):
    reason: str


@dataclass
class GroupCheckFailed(AllocationEvent):
    reason: str
    task: str = ""  # the one that the check's service is about, if it names one


# About a task


@dataclass
class TaskPrepared(TaskEvent):
    pass


@dataclass
class StartFailed(TaskEvent):
    kind: TaskEventType
    error: str
    recoverable: bool = True


@dataclass
class RunStarted(TaskEvent):
    address: str = ""


@dataclass
class RunMissing(TaskEvent):
    pass


@dataclass
class RunSignalled(TaskEvent):
    pass


@dataclass
class RunExited(TaskEvent):
    exit: Exit


@dataclass
class RunDiscarded(TaskEvent):
    confirmed: bool = True


@dataclass
class HookProgressed(TaskEvent):
    hook: str
    steps: int


@dataclass
class TaskEventRaised(TaskEvent):
    kind: TaskEventType
    message: str


@dataclass
class TemplatesHeld(TaskEvent):
    """Changed files await the task's next start."""

    digest: str  # of their text; empty once none does


@dataclass
class RestartRequested(TaskEvent):
    reason: str
    failure: bool = False  # whether it counts against the restart policy


@dataclass
class FailureRequested(TaskEvent):
    reason: str
