"""What a runner needs from a driver. Every expected failure is a SteppeError.

An InvalidError from `start` fails the task at once; any other is retried under its restart policy.
Either way the message is what the operator reads in `job status`.
"""

from collections.abc import AsyncIterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from steppe_client.context import TaskContext
from steppe_client.runner.events import Exit as Exit
from steppe_model.state.node import DriverHealth


class Fingerprint(NamedTuple):
    """Must be equal each time unless something really changed: it is part of the node's facts."""

    health: DriverHealth
    attributes: dict[str, str]  # whole names, such as driver.docker.version


class Usage(NamedTuple):
    cpu_seconds: float = 0.0  # since the run began
    memory_bytes: int = 0
    memory_limit_bytes: int = 0  # from a driver whose config can raise it above the grant


class Output(NamedTuple):
    data: bytes
    stderr: bool = False


class Session(Protocol):
    """A command started inside a running task."""

    def output(self) -> AsyncIterator[Output]:
        """Everything that it prints, until it ends."""

    async def write(self, data: bytes) -> None: ...

    async def close_stdin(self) -> None: ...

    async def resize(self, rows: int, columns: int) -> None: ...

    async def wait(self) -> int:
        """Its exit code. Called after `output` has ended."""

    async def close(self) -> None:
        """End it if it still runs, and release what it holds. Always called."""


class Run(Protocol):
    """One start of a task."""

    @property
    def address(self) -> str:
        """Its own IP address, for `address_mode`; empty on the host's network."""

    @property
    def alive(self) -> bool:
        """Whether it still ran when `recover` found it; true for one just started."""

    async def wait(self) -> Exit:
        """Return once every process has gone and all output is in the logs. May be cancelled."""

    async def signal(self, number: int) -> None:
        """Signal the main process; nothing if it has gone. SIGKILL ends every process."""

    async def stop(self, number: int) -> None:
        """Send the kill signal. Processes that outlive the main one then get it too.

        They run until they end or `signal` brings SIGKILL, and `wait` waits for them.
        """

    async def exec(self, command: Sequence[str], tty: bool) -> Session: ...

    async def usage(self) -> Usage: ...

    async def destroy(self) -> None:
        """Remove what is left of an ended run. Called once its exit is on disk."""


class Driver(Protocol):
    """Runs outlive the agent. A run's id is on disk before `start`, so a driver stores nothing."""

    async def fingerprint(self) -> Fingerprint: ...

    def port_map(self, context: TaskContext) -> Mapping[str, int]:
        """The ports inside the task that its config gives, by label."""

    async def prepare(self, context: TaskContext) -> None:
        """Do what is slow in the next `start`, such as a pull. It may be cancelled or left out."""

    async def start(self, context: TaskContext, run_id: str) -> Run:
        """Start the task, first making its group's bridge network if that is still missing.

        May be cancelled, as when a job is stopped during a pull; `recover` then finds any remains.
        """

    async def recover(self, context: TaskContext, run_id: str) -> Run | None:
        """Find a run, ended or not, after a restart of the agent; None if it never started.

        Any error means "cannot tell yet", and the runner asks again.
        """

    async def release(self, alloc_id: str) -> None:
        """Remove what an allocation's tasks shared, such as their network. May be repeated."""

    async def close(self) -> None:
        """Let go of connections and background work. Tasks keep running."""
