from google.protobuf import struct_pb2 as _struct_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Constraint(_message.Message):
    __slots__ = ("attribute", "operator", "value")
    ATTRIBUTE_FIELD_NUMBER: _ClassVar[int]
    OPERATOR_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    attribute: str
    operator: str
    value: str
    def __init__(self, attribute: _Optional[str] = ..., operator: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...

class Affinity(_message.Message):
    __slots__ = ("attribute", "operator", "value", "weight")
    ATTRIBUTE_FIELD_NUMBER: _ClassVar[int]
    OPERATOR_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    attribute: str
    operator: str
    value: str
    weight: int
    def __init__(self, attribute: _Optional[str] = ..., operator: _Optional[str] = ..., value: _Optional[str] = ..., weight: _Optional[int] = ...) -> None: ...

class DeviceRequest(_message.Message):
    __slots__ = ("name", "count", "constraints", "affinities", "fraction", "memory_mb")
    NAME_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    CONSTRAINTS_FIELD_NUMBER: _ClassVar[int]
    AFFINITIES_FIELD_NUMBER: _ClassVar[int]
    FRACTION_FIELD_NUMBER: _ClassVar[int]
    MEMORY_MB_FIELD_NUMBER: _ClassVar[int]
    name: str
    count: int
    constraints: _containers.RepeatedCompositeFieldContainer[Constraint]
    affinities: _containers.RepeatedCompositeFieldContainer[Affinity]
    fraction: float
    memory_mb: int
    def __init__(self, name: _Optional[str] = ..., count: _Optional[int] = ..., constraints: _Optional[_Iterable[_Union[Constraint, _Mapping]]] = ..., affinities: _Optional[_Iterable[_Union[Affinity, _Mapping]]] = ..., fraction: _Optional[float] = ..., memory_mb: _Optional[int] = ...) -> None: ...

class Numa(_message.Message):
    __slots__ = ("affinity", "devices")
    AFFINITY_FIELD_NUMBER: _ClassVar[int]
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    affinity: str
    devices: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, affinity: _Optional[str] = ..., devices: _Optional[_Iterable[str]] = ...) -> None: ...

class Resources(_message.Message):
    __slots__ = ("cpu", "cores", "memory_mb", "memory_max_mb", "devices", "numa", "secrets_mb")
    CPU_FIELD_NUMBER: _ClassVar[int]
    CORES_FIELD_NUMBER: _ClassVar[int]
    MEMORY_MB_FIELD_NUMBER: _ClassVar[int]
    MEMORY_MAX_MB_FIELD_NUMBER: _ClassVar[int]
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    NUMA_FIELD_NUMBER: _ClassVar[int]
    SECRETS_MB_FIELD_NUMBER: _ClassVar[int]
    cpu: int
    cores: int
    memory_mb: int
    memory_max_mb: int
    devices: _containers.RepeatedCompositeFieldContainer[DeviceRequest]
    numa: Numa
    secrets_mb: int
    def __init__(self, cpu: _Optional[int] = ..., cores: _Optional[int] = ..., memory_mb: _Optional[int] = ..., memory_max_mb: _Optional[int] = ..., devices: _Optional[_Iterable[_Union[DeviceRequest, _Mapping]]] = ..., numa: _Optional[_Union[Numa, _Mapping]] = ..., secrets_mb: _Optional[int] = ...) -> None: ...

class RestartPolicy(_message.Message):
    __slots__ = ("attempts", "interval", "delay", "mode", "render_templates")
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    INTERVAL_FIELD_NUMBER: _ClassVar[int]
    DELAY_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    RENDER_TEMPLATES_FIELD_NUMBER: _ClassVar[int]
    attempts: int
    interval: int
    delay: int
    mode: str
    render_templates: bool
    def __init__(self, attempts: _Optional[int] = ..., interval: _Optional[int] = ..., delay: _Optional[int] = ..., mode: _Optional[str] = ..., render_templates: _Optional[bool] = ...) -> None: ...

class CheckRestart(_message.Message):
    __slots__ = ("limit", "grace", "ignore_warnings")
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    GRACE_FIELD_NUMBER: _ClassVar[int]
    IGNORE_WARNINGS_FIELD_NUMBER: _ClassVar[int]
    limit: int
    grace: int
    ignore_warnings: bool
    def __init__(self, limit: _Optional[int] = ..., grace: _Optional[int] = ..., ignore_warnings: _Optional[bool] = ...) -> None: ...

