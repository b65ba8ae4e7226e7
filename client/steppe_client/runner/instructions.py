"""What the node's state machine asks for. Each names the events that answer it, exactly once."""

from dataclasses import dataclass
from typing import NamedTuple

from steppe_model.spec.job import StoredJob
from steppe_model.state.allocation import Allocation, AllocationReport


@dataclass
class Instruction:
    pass


@dataclass
class AllocationInstruction(Instruction):
    alloc_id: str


@dataclass
class TaskInstruction(AllocationInstruction):
    task: str


# About the node. No event answers these, but for MeasureDirectories and SendResult.


@dataclass
class Report(Instruction):
    report: AllocationReport


@dataclass
class OfferUnlisted(Instruction):
    """Send these on the present stream, and then `complete`."""

    allocations: tuple[tuple[Allocation, StoredJob], ...]


@dataclass
class Reconnect(Instruction):
    """Drop the stream and open another at once, since the registration has changed."""


@dataclass
class StoreIdentity(Instruction):
    """Remember the cluster, and that it has accepted this boot and this directory."""

    cluster_id: str


@dataclass
class AdvertiseDisk(Instruction):
    full: bool


@dataclass
class MeasureDirectories(Instruction):
    """Add up what each of these allocations has on the disk: DirectoriesMeasured."""

    alloc_ids: tuple[str, ...]


@dataclass
class SendResult(Instruction):
    """Try until the servers have its logs and outputs: any ResultDelayed, then ResultSent."""

    alloc_id: str
    listing: int
    is_announced: bool  # by its report; otherwise the servers may never come to await it


@dataclass
class LogError(Instruction):
    message: str


@dataclass
class LogOrphan(Instruction):
    """Tell the operator where a sticky disk lies that the servers do not know."""

    alloc_id: str


@dataclass
class Quit(Instruction):
    """End the agent with this error."""

    error: str


# About an allocation


@dataclass
class Save(AllocationInstruction):
    """Store the record so that it survives a power cut: Saved."""

    record: bytes


@dataclass
class AwaitDelivery(AllocationInstruction):
    """Wait a few seconds at most for the servers to have the reports so far: Delivered."""

    version: int


@dataclass
class Prepare(AllocationInstruction):
    """Run the allocation's prestart hooks: Prepared."""


@dataclass
class MoveData(AllocationInstruction):
    """Move a local allocation's data; may be repeated: DataMigrated or MigrationFailed."""

    source_id: str


@dataclass
class FetchData(AllocationInstruction):
    """Copy the data of an allocation on another node: DataMigrated or MigrationFailed."""

    source_id: str


@dataclass
class CancelFetch(AllocationInstruction):
    """Cancel FetchData, which is still answered."""


class Provider(NamedTuple):
    """A running task, or the group, whose services are on offer."""

    task: str  # empty for the group
    address: str  # where the driver gave it one
    started_at: int  # its checks begin afresh when this changes
    serving: bool = True  # if not, its services do not pass, whatever its checks say


@dataclass
class OfferServices(AllocationInstruction):
    """ServicesChanged at once, and again whenever a check's status changes."""

    providers: tuple[Provider, ...]


@dataclass
class CleanUp(AllocationInstruction):
    """Discard these spent runs, by task, and run the allocation's stop hooks: CleanedUp."""

    spent_runs: dict[str, str]


@dataclass
class Collect(AllocationInstruction):
    """Remove the directory, and with `forget` the record too: DiskMeasured, then Collected."""

    forget: bool


@dataclass
class Trim(AllocationInstruction):
    """Remove all of the directory but its logs and outputs: DiskMeasured, then Collected."""


# About a task


@dataclass
class PrepareTask(TaskInstruction):
    """Run the task's prestart hooks and discard any spent run: TaskPrepared or StartFailed.

    For a gang's main task, also have the driver do what is slow in a start.
    """

    spent_run_id: str


@dataclass
class StartRun(TaskInstruction):
    """StartFailed; or RunStarted, and in time RunExited."""

    run_id: str


@dataclass
class CancelStart(TaskInstruction):
    """Cancel PrepareTask or StartRun, which is still answered."""


@dataclass
class RecoverRun(TaskInstruction):
    """Ask until the driver knows: RunMissing; RunExited; or RunStarted, and in time RunExited."""

    run_id: str


@dataclass
class SignalRun(TaskInstruction):
    """Send the task's kill signal: RunSignalled, unless RunExited comes first."""


@dataclass
class KillRun(TaskInstruction):
    """Kill every process, until RunExited comes."""


@dataclass
class DiscardRun(TaskInstruction):
    """Kill the run if it lives, and have the driver forget it: RunDiscarded."""

    run_id: str


@dataclass
class EndTask(TaskInstruction):
    """Run the task's stop hooks. No event answers it."""
