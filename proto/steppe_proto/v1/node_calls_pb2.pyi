from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ReadLogs(_message.Message):
    __slots__ = ("task", "stderr", "follow", "offset", "from_end", "resume_file", "resume_offset")
    TASK_FIELD_NUMBER: _ClassVar[int]
    STDERR_FIELD_NUMBER: _ClassVar[int]
    FOLLOW_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    FROM_END_FIELD_NUMBER: _ClassVar[int]
    RESUME_FILE_FIELD_NUMBER: _ClassVar[int]
    RESUME_OFFSET_FIELD_NUMBER: _ClassVar[int]
    task: str
    stderr: bool
    follow: bool
    offset: int
    from_end: bool
    resume_file: str
    resume_offset: int
    def __init__(self, task: _Optional[str] = ..., stderr: _Optional[bool] = ..., follow: _Optional[bool] = ..., offset: _Optional[int] = ..., from_end: _Optional[bool] = ..., resume_file: _Optional[str] = ..., resume_offset: _Optional[int] = ...) -> None: ...

class ReadFile(_message.Message):
    __slots__ = ("path", "offset", "limit", "from_end", "follow")
    PATH_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    FROM_END_FIELD_NUMBER: _ClassVar[int]
    FOLLOW_FIELD_NUMBER: _ClassVar[int]
    path: str
    offset: int
    limit: int
    from_end: bool
    follow: bool
    def __init__(self, path: _Optional[str] = ..., offset: _Optional[int] = ..., limit: _Optional[int] = ..., from_end: _Optional[bool] = ..., follow: _Optional[bool] = ...) -> None: ...

class ListFiles(_message.Message):
    __slots__ = ("path", "stat")
    PATH_FIELD_NUMBER: _ClassVar[int]
    STAT_FIELD_NUMBER: _ClassVar[int]
    path: str
    stat: bool
    def __init__(self, path: _Optional[str] = ..., stat: _Optional[bool] = ...) -> None: ...

class Exec(_message.Message):
    __slots__ = ("task", "command", "tty")
    TASK_FIELD_NUMBER: _ClassVar[int]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    TTY_FIELD_NUMBER: _ClassVar[int]
    task: str
    command: _containers.RepeatedScalarFieldContainer[str]
    tty: bool
    def __init__(self, task: _Optional[str] = ..., command: _Optional[_Iterable[str]] = ..., tty: _Optional[bool] = ...) -> None: ...

class Restart(_message.Message):
    __slots__ = ("task", "all_tasks")
    TASK_FIELD_NUMBER: _ClassVar[int]
    ALL_TASKS_FIELD_NUMBER: _ClassVar[int]
    task: str
    all_tasks: bool
    def __init__(self, task: _Optional[str] = ..., all_tasks: _Optional[bool] = ...) -> None: ...

class Signal(_message.Message):
    __slots__ = ("task", "signal")
    TASK_FIELD_NUMBER: _ClassVar[int]
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    task: str
    signal: str
    def __init__(self, task: _Optional[str] = ..., signal: _Optional[str] = ...) -> None: ...

class ApplyMeta(_message.Message):
    __slots__ = ("set", "unset")
    class SetEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    SET_FIELD_NUMBER: _ClassVar[int]
    UNSET_FIELD_NUMBER: _ClassVar[int]
    set: _containers.ScalarMap[str, str]
    unset: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, set: _Optional[_Mapping[str, str]] = ..., unset: _Optional[_Iterable[str]] = ...) -> None: ...

