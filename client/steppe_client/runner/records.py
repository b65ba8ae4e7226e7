"""What the agent keeps on disk about an allocation, so that it can carry on after a restart."""

import msgspec

from steppe_client.runner.health import Health
from steppe_model.base import Timestamp
from steppe_model.node_protocol.stream import Gang
from steppe_model.spec.job import StoredJob
from steppe_model.spec.restarts import Attempts
from steppe_model.state.allocation import Allocation, TaskState, TemplateRestart


class TaskRecord(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    state: TaskState = TaskState()
    run_id: str = ""  # stored before the run starts, cleared once its exit is stored
    run_instance: str = ""  # of the agent that chose `run_id`
    spent_run_id: str = ""  # an ended run, or a failed start, whose remains may still exist
    address: str = ""  # of the present run, if it has its own
    hook_progress: dict[str, int] = {}  # by hook: the steps that it need not repeat
    attempts: Attempts = Attempts()
    start_at: Timestamp = 0  # when a restart's delay is over
    problem: str = ""  # why it cannot start, or why it failed
    stop: str = ""  # why it must end for good
    restart: str = ""  # why its present run must end
    restart_is_failure: bool = False
    rewind: bool = False  # its next start waits for its turn in the lifecycle again
    interrupted: bool = False  # stored before the present run gets its kill signal
    signalled_at: Timestamp = 0  # when the present run got that signal
    succeeded: bool = False  # it ran to its own successful end
    held_templates: str = ""  # the digest of changed files that await its next start

    @property
    def has_begun(self) -> bool:
        return bool(self.run_id or self.state.started_at or self.state.first_started_at)


class AllocationRecord(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    alloc: Allocation
    job: StoredJob
    tasks: dict[str, TaskRecord] = {}
    admitted: bool = False  # nothing else on this node holds what it was granted
    sources: tuple[str, ...] = ()  # predecessors that may have its data, the nearest first
    moving_from: str = ""  # stored before data moves, so that a move is always finished
    disks_left: tuple[str, ...] = ()  # sources that stayed out of reach
    prepared: bool = False  # it has its directory, with any data that it inherits
    waiting_for: str = ""
    stop: str = ""
    failure: str = ""  # set when the node itself ended it
    delays_end_by: Timestamp = 0  # of a bounded stop, as is the next
    stop_by: Timestamp = 0
    running_since: Timestamp = 0
    withdrawn: bool = False  # its services have left the catalogue for good
    delayed_since: Timestamp = 0  # when the group's shutdown_delay began
    poststop_since: Timestamp = 0  # when the time for its poststop tasks began to run
    health: Health = Health()
    passing_checks: frozenset[str] = frozenset()
    finished_at: Timestamp = 0
    unreleased: bool = False  # a driver may still hold its network, and so its ports
    data_moved: bool = False  # to a successor on this node
    collected: bool = False  # its directory has gone
    removed: bool = False  # the servers have forgotten it
    orphaned_at: Timestamp = 0  # when they did, if they may not have meant its data to go
    outputs_sent: bool = False  # as far as it knew; it asks the servers again when it can
    gang: Gang | None = None
    gang_started_at: Timestamp = 0  # when the node heard that every member was ready
    template_restart: TemplateRestart | None = None
    restart_health: Health = Health()  # since that restart
    out_of_service: bool = False

    def note_missing_directory(self) -> None:
        """At an agent's start. A full disk may have refused its end, and then its collection."""
        if self.prepared:
            self.collected = True