class Check(_message.Message):
    __slots__ = ("name", "type", "interval", "timeout", "port", "address_mode", "protocol", "path", "method", "header", "body", "tls_skip_verify", "tls_server_name", "command", "args", "task", "initial_status", "success_before_passing", "failures_before_critical", "on_update", "check_restart")
    class HeaderEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _struct_pb2.ListValue
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_struct_pb2.ListValue, _Mapping]] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    INTERVAL_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    PORT_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_MODE_FIELD_NUMBER: _ClassVar[int]
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    HEADER_FIELD_NUMBER: _ClassVar[int]
    BODY_FIELD_NUMBER: _ClassVar[int]
    TLS_SKIP_VERIFY_FIELD_NUMBER: _ClassVar[int]
    TLS_SERVER_NAME_FIELD_NUMBER: _ClassVar[int]
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    ARGS_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    INITIAL_STATUS_FIELD_NUMBER: _ClassVar[int]
    SUCCESS_BEFORE_PASSING_FIELD_NUMBER: _ClassVar[int]
    FAILURES_BEFORE_CRITICAL_FIELD_NUMBER: _ClassVar[int]
    ON_UPDATE_FIELD_NUMBER: _ClassVar[int]
    CHECK_RESTART_FIELD_NUMBER: _ClassVar[int]
    name: str
    type: str
    interval: int
    timeout: int
    port: str
    address_mode: str
    protocol: str
    path: str
    method: str
    header: _containers.MessageMap[str, _struct_pb2.ListValue]
    body: str
    tls_skip_verify: bool
    tls_server_name: str
    command: str
    args: _containers.RepeatedScalarFieldContainer[str]
    task: str
    initial_status: str
    success_before_passing: int
    failures_before_critical: int
    on_update: str
    check_restart: CheckRestart
    def __init__(self, name: _Optional[str] = ..., type: _Optional[str] = ..., interval: _Optional[int] = ..., timeout: _Optional[int] = ..., port: _Optional[str] = ..., address_mode: _Optional[str] = ..., protocol: _Optional[str] = ..., path: _Optional[str] = ..., method: _Optional[str] = ..., header: _Optional[_Mapping[str, _struct_pb2.ListValue]] = ..., body: _Optional[str] = ..., tls_skip_verify: _Optional[bool] = ..., tls_server_name: _Optional[str] = ..., command: _Optional[str] = ..., args: _Optional[_Iterable[str]] = ..., task: _Optional[str] = ..., initial_status: _Optional[str] = ..., success_before_passing: _Optional[int] = ..., failures_before_critical: _Optional[int] = ..., on_update: _Optional[str] = ..., check_restart: _Optional[_Union[CheckRestart, _Mapping]] = ...) -> None: ...

class Service(_message.Message):
    __slots__ = ("name", "provider", "port", "address", "address_mode", "task", "tags", "canary_tags", "meta", "canary_meta", "on_update", "checks", "check_restart")
    class MetaEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class CanaryMetaEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    PROVIDER_FIELD_NUMBER: _ClassVar[int]
    PORT_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_MODE_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    TAGS_FIELD_NUMBER: _ClassVar[int]
    CANARY_TAGS_FIELD_NUMBER: _ClassVar[int]
    META_FIELD_NUMBER: _ClassVar[int]
    CANARY_META_FIELD_NUMBER: _ClassVar[int]
    ON_UPDATE_FIELD_NUMBER: _ClassVar[int]
    CHECKS_FIELD_NUMBER: _ClassVar[int]
    CHECK_RESTART_FIELD_NUMBER: _ClassVar[int]
    name: str
    provider: str
    port: str
    address: str
    address_mode: str
    task: str
    tags: _containers.RepeatedScalarFieldContainer[str]
    canary_tags: _containers.RepeatedScalarFieldContainer[str]
    meta: _containers.ScalarMap[str, str]
    canary_meta: _containers.ScalarMap[str, str]
    on_update: str
    checks: _containers.RepeatedCompositeFieldContainer[Check]
    check_restart: CheckRestart
    def __init__(self, name: _Optional[str] = ..., provider: _Optional[str] = ..., port: _Optional[str] = ..., address: _Optional[str] = ..., address_mode: _Optional[str] = ..., task: _Optional[str] = ..., tags: _Optional[_Iterable[str]] = ..., canary_tags: _Optional[_Iterable[str]] = ..., meta: _Optional[_Mapping[str, str]] = ..., canary_meta: _Optional[_Mapping[str, str]] = ..., on_update: _Optional[str] = ..., checks: _Optional[_Iterable[_Union[Check, _Mapping]]] = ..., check_restart: _Optional[_Union[CheckRestart, _Mapping]] = ...) -> None: ...

class ChangeScript(_message.Message):
    __slots__ = ("command", "args", "timeout", "fail_on_error")
    COMMAND_FIELD_NUMBER: _ClassVar[int]
    ARGS_FIELD_NUMBER: _ClassVar[int]
    TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    FAIL_ON_ERROR_FIELD_NUMBER: _ClassVar[int]
    command: str
    args: _containers.RepeatedScalarFieldContainer[str]
    timeout: int
    fail_on_error: bool
    def __init__(self, command: _Optional[str] = ..., args: _Optional[_Iterable[str]] = ..., timeout: _Optional[int] = ..., fail_on_error: _Optional[bool] = ...) -> None: ...

