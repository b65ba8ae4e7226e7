"""The I/O of one task: its hooks and its driver, and what others may do to it."""

import asyncio
import contextlib
import signal
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import TypeVar

import structlog

from steppe_client.allocations.node_context import NodeContext
from steppe_client.allocations.operations import Operations
from steppe_client.context import TaskContext, TaskDirs
from steppe_client.drivers.interface import Driver, Run
from steppe_client.hooks.order import TASK_HOOKS
from steppe_client.hooks.task_context import task_context
from steppe_client.results.outputs import TaskOutputs
from steppe_client.runner import events, instructions, template_restarts
from steppe_client.runner.state import TaskRunState
from steppe_client.runner.task import kill_signal
from steppe_client.task_events import TaskEventType
from steppe_model.api.result_transfers import InputsRequest
from steppe_model.errors import (
    ConflictError,
    InvalidError,
    SteppeError,
    UnavailableError,
    suggestion,
)
from steppe_model.node_protocol.stream import Gang
from steppe_model.spec.job import Group
from steppe_model.spec.task import Task

DRIVER_RETRY_S = 1.0
DRIVER_FAILURE: TaskEventType = "Driver Failure"
MAX_COMMAND_OUTPUT = 4096

Result = TypeVar("Result")
log = structlog.get_logger()


def signal_number(name: str) -> int:
    known = signal.Signals.__members__
    for spelling in (name.upper(), f"SIG{name.upper()}"):
        if spelling in known:
            return int(known[spelling])
    raise InvalidError(f'there is no signal "{name}"{suggestion(name.upper(), known)}')


