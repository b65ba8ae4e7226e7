"""What the agent keeps on disk about an allocation, so that it can carry on after a restart."""

import msgspec

from steppe_client.runner.health import Health
from steppe_client.runner.restarts import Attempts
from steppe_model.allocation import Allocation, TaskState
from steppe_model.base import Timestamp
from steppe_model.job import StoredJob


class TaskRecord(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    state: TaskState = TaskState()
    run_id: str = ""  # stored before the run starts, cleared once its exit is stored
    spent_run_id: str = ""  # an ended run, or a failed start, whose remains may still exist
    address: str = ""  # of the present run, if it has its own
    artifacts_fetched: int = 0
    rendered: bool = False
    attempts: Attempts = Attempts()
    start_at: Timestamp = 0  # when a restart's delay is over
    problem: str = ""  # why it cannot start, or why it failed
    stop: str = ""  # why it must end for good
    restart: str = ""  # why its present run must end
    restart_is_failure: bool = False
    rewind: bool = False  # its next start waits for its turn in the lifecycle again
    signalled_at: Timestamp = 0  # when the present run got its kill signal


class AllocationRecord(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True):
    alloc: Allocation
    job: StoredJob
    tasks: dict[str, TaskRecord] = {}
    admitted: bool = False  # nothing else on this node holds what it was granted
    prepared: bool = False
    waiting_for: str = ""
    stop: str = ""
    failure: str = ""  # set when the node itself ended it
    running_since: Timestamp = 0
    withdrawn: bool = False  # its services have left the catalogue for good
    delayed_since: Timestamp = 0  # when the group's shutdown_delay began
    poststop_since: Timestamp = 0  # when the time for its poststop tasks began to run
    health: Health = Health()
    passing_checks: frozenset[str] = frozenset()
    finished_at: Timestamp = 0
    unreleased: bool = False  # a driver may still hold its network, and so its ports
    collected: bool = False  # its directory has gone
    removed: bool = False  # the servers have forgotten it