class NodeCall(_message.Message):
    __slots__ = ("node_id", "alloc_id", "read_logs", "read_file", "list_files", "exec", "restart", "signal", "apply_meta", "stats", "checks", "export_disk", "collect", "stdin", "close_stdin", "rows", "columns", "relayed", "monitor", "measure")
    NODE_ID_FIELD_NUMBER: _ClassVar[int]
    ALLOC_ID_FIELD_NUMBER: _ClassVar[int]
    READ_LOGS_FIELD_NUMBER: _ClassVar[int]
    READ_FILE_FIELD_NUMBER: _ClassVar[int]
    LIST_FILES_FIELD_NUMBER: _ClassVar[int]
    EXEC_FIELD_NUMBER: _ClassVar[int]
    RESTART_FIELD_NUMBER: _ClassVar[int]
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    APPLY_META_FIELD_NUMBER: _ClassVar[int]
    STATS_FIELD_NUMBER: _ClassVar[int]
    CHECKS_FIELD_NUMBER: _ClassVar[int]
    EXPORT_DISK_FIELD_NUMBER: _ClassVar[int]
    COLLECT_FIELD_NUMBER: _ClassVar[int]
    STDIN_FIELD_NUMBER: _ClassVar[int]
    CLOSE_STDIN_FIELD_NUMBER: _ClassVar[int]
    ROWS_FIELD_NUMBER: _ClassVar[int]
    COLUMNS_FIELD_NUMBER: _ClassVar[int]
    RELAYED_FIELD_NUMBER: _ClassVar[int]
    MONITOR_FIELD_NUMBER: _ClassVar[int]
    MEASURE_FIELD_NUMBER: _ClassVar[int]
    node_id: str
    alloc_id: str
    read_logs: ReadLogs
    read_file: ReadFile
    list_files: ListFiles
    exec: Exec
    restart: Restart
    signal: Signal
    apply_meta: ApplyMeta
    stats: bool
    checks: bool
    export_disk: bool
    collect: bool
    stdin: bytes
    close_stdin: bool
    rows: int
    columns: int
    relayed: bool
    monitor: Monitor
    measure: Measure
    def __init__(self, node_id: _Optional[str] = ..., alloc_id: _Optional[str] = ..., read_logs: _Optional[_Union[ReadLogs, _Mapping]] = ..., read_file: _Optional[_Union[ReadFile, _Mapping]] = ..., list_files: _Optional[_Union[ListFiles, _Mapping]] = ..., exec: _Optional[_Union[Exec, _Mapping]] = ..., restart: _Optional[_Union[Restart, _Mapping]] = ..., signal: _Optional[_Union[Signal, _Mapping]] = ..., apply_meta: _Optional[_Union[ApplyMeta, _Mapping]] = ..., stats: _Optional[bool] = ..., checks: _Optional[bool] = ..., export_disk: _Optional[bool] = ..., collect: _Optional[bool] = ..., stdin: _Optional[bytes] = ..., close_stdin: _Optional[bool] = ..., rows: _Optional[int] = ..., columns: _Optional[int] = ..., relayed: _Optional[bool] = ..., monitor: _Optional[_Union[Monitor, _Mapping]] = ..., measure: _Optional[_Union[Measure, _Mapping]] = ...) -> None: ...

class Monitor(_message.Message):
    __slots__ = ("level",)
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    level: str
    def __init__(self, level: _Optional[str] = ...) -> None: ...

class FileInfo(_message.Message):
    __slots__ = ("name", "is_dir", "size", "mode", "modify_time")
    NAME_FIELD_NUMBER: _ClassVar[int]
    IS_DIR_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    MODIFY_TIME_FIELD_NUMBER: _ClassVar[int]
    name: str
    is_dir: bool
    size: int
    mode: str
    modify_time: int
    def __init__(self, name: _Optional[str] = ..., is_dir: _Optional[bool] = ..., size: _Optional[int] = ..., mode: _Optional[str] = ..., modify_time: _Optional[int] = ...) -> None: ...

class TaskUsage(_message.Message):
    __slots__ = ("cpu_percent", "cpu_mhz", "memory_bytes")
    CPU_PERCENT_FIELD_NUMBER: _ClassVar[int]
    CPU_MHZ_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    cpu_percent: float
    cpu_mhz: float
    memory_bytes: int
    def __init__(self, cpu_percent: _Optional[float] = ..., cpu_mhz: _Optional[float] = ..., memory_bytes: _Optional[int] = ...) -> None: ...

