"""What the state machine knows: the stored records, and what a restart works out again."""

from dataclasses import dataclass, field
from random import Random
from typing import Any, Literal

from msgspec.structs import replace

from steppe_client.config import NodeConfig
from steppe_client.runner import lifecycle
from steppe_client.runner.events import RunExited, StartFailed
from steppe_client.runner.instructions import Instruction, Provider
from steppe_client.runner.records import AllocationRecord
from steppe_client.task_events import TaskEventType
from steppe_model.base import Timestamp
from steppe_model.spec.defaults import default_restart
from steppe_model.spec.job import StoredJob
from steppe_model.spec.task import RestartPolicy, Task
from steppe_model.state.allocation import (
    Allocation,
    AllocationReport,
    ServiceEndpoint,
    TaskEvent,
    TaskState,
)

MAX_EVENTS = 10
MAX_MESSAGE_CHARACTERS = 1000

AllocationPhase = Literal[
    "queued",  # until nothing else on the node is in its way
    "preparing",
    "migrating",  # its predecessor's data
    "running",
    "withdrawing",  # its services
    "delaying",  # for the group's shutdown_delay
    "stopping",  # its tasks, in order
    "cleaning",
    "ended",
]
TaskPhase = Literal[
    "waiting",  # for its turn, or for a restart's delay
    "preparing",
    "ready",  # a gang's main task, until every member is
    "committing",  # the run's id to disk
    "starting",
    "recovering",  # a run that may or may not exist
    "running",
    "withdrawing",  # its services
    "delaying",  # for its shutdown_delay
    "signalling",
    "signalled",  # until its kill_timeout is over
    "killing",
    "exited",  # until the exit is on disk
    "discarding",  # the spent run
    "dead",
]


def printable(message: str) -> str:
    """Messages quote file names, which may hold bytes that no codec of ours would carry."""
    return message[:MAX_MESSAGE_CHARACTERS].encode(errors="replace").decode()


@dataclass
class NodeState:
    """What every allocation's transitions share."""

    config: NodeConfig
    instance: str
    rng: Random
    now: Timestamp = 0
    instructions: list[Instruction] = field(default_factory=list)
    allocations: dict[str, "AllocationState"] = field(default_factory=dict)
    changed: dict[str, "AllocationState"] = field(default_factory=dict)  # and not yet being saved
    connected: bool = False
    listed: bool = False  # it has heard a whole list of its allocations, and is in no other
    confirmed: bool = False  # the servers have listed what still runs, or need not be waited for
    offline: bool = False  # the servers fell silent, and have not listed its allocations since
    shutting_down: bool = False
    level: int = 1  # the cluster's
    listings: int = 0  # how many whole lists it has heard

    def emit(self, instruction: Instruction) -> None:
        self.instructions.append(instruction)


