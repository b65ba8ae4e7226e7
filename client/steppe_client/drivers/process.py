"""What `raw_exec` and `exec` share: tasks that are children of the supervisor."""

import asyncio
import contextlib
import os
import stat
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

import msgspec
import psutil

from steppe_client import linux
from steppe_client.config import NodeConfig
from steppe_client.context import TaskContext
from steppe_client.drivers.enforcement import Enforcement
from steppe_client.drivers.interface import Exit, Session, Usage
from steppe_client.drivers.limits import Limits
from steppe_client.drivers.rotation import rotation_of
from steppe_client.drivers.sessions import ProcessSession
from steppe_client.drivers.supervision import Supervision
from steppe_client.drivers.users import account_for
from steppe_client.supervisor.protocol import Command, Launch
from steppe_model.errors import ConflictError, InvalidError
from steppe_model.state.node import DriverHealth

STANDARD_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
# Anything else in the agent's environment may be a secret.
INHERITED_VARIABLES = ("PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LANGUAGE", "LC_*", "TZ")


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A task's `config` block."""

    command: str
    args: tuple[str | int | float | bool, ...] = ()
    work_dir: str = ""
    oom_score_adj: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 0
    denied_envvars: tuple[str, ...] = ()
    pid_mode: Literal["private", "host"] = "private"
    ipc_mode: Literal["private", "host"] = "private"

    @property
    def argv(self) -> list[str]:
        texts = (a if isinstance(a, str) else msgspec.json.encode(a).decode() for a in self.args)
        return [self.command, *texts]