class TemplateWait(_message.Message):
    __slots__ = ("min", "max")
    MIN_FIELD_NUMBER: _ClassVar[int]
    MAX_FIELD_NUMBER: _ClassVar[int]
    min: int
    max: int
    def __init__(self, min: _Optional[int] = ..., max: _Optional[int] = ...) -> None: ...

class Template(_message.Message):
    __slots__ = ("source", "data", "destination", "env", "change_mode", "change_signal", "change_script", "once", "splay", "perms", "uid", "gid", "left_delimiter", "right_delimiter", "error_on_missing_key", "wait")
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    DATA_FIELD_NUMBER: _ClassVar[int]
    DESTINATION_FIELD_NUMBER: _ClassVar[int]
    ENV_FIELD_NUMBER: _ClassVar[int]
    CHANGE_MODE_FIELD_NUMBER: _ClassVar[int]
    CHANGE_SIGNAL_FIELD_NUMBER: _ClassVar[int]
    CHANGE_SCRIPT_FIELD_NUMBER: _ClassVar[int]
    ONCE_FIELD_NUMBER: _ClassVar[int]
    SPLAY_FIELD_NUMBER: _ClassVar[int]
    PERMS_FIELD_NUMBER: _ClassVar[int]
    UID_FIELD_NUMBER: _ClassVar[int]
    GID_FIELD_NUMBER: _ClassVar[int]
    LEFT_DELIMITER_FIELD_NUMBER: _ClassVar[int]
    RIGHT_DELIMITER_FIELD_NUMBER: _ClassVar[int]
    ERROR_ON_MISSING_KEY_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    source: str
    data: str
    destination: str
    env: bool
    change_mode: str
    change_signal: str
    change_script: ChangeScript
    once: bool
    splay: int
    perms: str
    uid: int
    gid: int
    left_delimiter: str
    right_delimiter: str
    error_on_missing_key: bool
    wait: TemplateWait
    def __init__(self, source: _Optional[str] = ..., data: _Optional[str] = ..., destination: _Optional[str] = ..., env: _Optional[bool] = ..., change_mode: _Optional[str] = ..., change_signal: _Optional[str] = ..., change_script: _Optional[_Union[ChangeScript, _Mapping]] = ..., once: _Optional[bool] = ..., splay: _Optional[int] = ..., perms: _Optional[str] = ..., uid: _Optional[int] = ..., gid: _Optional[int] = ..., left_delimiter: _Optional[str] = ..., right_delimiter: _Optional[str] = ..., error_on_missing_key: _Optional[bool] = ..., wait: _Optional[_Union[TemplateWait, _Mapping]] = ...) -> None: ...

class Artifact(_message.Message):
    __slots__ = ("source", "destination", "mode", "options", "headers", "insecure", "chown")
    class OptionsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class HeadersEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    DESTINATION_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    HEADERS_FIELD_NUMBER: _ClassVar[int]
    INSECURE_FIELD_NUMBER: _ClassVar[int]
    CHOWN_FIELD_NUMBER: _ClassVar[int]
    source: str
    destination: str
    mode: str
    options: _containers.ScalarMap[str, str]
    headers: _containers.ScalarMap[str, str]
    insecure: bool
    chown: bool
    def __init__(self, source: _Optional[str] = ..., destination: _Optional[str] = ..., mode: _Optional[str] = ..., options: _Optional[_Mapping[str, str]] = ..., headers: _Optional[_Mapping[str, str]] = ..., insecure: _Optional[bool] = ..., chown: _Optional[bool] = ...) -> None: ...

class Lifecycle(_message.Message):
    __slots__ = ("hook", "sidecar")
    HOOK_FIELD_NUMBER: _ClassVar[int]
    SIDECAR_FIELD_NUMBER: _ClassVar[int]
    hook: str
    sidecar: bool
    def __init__(self, hook: _Optional[str] = ..., sidecar: _Optional[bool] = ...) -> None: ...

class LogConfig(_message.Message):
    __slots__ = ("max_files", "max_file_size_mb", "disabled")
    MAX_FILES_FIELD_NUMBER: _ClassVar[int]
    MAX_FILE_SIZE_MB_FIELD_NUMBER: _ClassVar[int]
    DISABLED_FIELD_NUMBER: _ClassVar[int]
    max_files: int
    max_file_size_mb: int
    disabled: bool
    def __init__(self, max_files: _Optional[int] = ..., max_file_size_mb: _Optional[int] = ..., disabled: _Optional[bool] = ...) -> None: ...