class AllocationState:
    def __init__(self, node: NodeState, record: AllocationRecord) -> None:
        self.node = node
        self.record = record
        self.id = record.alloc.id
        self.phase = _phase_of(record)
        self.take_job(record.job)
        self.states = {name: task.state for name, task in record.tasks.items()}
        self.tasks = {name: TaskRunState(self, name) for name in record.tasks}
        self.wake_at: Timestamp = 0  # when time alone would change it
        self.timer: Timestamp = 0  # when the machine will next poll it
        self.busy = False  # an instruction of its phase awaits its answer
        self.cancelled = False  # and has been cancelled
        self.retry_at: Timestamp = 0
        self.fetch_began: Timestamp = 0
        self.must_store_undoing = False  # of a move that failed
        self.failing_since: Timestamp = 0  # of the transfer of its data
        self.unlisted = False  # the servers have yet to say whether they want it
        self.discarding: dict[str, str] = {}  # the spent runs that its clean-up was given
        self.collection_requested = False
        # The list since which the servers need nothing more of it.
        self.result_listing = 0 if record.outputs_sent else -1
        self.is_sending_result = self.has_sending_failed = False
        self.is_trimmed = False  # its directory holds nothing but its result
        self.is_evicted = False  # for being past its ephemeral_disk's size
        self.forgotten = False  # its record is being deleted
        # Each change makes a version, which is then saved, reported and perhaps delivered.
        self.version = 0
        self.mark = 0  # the version that its phase waits for
        self.prepared_version = 0
        self.saving: tuple[int, AllocationReport] | None = None
        self.save_error = ""
        self.save_again_at: Timestamp = 0
        self.tried_version = self.saved_version = self.reported_version = 0
        self.awaited_version = self.delivered_version = 0
        self.offered: tuple[tuple[Provider, ...], Allocation, StoredJob] | None = None
        self.endpoints: tuple[ServiceEndpoint, ...] = ()
        self.checks_pass: bool | None = True  # None until OfferServices is answered

    def take_job(self, job: StoredJob) -> None:
        group = job.job.group(self.record.alloc.group)
        assert group is not None
        self.record.job = job
        self.group = group
        self.specs = {task.name: task for task in group.tasks}

    @property
    def has_data(self) -> bool:
        record = self.record
        return record.prepared and not record.data_moved and not record.collected

    @property
    def has_result(self) -> bool:
        return self.may_owe_result and self.record.prepared

    @property
    def may_owe_result(self) -> bool:
        """Even with no directory on record: a full disk may have refused to store that."""
        return bool(self.record.finished_at) and self.record.job.job.runs_to_completion

    @property
    def holds_unsent_result(self) -> bool:
        """Whether this node may have the only copy of its logs and outputs."""
        node = self.node
        return self.result_listing != node.listings and node.level >= 2 and self.may_owe_result

    @property
    def has_outputs(self) -> bool:
        return any(task.outputs for task in self.group.tasks)

    @property
    def is_result_delayed(self) -> bool:
        return self.holds_unsent_result and (self.has_sending_failed or self.node.offline)

    @property
    def must_keep_result(self) -> bool:
        """Outputs wait for the store however long it takes. Logs alone must not fill the disk."""
        return self.holds_unsent_result and (self.has_outputs or not self.is_result_delayed)

    @property
    def holds_orphaned_data(self) -> bool:
        """Whether the servers have forgotten its sticky disk without releasing it."""
        record = self.record
        is_promised = self.group.ephemeral_disk.follows and not record.alloc.disk_released
        return bool(record.orphaned_at) and is_promised and self.has_data

    @property
    def has_ended_before(self) -> bool:
        """Under an earlier agent, whose full disk did not store that."""
        return self.record.collected or self.record.alloc.client_status in ("complete", "failed")

    @property
    def is_leaving(self) -> bool:
        return bool(self.record.stop or self.record.withdrawn or self.unlisted)

    @property
    def tasks_up(self) -> set[str]:
        """Those that run, and are not stopping."""
        tasks = self.tasks.values()
        return {each.name for each in tasks if each.phase == "running" and not each.must_end}

    @property
    def skips_delays(self) -> bool:
        record = self.record
        if record.alloc.no_shutdown_delay:
            return True
        return bool(record.delays_end_by) and self.is_due(record.delays_end_by)

    @property
    def is_out_of_time(self) -> bool:
        """Whether a bounded stop has reached its bound."""
        return bool(self.record.stop_by) and self.is_due(self.record.stop_by)

    def changed(self) -> int:
        self.version += 1
        self.node.changed[self.id] = self
        return self.version

    def is_due(self, moment: Timestamp) -> bool:
        """If it is not, the allocation is polled again when it is."""
        self.wake_by(moment)
        return moment <= self.node.now

    def wake_by(self, moment: Timestamp) -> None:
        if moment > self.node.now:
            self.wake_at = min(self.wake_at or moment, moment)

    def announce(self) -> int:
        """Have the servers' receipt of the present version awaited, and return that version."""
        self.awaited_version = self.changed()
        return self.awaited_version

    def is_announced(self, version: int) -> bool:
        return self.delivered_version >= version or self.node.shutting_down

    def wait_for(self, reason: str) -> None:
        if printable(reason) != self.record.waiting_for:
            self.record.waiting_for = printable(reason)
            self.changed()

    def note(self, kind: TaskEventType, message: str) -> None:
        for task in self.tasks.values():
            task.note(kind, message)

    def stop(self, reason: str, *, failed: bool = False) -> None:
        if not self.record.stop and not self.record.finished_at:
            self.record.stop = printable(reason)
            self.record.failure = self.record.stop if failed else ""
            self.changed()