def settings_of(context: TaskContext) -> Settings:
    try:
        return msgspec.convert(context.config, Settings, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidError(f"the task's config is wrong: {error}") from None


def environment_of(context: TaskContext) -> dict[str, str]:
    env = {k: v for k, v in os.environ.items() if _matches(k, INHERITED_VARIABLES)}
    if context.isolated or "PATH" not in env:
        env["PATH"] = STANDARD_PATH
    if account := account_for(context.task):
        env |= {"USER": account.name, "LOGNAME": account.name, "HOME": account.home}
    denied = settings_of(context).denied_envvars
    return {k: v for k, v in (env | context.env).items() if not _matches(k, denied)}


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def find_program(
    context: TaskContext, name: str, home: str, on_host: Callable[[PurePosixPath], Path]
) -> str:
    """A command's path as the task sees it: in local/, in its directory `home`, or on its PATH."""
    folders = [f"{home}/local", home or "/", settings_of(context).work_dir]
    if "/" not in name:
        folders += environment_of(context).get("PATH", STANDARD_PATH).split(":")
    for candidate in (PurePosixPath(folder, name) for folder in folders if folder):
        path = on_host(candidate)
        if os.path.isfile(path):
            _make_executable(path, context.dirs.root)
            return str(candidate)
        if context.isolated and os.path.islink(path):  # it may resolve only inside the sandbox
            return str(candidate)
    raise InvalidError(f'the command "{name}" was not found')


def _make_executable(path: Path, allocation: Path) -> None:
    """Artifacts and templates arrive without that permission."""
    handle = os.open(path, linux.O_PATH)
    try:
        held = Path(f"/proc/self/fd/{handle}")
        mode = stat.S_IMODE(held.stat().st_mode)
        if not mode & 0o111 and held.readlink().is_relative_to(allocation):
            held.chmod(mode | (mode & 0o444) >> 2)
    finally:
        os.close(handle)


class ProcessDriver(ABC):
    def __init__(self, supervision: Supervision, limits: Limits, config: NodeConfig) -> None:
        self.config = config
        self.supervision = supervision
        self.limits = limits
        self._enforcement = Enforcement(config.allow_unenforced_limits)

    @abstractmethod
    def command(self, context: TaskContext, argv: Sequence[str], beside: int = 0) -> Command:
        """How to run `argv` as the task, or beside the task's process with that pid."""

    @abstractmethod
    def wrappers(self, settings: Settings) -> int:
        """How many generations of processes `command` puts above the task's own."""

    async def health(self) -> DriverHealth:
        return self._enforcement.health((await self.limits.probe()).obstacle)

    def port_map(self, context: TaskContext) -> Mapping[str, int]:
        """A process listens on the node's own ports."""
        return {}

    async def prepare(self, context: TaskContext) -> None:
        """Nothing is slow, but a program that is missing should fail before the others start."""
        self.command(context, settings_of(context).argv)

    async def start(self, context: TaskContext, run_id: str) -> "ProcessRun":
        network = context.group.network
        if network and network.mode != "host":
            raise InvalidError(f'the {context.task.driver} driver needs network mode "host"')
        settings = settings_of(context)
        launch = Launch(
            command=self.command(context, settings.argv),
            logs=None if context.task.logs.disabled else rotation_of(context),
            cgroups=[],
            cores=list(context.grant.cores),
            kept_cores=list(self.config.reserved.cores),
            oom_score_adj=settings.oom_score_adj,
            wrappers=self.wrappers(settings),
            markers=[f"NOMAD_ALLOC_ID={context.alloc.id}", f"NOMAD_TASK_NAME={context.task.name}"],
        )

        async def confine() -> Launch:
            cgroups = await self.limits.beneath_supervisor()
            self._enforcement.check_start(cgroups.obstacle, context)
            launch["cgroups"] = cgroups.plan(context.alloc.node_id, run_id, context.grant)
            return launch

        starting = asyncio.ensure_future(self.supervision.start(run_id, confine))
        try:
            await asyncio.shield(starting)
        finally:  # even if cancelled, or a later `recover` might overtake the request
            await asyncio.gather(starting, return_exceptions=True)
        self.limits.add(run_id, launch["cgroups"], context.grant.cpu)
        return ProcessRun(self, context, run_id, alive=True)

    async def recover(self, context: TaskContext, run_id: str) -> "ProcessRun | None":
        found = await self.supervision.ask("find", run_id)
        if "pid" in found:
            self.limits.restore(context, run_id)
            return ProcessRun(self, context, run_id, alive=found.get("alive", True))
        return ProcessRun(self, context, run_id, alive=False) if found["ending"] else None

    async def release(self, alloc_id: str) -> None:
        """Process tasks share nothing but their directories."""
        return

    async def close(self) -> None:
        await self.limits.close()


class ProcessRun:
    address = ""

    def __init__(
        self, driver: ProcessDriver, context: TaskContext, run_id: str, alive: bool
    ) -> None:
        self.alive = alive
        self._driver = driver
        self._supervision = driver.supervision
        self._context = context
        self._id = run_id

    async def wait(self) -> Exit:
        ending = (await self._supervision.ask("wait", self._id))["ending"]
        self._driver.limits.remove(self._id)
        return Exit(**ending) if ending else Exit(code=1, message="the task's record was lost")

    async def signal(self, number: int) -> None:
        await self._supervision.ask("signal", self._id, number=number)

    async def stop(self, number: int) -> None:
        # A supervisor of the first release ignores `stopping`, and still sends the signal.
        await self._supervision.ask("signal", self._id, number=number, stopping=True)

    async def exec(self, command: Sequence[str], tty: bool) -> Session:
        if not (pid := (await self._supervision.ask("find", self._id)).get("pid")):
            raise ConflictError("the task is not running")
        beside = self._driver.command(self._context, command, pid)
        return await ProcessSession.open(self._supervision, self._id, beside, tty)

    async def usage(self) -> Usage:
        cpu_seconds, memory_bytes = 0.0, 0
        for pid in (await self._supervision.ask("find", self._id)).get("members", ()):
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(pid)
                cpu_seconds += sum(process.cpu_times()[:4])  # its own and its reaped children's
                memory_bytes += process.memory_info().rss
        return Usage(cpu_seconds, memory_bytes)

    async def destroy(self) -> None:
        await self._supervision.ask("forget", self._id)