class VolumeMount(_message.Message):
    __slots__ = ("volume", "destination", "read_only")
    VOLUME_FIELD_NUMBER: _ClassVar[int]
    DESTINATION_FIELD_NUMBER: _ClassVar[int]
    READ_ONLY_FIELD_NUMBER: _ClassVar[int]
    volume: str
    destination: str
    read_only: bool
    def __init__(self, volume: _Optional[str] = ..., destination: _Optional[str] = ..., read_only: _Optional[bool] = ...) -> None: ...

class Task(_message.Message):
    __slots__ = ("name", "driver", "config", "user", "env", "meta", "resources", "constraints", "affinities", "restart", "lifecycle", "leader", "kill_signal", "kill_timeout", "shutdown_delay", "logs", "services", "templates", "artifacts", "volume_mounts", "dispatch_payload_file", "outputs", "upload")
    class EnvEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class MetaEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    DRIVER_FIELD_NUMBER: _ClassVar[int]
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    USER_FIELD_NUMBER: _ClassVar[int]
    ENV_FIELD_NUMBER: _ClassVar[int]
    META_FIELD_NUMBER: _ClassVar[int]
    RESOURCES_FIELD_NUMBER: _ClassVar[int]
    CONSTRAINTS_FIELD_NUMBER: _ClassVar[int]
    AFFINITIES_FIELD_NUMBER: _ClassVar[int]
    RESTART_FIELD_NUMBER: _ClassVar[int]
    LIFECYCLE_FIELD_NUMBER: _ClassVar[int]
    LEADER_FIELD_NUMBER: _ClassVar[int]
    KILL_SIGNAL_FIELD_NUMBER: _ClassVar[int]
    KILL_TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    SHUTDOWN_DELAY_FIELD_NUMBER: _ClassVar[int]
    LOGS_FIELD_NUMBER: _ClassVar[int]
    SERVICES_FIELD_NUMBER: _ClassVar[int]
    TEMPLATES_FIELD_NUMBER: _ClassVar[int]
    ARTIFACTS_FIELD_NUMBER: _ClassVar[int]
    VOLUME_MOUNTS_FIELD_NUMBER: _ClassVar[int]
    DISPATCH_PAYLOAD_FILE_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    UPLOAD_FIELD_NUMBER: _ClassVar[int]
    name: str
    driver: str
    config: _struct_pb2.Struct
    user: str
    env: _containers.ScalarMap[str, str]
    meta: _containers.ScalarMap[str, str]
    resources: Resources
    constraints: _containers.RepeatedCompositeFieldContainer[Constraint]
    affinities: _containers.RepeatedCompositeFieldContainer[Affinity]
    restart: RestartPolicy
    lifecycle: Lifecycle
    leader: bool
    kill_signal: str
    kill_timeout: int
    shutdown_delay: int
    logs: LogConfig
    services: _containers.RepeatedCompositeFieldContainer[Service]
    templates: _containers.RepeatedCompositeFieldContainer[Template]
    artifacts: _containers.RepeatedCompositeFieldContainer[Artifact]
    volume_mounts: _containers.RepeatedCompositeFieldContainer[VolumeMount]
    dispatch_payload_file: str
    outputs: _containers.RepeatedScalarFieldContainer[str]
    upload: str
    def __init__(self, name: _Optional[str] = ..., driver: _Optional[str] = ..., config: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., user: _Optional[str] = ..., env: _Optional[_Mapping[str, str]] = ..., meta: _Optional[_Mapping[str, str]] = ..., resources: _Optional[_Union[Resources, _Mapping]] = ..., constraints: _Optional[_Iterable[_Union[Constraint, _Mapping]]] = ..., affinities: _Optional[_Iterable[_Union[Affinity, _Mapping]]] = ..., restart: _Optional[_Union[RestartPolicy, _Mapping]] = ..., lifecycle: _Optional[_Union[Lifecycle, _Mapping]] = ..., leader: _Optional[bool] = ..., kill_signal: _Optional[str] = ..., kill_timeout: _Optional[int] = ..., shutdown_delay: _Optional[int] = ..., logs: _Optional[_Union[LogConfig, _Mapping]] = ..., services: _Optional[_Iterable[_Union[Service, _Mapping]]] = ..., templates: _Optional[_Iterable[_Union[Template, _Mapping]]] = ..., artifacts: _Optional[_Iterable[_Union[Artifact, _Mapping]]] = ..., volume_mounts: _Optional[_Iterable[_Union[VolumeMount, _Mapping]]] = ..., dispatch_payload_file: _Optional[str] = ..., outputs: _Optional[_Iterable[str]] = ..., upload: _Optional[str] = ...) -> None: ...