class TaskRunState:
    def __init__(self, alloc: AllocationState, name: str) -> None:
        self.alloc = alloc
        self.node = alloc.node
        self.name = name
        self.record = alloc.record.tasks[name]
        self.phase: TaskPhase = "waiting"
        if self.record.run_id:
            self.phase = "recovering"
        elif self.record.spent_run_id and not alloc.record.finished_at:
            self.phase = "exited"
        elif self.record.state.state == "dead":
            self.phase = "dead"
        self.asked = False  # its phase has given the one instruction that it gives when polled
        self.mark = 0  # the version of the allocation that its phase waits for
        self.since: Timestamp = 0  # when its phase began
        self.start_failure: StartFailed | None = None  # until the driver says that nothing ran
        self.found_failure: RunExited | None = None  # until its siblings have been recovered
        self.has_held_files = False  # this agent, and not only an earlier one, has rendered them

    @property
    def spec(self) -> Task:
        return self.alloc.specs[self.name]

    @property
    def restart_policy(self) -> RestartPolicy:
        return self.spec.restart or default_restart(self.alloc.record.job.job.type)

    @property
    def runs_with_gang(self) -> bool:
        """Whether it is a main task of a gang's member."""
        return bool(self.alloc.record.alloc.gang_id) and lifecycle.phase(self.spec) == "main"

    @property
    def must_end(self) -> bool:
        return bool(self.record.stop or self.record.restart)

    @property
    def has_outlived_the_work(self) -> bool:
        """Whether it only awaits its turn to stop, so that its failure must not undo a success."""
        alloc = self.alloc
        if not alloc.record.job.job.runs_to_completion or lifecycle.phase(self.spec) == "poststop":
            return False
        ending = lifecycle.ending(alloc.group, alloc.states)
        return ending is not None and ending.kind != "Sibling Task Failed"

    def change(self, **fields: Any) -> None:
        state: TaskState = replace(self.record.state, **fields)
        self.record.state = self.alloc.states[self.name] = state
        self.alloc.changed()

    def note(self, kind: TaskEventType, message: str, **details: Any) -> None:
        self.node.now += 1  # so that the events of one step sort in their true order
        event = TaskEvent(type=kind, time=self.node.now, message=printable(message), **details)
        self.change(events=(*self.record.state.events, event)[-MAX_EVENTS:])

    def explain(self, problem: str) -> None:
        self.record.problem = printable(problem)

    def stop(self, reason: str) -> None:
        if not self.record.stop and self.record.state.state != "dead":
            self.record.stop = printable(reason)
            self.alloc.changed()

    def fail(self, reason: str) -> None:
        is_ending = self.record.stop or self.has_outlived_the_work
        if not is_ending and self.record.state.state != "dead":
            self.explain(f"failed: {reason}")
            self.note("Killing", reason, fails_task=True)
            self.change(failed=True)
            self.stop(reason)

    def restart(self, reason: str, *, failure: bool = False) -> None:
        # A run that is still starting, as during a pull, already has the old environment.
        begun = self.record.state.state == "running" or (self.record.run_id and not failure)
        if not begun or self.must_end:
            return
        if not self.runs_with_gang:
            self.record.restart = printable(reason)
            self.record.restart_is_failure = failure
            self.note("Restart Signaled", reason)
        elif failure:
            self.fail(reason)
        elif not self.alloc.record.stop:  # the servers then replace every member
            self.note("Restart Signaled", reason)
            self.alloc.stop(f"Its gang must restart: {reason}")


def _phase_of(record: AllocationRecord) -> AllocationPhase:
    if record.finished_at:
        return "ended"
    if record.delayed_since:
        return "delaying"
    if record.withdrawn:
        return "withdrawing"
    if record.prepared:
        return "running"
    if record.moving_from:
        return "migrating"
    return "preparing" if record.admitted else "queued"
