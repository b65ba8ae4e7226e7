"""The `exec` driver: tasks in a bubblewrap sandbox whose root is the task's directory."""

import asyncio
import os
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path, PurePosixPath

from steppe_client.context import Mount, TaskContext
from steppe_client.drivers.interface import Fingerprint
from steppe_client.drivers.process import (
    STANDARD_PATH,
    ProcessDriver,
    Settings,
    environment_of,
    find_program,
    settings_of,
)
from steppe_client.drivers.users import account_for
from steppe_client.supervisor.protocol import Command, User
from steppe_model.errors import ConflictError, InvalidError
from steppe_model.state.node import DriverHealth

SYSTEM_DIRECTORIES = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/sys"),
    *("/run/resolvconf", "/run/systemd/resolve"),  # where /etc/resolv.conf may point
)
# What runs inside the sandbox before privileges are dropped comes from these.
LOADED_AS_ROOT = (
    *("/bin/", "/sbin/", "/lib/", "/lib64/", "/usr/lib", "/usr/bin", "/usr/sbin"),
    *("/etc/ld.so", "/etc/nsswitch.conf"),
)
ENV_PROGRAM = "/usr/bin/env"
PROBE_TIMEOUT_S = 30
_PROBE_USER = User(uid=65534, gid=65534, groups=[])


class SandboxDriver(ProcessDriver):
    _proven = False

    async def fingerprint(self) -> Fingerprint:
        if shutil.which("bwrap") is None:
            return Fingerprint(
                DriverHealth(False, False, "bubblewrap (bwrap) is not installed"), {}
            )
        if not self._proven and (obstacle := await _try_sandbox()):
            return Fingerprint(DriverHealth(True, False, f"cannot make a sandbox: {obstacle}"), {})
        self._proven = True
        return Fingerprint(await self.health(), {"driver.exec": "1"})

    def wrappers(self, settings: Settings) -> int:
        return 2 if settings.pid_mode == "private" else 1  # bwrap, and the init that it starts

    def command(self, context: TaskContext, argv: Sequence[str], beside: int = 0) -> Command:
        mounts = _mounts(context)
        program = find_program(context, argv[0], "", partial(_on_host, context, mounts))
        if "=" in program:
            raise InvalidError(
                f'the exec driver cannot run a command with "=" in its path: {program}'
            )
        account = account_for(context.task)
        if beside and account:
            if not os.path.samefile(f"/proc/{beside}/root", context.dirs.task):
                raise ConflictError("the task's sandbox is still being built")
            entry = [_tool("nsenter"), f"--target={beside}", "--all", "--root", "--wd", "--"]
        else:  # only root can join a sandbox; anyone else gets another with the same files
            entry = _sandbox(context, mounts)
        # The task's variables could steer the loader of every program that runs before it is
        # confined. So they travel under other names, and the last step gives them their own.
        # That step expands them itself, since every user of the host can read a command line.
        env = environment_of(context).items()
        carried = {f"E{position}": f"{name}={value}" for position, (name, value) in enumerate(env)}
        restore = " ".join(("-i --", *(f"${{{name}}}" for name in carried)))
        setpriv = _drop_privileges(account.user) if account else []
        return Command(
            argv=[*entry, *setpriv, ENV_PROGRAM, "-S", restore, program, *argv[1:]],
            env=carried,
            cwd="/",
            user=None,
        )


def _tool(name: str, path: str | None = None) -> str:
    if found := shutil.which(name, path=path):
        return found
    raise InvalidError(f"{name} is not installed")


def _drop_privileges(user: User) -> list[str]:
    groups = ",".join(map(str, user["groups"]))
    return [
        _tool("setpriv", STANDARD_PATH),
        *(f"--reuid={user['uid']}", f"--regid={user['gid']}"),
        f"--groups={groups}" if groups else "--clear-groups",
        *("--no-new-privs", "--inh-caps=-all", "--bounding-set=-all", "--"),
    ]


def _system_mounts() -> list[Mount]:
    return [Mount(path, path, True) for path in SYSTEM_DIRECTORIES if os.path.isdir(path)]