class CoreUsage(_message.Message):
    __slots__ = ("user", "system", "idle")
    USER_FIELD_NUMBER: _ClassVar[int]
    SYSTEM_FIELD_NUMBER: _ClassVar[int]
    IDLE_FIELD_NUMBER: _ClassVar[int]
    user: float
    system: float
    idle: float
    def __init__(self, user: _Optional[float] = ..., system: _Optional[float] = ..., idle: _Optional[float] = ...) -> None: ...

class DiskUsage(_message.Message):
    __slots__ = ("device", "mount_point", "available", "inodes_percent")
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    MOUNT_POINT_FIELD_NUMBER: _ClassVar[int]
    AVAILABLE_FIELD_NUMBER: _ClassVar[int]
    INODES_PERCENT_FIELD_NUMBER: _ClassVar[int]
    device: str
    mount_point: str
    available: int
    inodes_percent: float
    def __init__(self, device: _Optional[str] = ..., mount_point: _Optional[str] = ..., available: _Optional[int] = ..., inodes_percent: _Optional[float] = ...) -> None: ...

class HostUsage(_message.Message):
    __slots__ = ("cpu_percents", "cpu_mhz", "memory_total", "memory_used", "memory_available", "disk_total", "disk_used", "uptime_s", "cores", "memory_free", "disk")
    CPU_PERCENTS_FIELD_NUMBER: _ClassVar[int]
    CPU_MHZ_FIELD_NUMBER: _ClassVar[int]
    MEMORY_TOTAL_FIELD_NUMBER: _ClassVar[int]
    MEMORY_USED_FIELD_NUMBER: _ClassVar[int]
    MEMORY_AVAILABLE_FIELD_NUMBER: _ClassVar[int]
    DISK_TOTAL_FIELD_NUMBER: _ClassVar[int]
    DISK_USED_FIELD_NUMBER: _ClassVar[int]
    UPTIME_S_FIELD_NUMBER: _ClassVar[int]
    CORES_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FREE_FIELD_NUMBER: _ClassVar[int]
    DISK_FIELD_NUMBER: _ClassVar[int]
    cpu_percents: _containers.RepeatedScalarFieldContainer[float]
    cpu_mhz: float
    memory_total: int
    memory_used: int
    memory_available: int
    disk_total: int
    disk_used: int
    uptime_s: int
    cores: _containers.RepeatedCompositeFieldContainer[CoreUsage]
    memory_free: int
    disk: DiskUsage
    def __init__(self, cpu_percents: _Optional[_Iterable[float]] = ..., cpu_mhz: _Optional[float] = ..., memory_total: _Optional[int] = ..., memory_used: _Optional[int] = ..., memory_available: _Optional[int] = ..., disk_total: _Optional[int] = ..., disk_used: _Optional[int] = ..., uptime_s: _Optional[int] = ..., cores: _Optional[_Iterable[_Union[CoreUsage, _Mapping]]] = ..., memory_free: _Optional[int] = ..., disk: _Optional[_Union[DiskUsage, _Mapping]] = ...) -> None: ...

class CheckResult(_message.Message):
    __slots__ = ("id", "name", "service", "task", "status", "status_code", "output", "readiness", "time")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    SERVICE_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    STATUS_CODE_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    READINESS_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    service: str
    task: str
    status: str
    status_code: int
    output: str
    readiness: bool
    time: int
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., service: _Optional[str] = ..., task: _Optional[str] = ..., status: _Optional[str] = ..., status_code: _Optional[int] = ..., output: _Optional[str] = ..., readiness: _Optional[bool] = ..., time: _Optional[int] = ...) -> None: ...

class NodeMeta(_message.Message):
    __slots__ = ("effective", "static", "dynamic", "unset")
    class EffectiveEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class StaticEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class DynamicEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    EFFECTIVE_FIELD_NUMBER: _ClassVar[int]
    STATIC_FIELD_NUMBER: _ClassVar[int]
    DYNAMIC_FIELD_NUMBER: _ClassVar[int]
    UNSET_FIELD_NUMBER: _ClassVar[int]
    effective: _containers.ScalarMap[str, str]
    static: _containers.ScalarMap[str, str]
    dynamic: _containers.ScalarMap[str, str]
    unset: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, effective: _Optional[_Mapping[str, str]] = ..., static: _Optional[_Mapping[str, str]] = ..., dynamic: _Optional[_Mapping[str, str]] = ..., unset: _Optional[_Iterable[str]] = ...) -> None: ...

