"""What a hook is. Each step may be repeated, since an agent may be killed in the middle of it."""

from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol

from steppe_client.context import TaskContext, TaskDirs
from steppe_client.drivers.interface import Driver
from steppe_client.task_events import TaskEventType
from steppe_model.api.result_transfers import InputsRequest
from steppe_model.node_protocol.stream import Gang
from steppe_model.spec.job import Group
from steppe_model.spec.task import Task


class AllocationContext(NamedTuple):
    alloc_id: str
    group: Group
    root: Path
    state_dir: Path
    drivers: Mapping[str, Driver]


class AllocationHook:
    """One serves every allocation."""

    async def prestart(self, alloc: AllocationContext) -> None:
        """Before any task, and before the data of a predecessor. An error fails the allocation."""

    async def stop(self, alloc: AllocationContext) -> None:
        """After its last process has gone. After an error, every hook's is tried again later."""


class RestartTurns(Protocol):
    """How a task's templates ask for a restart that goes through its group."""

    @property
    def restarts_in_turns(self) -> bool: ...

    @property
    def is_restarting(self) -> bool:
        """Whether such a restart has begun, and has yet to be judged."""

    def note_held_templates(self, digest: str) -> None:
        """Changed files await its next start. The digest is empty once none does."""


class HookedTask(RestartTurns, Protocol):
    dirs: TaskDirs

    @property
    def spec(self) -> Task: ...

    @property
    def group(self) -> Group: ...

    @property
    def has_dependencies(self) -> bool:
        """Whether its group or its job has `depends_on`."""

    @property
    def gang(self) -> Gang | None: ...

    def inputs_request(self) -> InputsRequest:
        """It names the node, with its secret, and the allocation."""

    def context(self) -> TaskContext:
        """As it is now: an update or a template may change it."""

    def progress(self, hook: str) -> int:
        """The steps that a hook has done for this task, kept across restarts of the agent."""

    def note_progress(self, hook: str, steps: int) -> None: ...

    def note_secrets_lost(self) -> None:
        """Call every hook's `secrets_lost`."""


class TaskHook:
    """Each task has its own."""

    failure: ClassVar[TaskEventType]  # of the task's event when `prestart` fails

    def __init__(self, task: HookedTask) -> None:
        self.task = task
        # Added to the task's variables, over those of earlier hooks. It is not stored.
        self.env: dict[str, str] = {}

    async def prestart(self) -> None:
        """Before each start; it may be cancelled.

        An InvalidError fails the task at once. Any other is retried under its restart policy.
        """

    def secrets_lost(self) -> None:
        """A reboot has emptied `secrets/`. Note what the next `prestart` must put there again."""

    def recover(self) -> None:
        """An agent has come back to a task that may be running."""

    async def stop(self) -> None:
        """The task has ended for good, or the agent is leaving it to run on."""