def _mounts(context: TaskContext) -> list[Mount]:
    volumes = [
        mount._replace(destination=os.path.normpath("/" + mount.destination.lstrip("/")))
        for mount in context.mounts
    ]
    for volume in volumes:
        path = volume.destination
        if path in ("/", *SYSTEM_DIRECTORIES) or path.startswith(LOADED_AS_ROOT):
            raise InvalidError(f"a volume cannot be mounted over the system at {path}")
    shared = Mount(str(context.dirs.shared), "/alloc", False)
    return [*_system_mounts(), shared, *sorted(volumes, key=lambda mount: mount.destination)]


def _on_host(context: TaskContext, mounts: Sequence[Mount], inside: PurePosixPath) -> Path:
    inside = PurePosixPath(os.path.normpath(inside))
    for mount in reversed(mounts):
        if inside.is_relative_to(mount.destination):
            return Path(mount.source, inside.relative_to(mount.destination))
    return context.dirs.task / str(inside).lstrip("/")


def _binds(mounts: Sequence[Mount]) -> list[str]:
    words = []
    for source, destination, read_only in mounts:
        words += ["--dir", os.path.dirname(destination)]  # or bwrap makes it for root alone
        words += ["--ro-bind" if read_only else "--bind", source, destination]
    return words


def _check_layout(context: TaskContext, mounts: Sequence[Mount], work_dir: str) -> None:
    """bwrap would say these things only in the task's log, or not at all."""
    points = [(mount.destination, mounts[:position]) for position, mount in enumerate(mounts)]
    for destination, earlier in [*points, ("/proc", ()), ("/dev", ())]:
        point = _on_host(context, earlier, PurePosixPath(destination))
        if not point.is_relative_to(context.dirs.root):
            if not point.exists():
                raise InvalidError(f"cannot mount {destination}: {point} does not exist")
        elif os.path.realpath(point) != str(point):
            raise InvalidError(f"cannot mount {destination}: the task has put a link in its way")
        elif destination in SYSTEM_DIRECTORIES and point.is_dir() and any(point.iterdir()):
            raise InvalidError(
                f"the system's {destination} would hide the task's files; use local/"
            )
    if not _on_host(context, mounts, PurePosixPath("/", work_dir)).is_dir():
        raise InvalidError(f"the work_dir {work_dir} does not exist in the sandbox")


def _sandbox(context: TaskContext, mounts: Sequence[Mount]) -> list[str]:
    settings = settings_of(context)
    _check_layout(context, mounts, settings.work_dir)
    gpus = Path("/dev").glob("nvidia*") if context.grant.nvidia_gpus else ()
    return [
        _tool("bwrap"),
        *(["--unshare-pid"] if settings.pid_mode == "private" else []),
        *(["--unshare-ipc"] if settings.ipc_mode == "private" else []),
        *("--bind", str(context.dirs.task), "/", *_binds(mounts)),
        *("--proc", "/proc", "--dev", "/dev", "--perms", "1777", "--tmpfs", "/dev/shm"),
        *(word for gpu in gpus for word in ("--dev-bind", str(gpu), str(gpu))),
        *("--chdir", settings.work_dir or "/", "--"),
    ]


async def _try_sandbox() -> str:
    """Why a sandbox cannot be made here; empty if it can."""
    try:
        probe = await asyncio.create_subprocess_exec(
            *(_tool("bwrap"), "--unshare-pid", "--unshare-ipc", *_binds(_system_mounts())),
            *("--proc", "/proc", "--dev", "/dev", "--perms", "1777", "--tmpfs", "/dev/shm", "--"),
            *(_drop_privileges(_PROBE_USER) if os.geteuid() == 0 else ()),
            *(ENV_PROGRAM, "-S", "-i --"),
            env={},
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.PIPE,
        )
    except (OSError, InvalidError) as error:
        return str(error)
    try:
        _, stderr = await asyncio.wait_for(probe.communicate(), PROBE_TIMEOUT_S)
    except TimeoutError:
        probe.kill()
        return "bwrap does not finish"
    if probe.returncode == 0:
        return ""
    return stderr.decode(errors="replace").strip() or f"bwrap exited with {probe.returncode}"