class TaskHandle:
    """It reads `state`, which only the state machine changes."""

    def __init__(
        self,
        node: NodeContext,
        state: TaskRunState,
        root: Path,
        state_dir: Path,
        operations: Operations,
    ) -> None:
        self.name = state.name
        self.state = state
        self.record = state.record
        self.dirs = TaskDirs(root, self.name, state_dir / "tasks" / self.name)
        self.run: Run | None = None
        self.post = operations.post
        self.key = state.alloc.id, self.name  # with which each of its events begins
        self._node = node
        self._operations = operations
        self._hooks = [hook(self) for hook in TASK_HOOKS]
        self._ended_runs: dict[str, Run] = {}
        self._starting: asyncio.Task[None] | None = None
        self._stopping: asyncio.Task[None] | None = None

    @property
    def spec(self) -> Task:
        return self.state.spec

    @property
    def group(self) -> Group:
        return self.state.alloc.group

    @property
    def driver(self) -> Driver:
        name = self.spec.driver
        if driver := self._node.drivers.get(name):
            return driver
        raise InvalidError(f'this node has no driver "{name}"')

    def context(self) -> TaskContext:
        hook_env: dict[str, str] = {}
        for hook in self._hooks:
            hook_env |= hook.env
        return self._context(hook_env)

    @property
    def has_dependencies(self) -> bool:
        return bool(self.group.depends_on or self.state.alloc.record.job.job.depends_on)

    @property
    def gang(self) -> Gang | None:
        return self.state.alloc.record.gang

    def inputs_request(self) -> InputsRequest:
        return InputsRequest(self._node.node_id, self._node.secret, self.state.alloc.id)

    def outputs(self) -> TaskOutputs:
        """By values that do not change, so that a later agent finds the same files."""
        patterns = self.spec.outputs
        if any("${" in each for each in patterns):
            with contextlib.suppress(InvalidError):  # it could not start, and has made nothing
                patterns = tuple(map(self._context({}).interpolate, patterns))
        base = self.dirs.local if self.spec.upload else self.dirs.task
        return TaskOutputs(self.dirs, base, patterns)

    def declared_values(self) -> dict[str, str]:
        """What `${...}` can name even before templates have been rendered."""
        return self._context({}).values

    def _context(self, hook_env: dict[str, str]) -> TaskContext:
        node, record = self._node, self.state.alloc.record
        api = node.api_for(record.alloc.id)
        alloc, job, facts = record.alloc, record.job, node.facts
        return task_context(
            alloc, job, facts, node.values, self.dirs, hook_env, api, self, record.gang
        )

    def carry_out(self, instruction: instructions.TaskInstruction) -> None:
        start = self._operations.start
        cancelled = events.StartFailed(*self.key, DRIVER_FAILURE, "the start was interrupted")
        match instruction:
            case instructions.PrepareTask(spent_run_id=run_id):
                self._starting = start(self._prepare(run_id), cancelled)
            case instructions.StartRun(run_id=run_id):
                self._starting = start(self._start(run_id), cancelled)
            case instructions.CancelStart() if self._starting:
                self._starting.cancel()
            case instructions.RecoverRun(run_id=run_id):
                self._run_recover_hooks()
                start(self._recover(run_id))
            case instructions.SignalRun() if self.run:
                self._stopping = start(self._signal(self.run))
            case instructions.KillRun() if self.run:
                self._stopping = start(self._kill(self.run))
            case instructions.DiscardRun(run_id=run_id):
                start(self._try_discard(run_id), events.RunDiscarded(*self.key, confirmed=False))
            case instructions.EndTask():
                start(self.run_stop_hooks())

    # Hooks

    def progress(self, hook: str) -> int:
        return self.record.hook_progress.get(hook, 0)

    def note_progress(self, hook: str, steps: int) -> None:
        self.post(events.HookProgressed(*self.key, hook, steps))

    @property
    def restarts_in_turns(self) -> bool:
        return template_restarts.takes_turns(self.state)

    @property
    def is_restarting(self) -> bool:
        return template_restarts.stage_of(self.state.alloc) == "restarting"

    def note_held_templates(self, digest: str) -> None:
        if (digest, bool(digest)) != (self.record.held_templates, self.state.has_held_files):
            self.post(events.TemplatesHeld(*self.key, digest))

    def note_secrets_lost(self) -> None:
        for hook in self._hooks:
            hook.secrets_lost()

    async def _prepare(self, spent_run_id: str) -> None:
        kind = DRIVER_FAILURE
        try:
            for hook in self._hooks:
                kind = hook.failure
                await hook.prestart()
            kind = DRIVER_FAILURE
            if spent_run_id:
                await self.discard(spent_run_id)  # never two at once
            if self.state.runs_with_gang:
                await self.driver.prepare(self.context())
        except (SteppeError, OSError) as error:
            self._fail_start(kind, error)
        else:
            self.post(events.TaskPrepared(*self.key))

    def _fail_start(self, kind: TaskEventType, error: Exception) -> None:
        recoverable = not isinstance(error, InvalidError)
        self.post(events.StartFailed(*self.key, kind, str(error), recoverable))

    def _run_recover_hooks(self) -> None:
        for hook in self._hooks:
            try:
                hook.recover()
            except Exception as error:
                self._operations.crash(error)

    async def run_stop_hooks(self) -> None:
        for hook in reversed(self._hooks):
            await hook.stop()

    # The driver

    async def _start(self, run_id: str) -> None:
        try:
            run = await self.driver.start(self.context(), run_id)
        except (SteppeError, OSError) as error:
            self._fail_start(DRIVER_FAILURE, error)
        else:
            self._adopt(run, run_id)

    async def _recover(self, run_id: str) -> None:
        run = await self._until_answered(lambda: self.driver.recover(self.context(), run_id))
        if run is None:
            self.post(events.RunMissing(*self.key))
        elif run.alive:
            self._adopt(run, run_id)
        else:
            await self._wait(run, run_id)

    def _adopt(self, run: Run, run_id: str) -> None:
        self.run = run
        self.post(events.RunStarted(*self.key, run.address))
        self._operations.start(self._wait(run, run_id))

    async def _wait(self, run: Run, run_id: str) -> None:
        ending = await self._until_answered(run.wait)
        if self._stopping:
            self._stopping.cancel()
        self.run, self._ended_runs[run_id] = None, run
        self.post(events.RunExited(*self.key, ending))

    async def _until_answered(self, action: Callable[[], Awaitable[Result]]) -> Result:
        """While a driver cannot be reached, its task is neither alive nor dead: ask again."""
        last_message = ""
        while True:
            try:
                return await action()
            except Exception as error:
                if last_message != (message := f"The task cannot be reached for now: {error}"):
                    last_message = message
                    self.event("Driver", message)
                    if not isinstance(error, SteppeError | OSError):
                        self._operations.crash(error)
                await asyncio.sleep(DRIVER_RETRY_S)

    async def _signal(self, run: Run) -> None:
        name = kill_signal(self.state)
        try:
            await _deliver(lambda: run.stop(signal_number(name)))
        except Exception as error:  # the kill that follows must still end it
            self._operations.crash(error)
        self.post(events.RunSignalled(*self.key))

    async def _kill(self, run: Run) -> None:
        while True:
            await _deliver(lambda: run.signal(signal.SIGKILL))
            await asyncio.sleep(DRIVER_RETRY_S)

    async def _try_discard(self, run_id: str) -> None:
        confirmed = True
        try:
            await self.discard(run_id)
        except (SteppeError, OSError) as error:
            confirmed = False
            log.warning("cannot find an earlier run", task=self.name, error=str(error))
        self.post(events.RunDiscarded(*self.key, confirmed))

    async def discard(self, run_id: str) -> None:
        """Raises if the driver cannot tell whether the run has ended."""
        run = self._ended_runs.pop(run_id, None)
        if run is None and (run := await self.driver.recover(self.context(), run_id)):
            await run.signal(signal.SIGKILL)
            await run.wait()
        try:
            if run:
                await run.destroy()
        except (SteppeError, OSError) as error:
            log.warning("cannot remove an ended task", run=run_id, error=str(error))

    # What templates, checks and operators may do

    def event(self, kind: TaskEventType, message: str) -> None:
        self.post(events.TaskEventRaised(*self.key, kind, message))

    def fail(self, reason: str) -> None:
        self.post(events.FailureRequested(*self.key, reason))

    def restart(self, reason: str, *, failure: bool = False) -> None:
        self.post(events.RestartRequested(*self.key, reason, failure))

    async def signal(self, name: str, reason: str) -> None:
        number = signal_number(name)
        if run := self.run:
            self.event("Signaling", f"Task being sent signal {name}: {reason}")
            await run.signal(number)

    def running(self) -> Run:
        if self.run is None:
            raise ConflictError(f'task "{self.name}" is not running')
        return self.run

    async def run_command(self, command: Sequence[str], timeout_s: float) -> tuple[int, bytes]:
        printed = b""
        command = list(map(self.context().interpolate, command))
        try:
            async with asyncio.timeout(timeout_s):
                session = await self.running().exec(command, False)
                try:
                    await session.close_stdin()
                    async for output in session.output():
                        printed = (printed + output.data)[:MAX_COMMAND_OUTPUT]
                    return await session.wait(), printed
                finally:
                    await session.close()
        except TimeoutError:
            raise SteppeError(f"the command did not finish in {timeout_s:g}s") from None
        except OSError as error:
            raise SteppeError(f"the command cannot be run: {error}") from None


async def _deliver(send: Callable[[], Awaitable[None]]) -> None:
    """Outlasts a driver's outage, which must not cost a task its clean end; not a refusal."""
    with contextlib.suppress(SteppeError):
        while True:
            try:
                return await send()
            except (UnavailableError, OSError):
                await asyncio.sleep(DRIVER_RETRY_S)


class GroupControl:
    """What a group's check acts on: it restarts every task, and runs its script in one."""

    def __init__(self, host: TaskHandle, subject: str) -> None:
        self._host = host
        self._subject = subject

    def restart(self, reason: str, *, failure: bool = False) -> None:
        self._host.post(events.GroupCheckFailed(self._host.state.alloc.id, reason, self._subject))

    def event(self, kind: TaskEventType, message: str) -> None:
        self._host.event(kind, message)

    def fail(self, reason: str) -> None:
        self._host.fail(reason)

    async def signal(self, name: str, reason: str) -> None:
        await self._host.signal(name, reason)

    async def run_command(self, command: Sequence[str], timeout_s: float) -> tuple[int, bytes]:
        return await self._host.run_command(command, timeout_s)
