"""One container, from its start or its rediscovery until it is removed."""

import asyncio
import contextlib
import signal
from collections.abc import Sequence

import psutil

from steppe_client.context import TaskContext
from steppe_client.drivers.docker.accounting import ContainerMeter
from steppe_client.drivers.docker.engine import Engine, EngineError, Json
from steppe_client.drivers.docker.logs import LogCopier
from steppe_client.drivers.docker.oom import ran_out_of_memory
from steppe_client.drivers.docker.scripts import await_exits, interrupt_script
from steppe_client.drivers.docker.session import ExecSession
from steppe_client.drivers.interface import Exit, Session, Usage
from steppe_client.waiting import cancel
from steppe_model.base import SECOND
from steppe_model.errors import SteppeError, UnavailableError

RETRY_S = 1.0
_SIGNALLED = 128


class ContainerRun:
    def __init__(
        self, engine: Engine, context: TaskContext, container: Json, address: str, is_new: bool
    ) -> None:
        self._engine = engine
        self._control = context.control
        self._id = container["Id"]
        self._path = f"/containers/{self._id}"
        self._logs = None if context.task.logs.disabled else LogCopier(engine, context, container)
        self._killed = False  # by us
        self._may_be_interrupted = not is_new  # an earlier agent may have sent the signal
        self._ending_script: asyncio.Task[None] | None = None
        self._meter = ContainerMeter(self._id, container["State"].get("Pid", 0))
        self.address = address
        self.alive = is_new or _is_running(container)
        self.supervision = asyncio.create_task(self._supervise())

    async def wait(self) -> Exit:
        return await asyncio.shield(self.supervision)

    async def signal(self, number: int) -> None:
        self._killed |= number == signal.SIGKILL
        try:
            await self._engine.call("POST", f"{self._path}/kill", signal=str(int(number)))
        except EngineError:
            if _is_running(await self._inspect()):
                raise

    async def stop(self, number: int) -> None:
        container = commands = None
        with contextlib.suppress(EngineError):
            if not _is_running(container := await self._inspect()):
                return  # by itself, perhaps, while its logs were still being copied
        self._may_be_interrupted = True
        if container and number != signal.SIGKILL:
            commands = await asyncio.to_thread(interrupt_script, container, number)
        if commands is None:
            await self.signal(number)
        else:
            self._ending_script = asyncio.create_task(self._kill_after(commands))

    async def exec(self, command: Sequence[str], tty: bool) -> Session:
        return await ExecSession.start(self._engine, self._id, command, tty)

    async def usage(self) -> Usage:
        query = {"stream": "false", "one-shot": "true"}
        try:
            stats = await self._engine.call("GET", f"{self._path}/stats", None, **query)
        except EngineError:  # it has ended, or the engine runs without cgroups
            return Usage()
        return usage_from(stats or {})

    async def destroy(self) -> None:
        await self._engine.remove_container(self._id)

    async def _kill_after(self, commands: list[psutil.Process]) -> None:
        await await_exits(commands)
        with contextlib.suppress(SteppeError):  # the end of its kill_timeout brings another
            await self.signal(signal.SIGKILL)

    async def _explained(self, outcome: Exit) -> Exit:
        if (
            outcome.signal != signal.SIGKILL
            or outcome.oom_killed
            or outcome.message
            or self._killed
        ):
            return outcome
        return outcome._replace(oom_killed=await ran_out_of_memory(self._engine, self._id))

    async def _supervise(self) -> Exit:
        following = asyncio.create_task(self._follow_logs())
        try:
            outcome = await self._explained(await self._exit())
        finally:
            used = self._meter.finish()
            await cancel(following, self._ending_script)
        while self._logs:  # an engine may end a followed stream before its last lines
            try:
                await self._logs.copy(follow=False)
                break
            except UnavailableError:
                await asyncio.sleep(RETRY_S)
        if not (self._may_be_interrupted or self._killed):
            outcome = outcome._replace(interrupted=False)
        return outcome._replace(cpu_time=used.cpu_time, peak_memory=used.peak_memory)

    async def _follow_logs(self) -> None:
        while self._logs:
            with contextlib.suppress(UnavailableError):
                await self._logs.copy(follow=True)
                await self._logs.copy(follow=False)  # it may have fallen behind
            await asyncio.sleep(RETRY_S)

    async def _exit(self) -> Exit:
        """Outlasts the engine: a container may keep running while the engine restarts."""
        said = False
        while True:
            with contextlib.suppress(UnavailableError, EngineError):
                async with self._engine.stream("POST", f"{self._path}/wait") as response:
                    await response.read()
            try:
                if not _is_running(container := await self._inspect()):
                    return exit_of(container)
                said = False
            except (UnavailableError, EngineError) as error:
                if not said:
                    self._control.event("Driver", f"The task cannot be reached for now: {error}")
                said = True
            await asyncio.sleep(RETRY_S)

    async def _inspect(self) -> Json | None:
        return await self._engine.find(f"{self._path}/json")


def _is_running(container: Json | None) -> bool:
    return container is not None and bool(container["State"]["Running"])


def exit_of(container: Json | None) -> Exit:
    if container is None:
        return Exit(
            _SIGNALLED + signal.SIGKILL, signal.SIGKILL, message="The container was removed"
        )
    state = container["State"]
    code = state["ExitCode"]
    number = code - _SIGNALLED if 0 < code - _SIGNALLED <= signal.SIGRTMAX else 0
    out_of_memory = bool(state.get("OOMKilled")) and code != 0
    return Exit(code, number, out_of_memory, state.get("Error", ""))


def usage_from(stats: Json) -> Usage:
    """Memory as `docker stats` counts it: without the page cache that can be dropped."""
    memory = stats.get("memory_stats") or {}
    details = memory.get("stats") or {}
    cache = details.get("total_inactive_file", details.get("inactive_file", 0))
    cpu = (stats.get("cpu_stats") or {}).get("cpu_usage", {}).get("total_usage", 0)
    return Usage(cpu / SECOND, max(memory.get("usage", 0) - cache, 0), memory.get("limit", 0))
