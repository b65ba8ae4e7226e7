"""Requests that only a node can answer. Any server relays them over the node's own connection."""

from typing import Annotated, Literal

from steppe_model.base import Duration, Record, Timestamp
from steppe_model.levels import Since
from steppe_model.literals import Unchecked

CheckStatus = Unchecked[Literal["pending", "success", "failure"]]
LogLevel = Unchecked[Literal["debug", "info", "warn", "error"]]


class ReadLogs(Record, frozen=True):
    """Answered with the starting `file` and `offset`, `data` frames, and then `exit_code`.

    A `stderr` frame says what output is missing. Without `exit_code`, the answer was cut short.
    """

    task: str = ""  # may be empty if the group has one
    stderr: bool = False
    follow: bool = False
    offset: int = 0
    from_end: bool = False
    resume_file: Annotated[str, Since(2)] = ""  # a reply's `file`, to go on from there
    resume_offset: Annotated[int, Since(2)] = 0  # that reply's `offset`


class ReadFile(Record, frozen=True):
    """Answered with `data` frames."""

    path: str = ""
    offset: int = 0
    limit: int = 0  # 0: to the end
    from_end: bool = False
    follow: bool = False


class ListFiles(Record, frozen=True):
    """Answered with `files`."""

    path: str = ""
    stat: bool = False  # describe the path itself, even if it is a directory


class Exec(Record, frozen=True):
    """Answered with `data` and `stderr` frames, then `exit_code`."""

    task: str = ""
    command: tuple[str, ...] = ()
    tty: bool = False


class Restart(Record, frozen=True):
    """Restart one task, the running ones, or with `all_tasks` the whole lifecycle."""

    task: str = ""
    all_tasks: bool = False


class Signal(Record, frozen=True):
    """Signal one task, or all."""

    task: str = ""
    signal: str = "SIGKILL"


class ApplyMeta(Record, frozen=True):
    """Answered with `meta` once the servers have it. With no change it only reads."""

    set: dict[str, str] = {}
    unset: tuple[str, ...] = ()


class Monitor(Record, frozen=True):
    """Answered with `log_lines` of the node's agent, without end."""

    level: LogLevel = "info"  # the lowest to send


class Measure(Record, frozen=True):
    """Answered after `interval` with `measured`, and with `host_usage` if `host` is set."""

    alloc_ids: tuple[str, ...] = ()
    interval: Duration = 0  # over which CPU is averaged; 10 seconds at most
    host: bool = False


class NodeCall(Record, frozen=True):
    """The first frame names a target and sets one request. Later frames are input for `exec`."""

    node_id: str = ""
    alloc_id: str = ""  # implies the node
    read_logs: ReadLogs | None = None
    read_file: ReadFile | None = None
    list_files: ListFiles | None = None
    exec: Exec | None = None
    restart: Restart | None = None
    signal: Signal | None = None
    apply_meta: ApplyMeta | None = None
    stats: bool = False  # answered with `task_usage` for an allocation, else `host_usage`
    checks: bool = False  # answered with `checks`
    export_disk: bool = False  # answered with `data` frames of a tar, for ephemeral_disk.migrate
    collect: bool = False  # remove the directories of the ended allocation, or of all
    stdin: bytes = b""
    close_stdin: bool = False
    rows: int = 0
    columns: int = 0
    relayed: bool = False  # set by a server that asks another, so that it goes no further
    monitor: Annotated[Monitor | None, Since(2)] = None
    measure: Annotated[Measure | None, Since(2)] = None


class FileInfo(Record, frozen=True):
    """An entry in an allocation's directory."""

    name: str = ""
    is_dir: bool = False
    size: int = 0
    mode: str = ""  # as ls prints it
    modify_time: Timestamp = 0


class TaskUsage(Record, frozen=True):
    """What a task uses now."""

    cpu_percent: float = 0.0  # of one core
    cpu_mhz: float = 0.0
    memory_bytes: int = 0


class MeasuredTask(Record, frozen=True):
    """A task that ran throughout the interval, and whose driver gave figures for it."""

    alloc_id: str = ""
    task: str = ""
    cpu_mhz: float = 0.0
    memory_bytes: int = 0
    age: Duration = 0  # since its latest start, when the interval began, by its node's clock


class CoreUsage(Record, frozen=True):
    """Percentages of one core's time."""

    user: float = 0.0
    system: float = 0.0
    idle: float = 0.0


class DiskUsage(Record, frozen=True):
    """More about the file system that holds the data directory."""

    device: str = ""
    mount_point: str = ""
    available: int = 0  # less than what is unused, by the blocks that are kept for root
    inodes_percent: float = 0.0


class HostUsage(Record, frozen=True):
    """What a machine uses now."""

    cpu_percents: tuple[float, ...] = ()  # by core
    cpu_mhz: float = 0.0
    memory_total: int = 0
    memory_used: int = 0
    memory_available: int = 0
    disk_total: int = 0
    disk_used: int = 0
    uptime_s: int = 0
    cores: Annotated[tuple[CoreUsage, ...], Since(2)] = ()
    memory_free: Annotated[int, Since(2)] = 0
    disk: Annotated[DiskUsage | None, Since(2)] = None


class CheckResult(Record, frozen=True):
    """The latest result of a health check."""

    id: str = ""
    name: str = ""
    service: str = ""
    task: str = ""
    status: CheckStatus = "pending"
    status_code: int = 0
    output: str = ""
    readiness: bool = False  # on_update ignores it
    time: Timestamp = 0


class NodeMeta(Record, frozen=True):
    """A node's metadata and where it comes from."""

    effective: dict[str, str] = {}
    static: dict[str, str] = {}
    dynamic: dict[str, str] = {}
    unset: tuple[str, ...] = ()


class LogLine(Record, frozen=True):
    """A line of an agent's log."""

    time: Timestamp = 0
    level: LogLevel = "info"
    message: str = ""
    fields: dict[str, str] = {}


class NodeReply(Record, frozen=True):
    """One frame of an answer. Every answer has a first frame at once, if only an empty one."""

    data: bytes = b""
    stderr: bytes = b""
    file: str = ""
    offset: int = 0  # just past `data`
    exit_code: int | None = None
    files: tuple[FileInfo, ...] = ()
    task_usage: dict[str, TaskUsage] = {}
    host_usage: HostUsage | None = None
    checks: tuple[CheckResult, ...] = ()
    meta: NodeMeta | None = None
    log_lines: Annotated[tuple[LogLine, ...], Since(2)] = ()
    measured: Annotated[tuple[MeasuredTask, ...], Since(2)] = ()