class NodeReply(_message.Message):
    __slots__ = ("data", "stderr", "file", "offset", "exit_code", "files", "task_usage", "host_usage", "checks", "meta", "log_lines", "measured")
    class TaskUsageEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: TaskUsage
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[TaskUsage, _Mapping]] = ...) -> None: ...
    DATA_FIELD_NUMBER: _ClassVar[int]
    STDERR_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    FILES_FIELD_NUMBER: _ClassVar[int]
    TASK_USAGE_FIELD_NUMBER: _ClassVar[int]
    HOST_USAGE_FIELD_NUMBER: _ClassVar[int]
    CHECKS_FIELD_NUMBER: _ClassVar[int]
    META_FIELD_NUMBER: _ClassVar[int]
    LOG_LINES_FIELD_NUMBER: _ClassVar[int]
    MEASURED_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    stderr: bytes
    file: str
    offset: int
    exit_code: int
    files: _containers.RepeatedCompositeFieldContainer[FileInfo]
    task_usage: _containers.MessageMap[str, TaskUsage]
    host_usage: HostUsage
    checks: _containers.RepeatedCompositeFieldContainer[CheckResult]
    meta: NodeMeta
    log_lines: _containers.RepeatedCompositeFieldContainer[LogLine]
    measured: _containers.RepeatedCompositeFieldContainer[MeasuredTask]
    def __init__(self, data: _Optional[bytes] = ..., stderr: _Optional[bytes] = ..., file: _Optional[str] = ..., offset: _Optional[int] = ..., exit_code: _Optional[int] = ..., files: _Optional[_Iterable[_Union[FileInfo, _Mapping]]] = ..., task_usage: _Optional[_Mapping[str, TaskUsage]] = ..., host_usage: _Optional[_Union[HostUsage, _Mapping]] = ..., checks: _Optional[_Iterable[_Union[CheckResult, _Mapping]]] = ..., meta: _Optional[_Union[NodeMeta, _Mapping]] = ..., log_lines: _Optional[_Iterable[_Union[LogLine, _Mapping]]] = ..., measured: _Optional[_Iterable[_Union[MeasuredTask, _Mapping]]] = ...) -> None: ...

class LogLine(_message.Message):
    __slots__ = ("time", "level", "message", "fields")
    class FieldsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    TIME_FIELD_NUMBER: _ClassVar[int]
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    time: int
    level: str
    message: str
    fields: _containers.ScalarMap[str, str]
    def __init__(self, time: _Optional[int] = ..., level: _Optional[str] = ..., message: _Optional[str] = ..., fields: _Optional[_Mapping[str, str]] = ...) -> None: ...

class Measure(_message.Message):
    __slots__ = ("alloc_ids", "interval", "host")
    ALLOC_IDS_FIELD_NUMBER: _ClassVar[int]
    INTERVAL_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    alloc_ids: _containers.RepeatedScalarFieldContainer[str]
    interval: int
    host: bool
    def __init__(self, alloc_ids: _Optional[_Iterable[str]] = ..., interval: _Optional[int] = ..., host: _Optional[bool] = ...) -> None: ...

class MeasuredTask(_message.Message):
    __slots__ = ("alloc_id", "task", "cpu_mhz", "memory_bytes", "age")
    ALLOC_ID_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    CPU_MHZ_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    AGE_FIELD_NUMBER: _ClassVar[int]
    alloc_id: str
    task: str
    cpu_mhz: float
    memory_bytes: int
    age: int
    def __init__(self, alloc_id: _Optional[str] = ..., task: _Optional[str] = ..., cpu_mhz: _Optional[float] = ..., memory_bytes: _Optional[int] = ..., age: _Optional[int] = ...) -> None: ...
