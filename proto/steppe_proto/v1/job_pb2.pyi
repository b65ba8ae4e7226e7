from google.protobuf import struct_pb2 as _struct_pb2
from steppe_proto.v1 import task_pb2 as _task_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class SpreadTarget(_message.Message):
    __slots__ = ("value", "percent")
    VALUE_FIELD_NUMBER: _ClassVar[int]
    PERCENT_FIELD_NUMBER: _ClassVar[int]
    value: str
    percent: int
    def __init__(self, value: _Optional[str] = ..., percent: _Optional[int] = ...) -> None: ...

class Spread(_message.Message):
    __slots__ = ("attribute", "weight", "targets")
    ATTRIBUTE_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    TARGETS_FIELD_NUMBER: _ClassVar[int]
    attribute: str
    weight: int
    targets: _containers.RepeatedCompositeFieldContainer[SpreadTarget]
    def __init__(self, attribute: _Optional[str] = ..., weight: _Optional[int] = ..., targets: _Optional[_Iterable[_Union[SpreadTarget, _Mapping]]] = ...) -> None: ...

class Port(_message.Message):
    __slots__ = ("label", "static", "to", "host_network")
    LABEL_FIELD_NUMBER: _ClassVar[int]
    STATIC_FIELD_NUMBER: _ClassVar[int]
    TO_FIELD_NUMBER: _ClassVar[int]
    HOST_NETWORK_FIELD_NUMBER: _ClassVar[int]
    label: str
    static: int
    to: int
    host_network: str
    def __init__(self, label: _Optional[str] = ..., static: _Optional[int] = ..., to: _Optional[int] = ..., host_network: _Optional[str] = ...) -> None: ...

class Dns(_message.Message):
    __slots__ = ("servers", "searches", "options")
    SERVERS_FIELD_NUMBER: _ClassVar[int]
    SEARCHES_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    servers: _containers.RepeatedScalarFieldContainer[str]
    searches: _containers.RepeatedScalarFieldContainer[str]
    options: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, servers: _Optional[_Iterable[str]] = ..., searches: _Optional[_Iterable[str]] = ..., options: _Optional[_Iterable[str]] = ...) -> None: ...

class Network(_message.Message):
    __slots__ = ("mode", "hostname", "ports", "dns")
    MODE_FIELD_NUMBER: _ClassVar[int]
    HOSTNAME_FIELD_NUMBER: _ClassVar[int]
    PORTS_FIELD_NUMBER: _ClassVar[int]
    DNS_FIELD_NUMBER: _ClassVar[int]
    mode: str
    hostname: str
    ports: _containers.RepeatedCompositeFieldContainer[Port]
    dns: Dns
    def __init__(self, mode: _Optional[str] = ..., hostname: _Optional[str] = ..., ports: _Optional[_Iterable[_Union[Port, _Mapping]]] = ..., dns: _Optional[_Union[Dns, _Mapping]] = ...) -> None: ...

class Volume(_message.Message):
    __slots__ = ("name", "source", "read_only", "per_alloc")
    NAME_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    READ_ONLY_FIELD_NUMBER: _ClassVar[int]
    PER_ALLOC_FIELD_NUMBER: _ClassVar[int]
    name: str
    source: str
    read_only: bool
    per_alloc: bool
    def __init__(self, name: _Optional[str] = ..., source: _Optional[str] = ..., read_only: _Optional[bool] = ..., per_alloc: _Optional[bool] = ...) -> None: ...

class EphemeralDisk(_message.Message):
    __slots__ = ("size_mb", "sticky", "migrate", "migrate_timeout")
    SIZE_MB_FIELD_NUMBER: _ClassVar[int]
    STICKY_FIELD_NUMBER: _ClassVar[int]
    MIGRATE_FIELD_NUMBER: _ClassVar[int]
    MIGRATE_TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    size_mb: int
    sticky: bool
    migrate: bool
    migrate_timeout: int
    def __init__(self, size_mb: _Optional[int] = ..., sticky: _Optional[bool] = ..., migrate: _Optional[bool] = ..., migrate_timeout: _Optional[int] = ...) -> None: ...

class ReschedulePolicy(_message.Message):
    __slots__ = ("attempts", "interval", "delay", "delay_function", "max_delay", "unlimited")
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    INTERVAL_FIELD_NUMBER: _ClassVar[int]
    DELAY_FIELD_NUMBER: _ClassVar[int]
    DELAY_FUNCTION_FIELD_NUMBER: _ClassVar[int]
    MAX_DELAY_FIELD_NUMBER: _ClassVar[int]
    UNLIMITED_FIELD_NUMBER: _ClassVar[int]
    attempts: int
    interval: int
    delay: int
    delay_function: str
    max_delay: int
    unlimited: bool
    def __init__(self, attempts: _Optional[int] = ..., interval: _Optional[int] = ..., delay: _Optional[int] = ..., delay_function: _Optional[str] = ..., max_delay: _Optional[int] = ..., unlimited: _Optional[bool] = ...) -> None: ...

class UpdatePolicy(_message.Message):
    __slots__ = ("max_parallel", "health_check", "min_healthy_time", "healthy_deadline", "progress_deadline", "stagger", "canary", "auto_revert", "auto_promote", "start_first")
    MAX_PARALLEL_FIELD_NUMBER: _ClassVar[int]
    HEALTH_CHECK_FIELD_NUMBER: _ClassVar[int]
    MIN_HEALTHY_TIME_FIELD_NUMBER: _ClassVar[int]
    HEALTHY_DEADLINE_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_DEADLINE_FIELD_NUMBER: _ClassVar[int]
    STAGGER_FIELD_NUMBER: _ClassVar[int]
    CANARY_FIELD_NUMBER: _ClassVar[int]
    AUTO_REVERT_FIELD_NUMBER: _ClassVar[int]
    AUTO_PROMOTE_FIELD_NUMBER: _ClassVar[int]
    START_FIRST_FIELD_NUMBER: _ClassVar[int]
    max_parallel: int
    health_check: str
    min_healthy_time: int
    healthy_deadline: int
    progress_deadline: int
    stagger: int
    canary: int
    auto_revert: bool
    auto_promote: bool
    start_first: bool
    def __init__(self, max_parallel: _Optional[int] = ..., health_check: _Optional[str] = ..., min_healthy_time: _Optional[int] = ..., healthy_deadline: _Optional[int] = ..., progress_deadline: _Optional[int] = ..., stagger: _Optional[int] = ..., canary: _Optional[int] = ..., auto_revert: _Optional[bool] = ..., auto_promote: _Optional[bool] = ..., start_first: _Optional[bool] = ...) -> None: ...

class MigratePolicy(_message.Message):
    __slots__ = ("max_parallel", "health_check", "min_healthy_time", "healthy_deadline", "stop_first", "rebalance", "rebalance_delay")
    MAX_PARALLEL_FIELD_NUMBER: _ClassVar[int]
    HEALTH_CHECK_FIELD_NUMBER: _ClassVar[int]
    MIN_HEALTHY_TIME_FIELD_NUMBER: _ClassVar[int]
    HEALTHY_DEADLINE_FIELD_NUMBER: _ClassVar[int]
    STOP_FIRST_FIELD_NUMBER: _ClassVar[int]
    REBALANCE_FIELD_NUMBER: _ClassVar[int]
    REBALANCE_DELAY_FIELD_NUMBER: _ClassVar[int]
    max_parallel: int
    health_check: str
    min_healthy_time: int
    healthy_deadline: int
    stop_first: bool
    rebalance: bool
    rebalance_delay: int
    def __init__(self, max_parallel: _Optional[int] = ..., health_check: _Optional[str] = ..., min_healthy_time: _Optional[int] = ..., healthy_deadline: _Optional[int] = ..., stop_first: _Optional[bool] = ..., rebalance: _Optional[bool] = ..., rebalance_delay: _Optional[int] = ...) -> None: ...

class DisconnectPolicy(_message.Message):
    __slots__ = ("lost_after", "replace", "reconcile", "stop_on_client_after")
    LOST_AFTER_FIELD_NUMBER: _ClassVar[int]
    REPLACE_FIELD_NUMBER: _ClassVar[int]
    RECONCILE_FIELD_NUMBER: _ClassVar[int]
    STOP_ON_CLIENT_AFTER_FIELD_NUMBER: _ClassVar[int]
    lost_after: int
    replace: bool
    reconcile: str
    stop_on_client_after: int
    def __init__(self, lost_after: _Optional[int] = ..., replace: _Optional[bool] = ..., reconcile: _Optional[str] = ..., stop_on_client_after: _Optional[int] = ...) -> None: ...

class Scaling(_message.Message):
    __slots__ = ("min", "max", "enabled", "target_cpu", "target_memory", "cooldown", "policy")
    MIN_FIELD_NUMBER: _ClassVar[int]
    MAX_FIELD_NUMBER: _ClassVar[int]
    ENABLED_FIELD_NUMBER: _ClassVar[int]
    TARGET_CPU_FIELD_NUMBER: _ClassVar[int]
    TARGET_MEMORY_FIELD_NUMBER: _ClassVar[int]
    COOLDOWN_FIELD_NUMBER: _ClassVar[int]
    POLICY_FIELD_NUMBER: _ClassVar[int]
    min: int
    max: int
    enabled: bool
    target_cpu: int
    target_memory: int
    cooldown: int
    policy: _struct_pb2.Struct
    def __init__(self, min: _Optional[int] = ..., max: _Optional[int] = ..., enabled: _Optional[bool] = ..., target_cpu: _Optional[int] = ..., target_memory: _Optional[int] = ..., cooldown: _Optional[int] = ..., policy: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ...) -> None: ...

class Group(_message.Message):
    __slots__ = ("name", "count", "tasks", "meta", "constraints", "affinities", "spreads", "network", "services", "volumes", "ephemeral_disk", "restart", "reschedule", "update", "migrate", "disconnect", "scaling", "shutdown_delay", "max_run_duration", "each", "max_running", "max_failures", "depends_on", "gang", "gang_start_timeout")
    class MetaEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    META_FIELD_NUMBER: _ClassVar[int]
    CONSTRAINTS_FIELD_NUMBER: _ClassVar[int]
    AFFINITIES_FIELD_NUMBER: _ClassVar[int]
    SPREADS_FIELD_NUMBER: _ClassVar[int]
    NETWORK_FIELD_NUMBER: _ClassVar[int]
    SERVICES_FIELD_NUMBER: _ClassVar[int]
    VOLUMES_FIELD_NUMBER: _ClassVar[int]
    EPHEMERAL_DISK_FIELD_NUMBER: _ClassVar[int]
    RESTART_FIELD_NUMBER: _ClassVar[int]
    RESCHEDULE_FIELD_NUMBER: _ClassVar[int]
    UPDATE_FIELD_NUMBER: _ClassVar[int]
    MIGRATE_FIELD_NUMBER: _ClassVar[int]
    DISCONNECT_FIELD_NUMBER: _ClassVar[int]
    SCALING_FIELD_NUMBER: _ClassVar[int]
    SHUTDOWN_DELAY_FIELD_NUMBER: _ClassVar[int]
    MAX_RUN_DURATION_FIELD_NUMBER: _ClassVar[int]
    EACH_FIELD_NUMBER: _ClassVar[int]
    MAX_RUNNING_FIELD_NUMBER: _ClassVar[int]
    MAX_FAILURES_FIELD_NUMBER: _ClassVar[int]
    DEPENDS_ON_FIELD_NUMBER: _ClassVar[int]
    GANG_FIELD_NUMBER: _ClassVar[int]
    GANG_START_TIMEOUT_FIELD_NUMBER: _ClassVar[int]
    name: str
    count: int
    tasks: _containers.RepeatedCompositeFieldContainer[_task_pb2.Task]
    meta: _containers.ScalarMap[str, str]
    constraints: _containers.RepeatedCompositeFieldContainer[_task_pb2.Constraint]
    affinities: _containers.RepeatedCompositeFieldContainer[_task_pb2.Affinity]
    spreads: _containers.RepeatedCompositeFieldContainer[Spread]
    network: Network
    services: _containers.RepeatedCompositeFieldContainer[_task_pb2.Service]
    volumes: _containers.RepeatedCompositeFieldContainer[Volume]
    ephemeral_disk: EphemeralDisk
    restart: _task_pb2.RestartPolicy
    reschedule: ReschedulePolicy
    update: UpdatePolicy
    migrate: MigratePolicy
    disconnect: DisconnectPolicy
    scaling: Scaling
    shutdown_delay: int
    max_run_duration: int
    each: _containers.RepeatedCompositeFieldContainer[Element]
    max_running: int
    max_failures: int
    depends_on: _containers.RepeatedCompositeFieldContainer[Dependency]
    gang: bool
    gang_start_timeout: int
    def __init__(self, name: _Optional[str] = ..., count: _Optional[int] = ..., tasks: _Optional[_Iterable[_Union[_task_pb2.Task, _Mapping]]] = ..., meta: _Optional[_Mapping[str, str]] = ..., constraints: _Optional[_Iterable[_Union[_task_pb2.Constraint, _Mapping]]] = ..., affinities: _Optional[_Iterable[_Union[_task_pb2.Affinity, _Mapping]]] = ..., spreads: _Optional[_Iterable[_Union[Spread, _Mapping]]] = ..., network: _Optional[_Union[Network, _Mapping]] = ..., services: _Optional[_Iterable[_Union[_task_pb2.Service, _Mapping]]] = ..., volumes: _Optional[_Iterable[_Union[Volume, _Mapping]]] = ..., ephemeral_disk: _Optional[_Union[EphemeralDisk, _Mapping]] = ..., restart: _Optional[_Union[_task_pb2.RestartPolicy, _Mapping]] = ..., reschedule: _Optional[_Union[ReschedulePolicy, _Mapping]] = ..., update: _Optional[_Union[UpdatePolicy, _Mapping]] = ..., migrate: _Optional[_Union[MigratePolicy, _Mapping]] = ..., disconnect: _Optional[_Union[DisconnectPolicy, _Mapping]] = ..., scaling: _Optional[_Union[Scaling, _Mapping]] = ..., shutdown_delay: _Optional[int] = ..., max_run_duration: _Optional[int] = ..., each: _Optional[_Iterable[_Union[Element, _Mapping]]] = ..., max_running: _Optional[int] = ..., max_failures: _Optional[int] = ..., depends_on: _Optional[_Iterable[_Union[Dependency, _Mapping]]] = ..., gang: _Optional[bool] = ..., gang_start_timeout: _Optional[int] = ...) -> None: ...

class Periodic(_message.Message):
    __slots__ = ("crons", "time_zone", "prohibit_overlap", "enabled")
    CRONS_FIELD_NUMBER: _ClassVar[int]
    TIME_ZONE_FIELD_NUMBER: _ClassVar[int]
    PROHIBIT_OVERLAP_FIELD_NUMBER: _ClassVar[int]
    ENABLED_FIELD_NUMBER: _ClassVar[int]
    crons: _containers.RepeatedScalarFieldContainer[str]
    time_zone: str
    prohibit_overlap: bool
    enabled: bool
    def __init__(self, crons: _Optional[_Iterable[str]] = ..., time_zone: _Optional[str] = ..., prohibit_overlap: _Optional[bool] = ..., enabled: _Optional[bool] = ...) -> None: ...

class Parameterized(_message.Message):
    __slots__ = ("payload", "meta_required", "meta_optional", "max_running")
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    META_REQUIRED_FIELD_NUMBER: _ClassVar[int]
    META_OPTIONAL_FIELD_NUMBER: _ClassVar[int]
    MAX_RUNNING_FIELD_NUMBER: _ClassVar[int]
    payload: str
    meta_required: _containers.RepeatedScalarFieldContainer[str]
    meta_optional: _containers.RepeatedScalarFieldContainer[str]
    max_running: int
    def __init__(self, payload: _Optional[str] = ..., meta_required: _Optional[_Iterable[str]] = ..., meta_optional: _Optional[_Iterable[str]] = ..., max_running: _Optional[int] = ...) -> None: ...

class Job(_message.Message):
    __slots__ = ("id", "name", "namespace", "region", "type", "priority", "datacenters", "node_pool", "all_at_once", "meta", "constraints", "affinities", "spreads", "groups", "periodic", "parameterized", "depends_on")
    class MetaEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    REGION_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    DATACENTERS_FIELD_NUMBER: _ClassVar[int]
    NODE_POOL_FIELD_NUMBER: _ClassVar[int]
    ALL_AT_ONCE_FIELD_NUMBER: _ClassVar[int]
    META_FIELD_NUMBER: _ClassVar[int]
    CONSTRAINTS_FIELD_NUMBER: _ClassVar[int]
    AFFINITIES_FIELD_NUMBER: _ClassVar[int]
    SPREADS_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    PERIODIC_FIELD_NUMBER: _ClassVar[int]
    PARAMETERIZED_FIELD_NUMBER: _ClassVar[int]
    DEPENDS_ON_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    namespace: str
    region: str
    type: str
    priority: int
    datacenters: _containers.RepeatedScalarFieldContainer[str]
    node_pool: str
    all_at_once: bool
    meta: _containers.ScalarMap[str, str]
    constraints: _containers.RepeatedCompositeFieldContainer[_task_pb2.Constraint]
    affinities: _containers.RepeatedCompositeFieldContainer[_task_pb2.Affinity]
    spreads: _containers.RepeatedCompositeFieldContainer[Spread]
    groups: _containers.RepeatedCompositeFieldContainer[Group]
    periodic: Periodic
    parameterized: Parameterized
    depends_on: _containers.RepeatedCompositeFieldContainer[Dependency]
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., namespace: _Optional[str] = ..., region: _Optional[str] = ..., type: _Optional[str] = ..., priority: _Optional[int] = ..., datacenters: _Optional[_Iterable[str]] = ..., node_pool: _Optional[str] = ..., all_at_once: _Optional[bool] = ..., meta: _Optional[_Mapping[str, str]] = ..., constraints: _Optional[_Iterable[_Union[_task_pb2.Constraint, _Mapping]]] = ..., affinities: _Optional[_Iterable[_Union[_task_pb2.Affinity, _Mapping]]] = ..., spreads: _Optional[_Iterable[_Union[Spread, _Mapping]]] = ..., groups: _Optional[_Iterable[_Union[Group, _Mapping]]] = ..., periodic: _Optional[_Union[Periodic, _Mapping]] = ..., parameterized: _Optional[_Union[Parameterized, _Mapping]] = ..., depends_on: _Optional[_Iterable[_Union[Dependency, _Mapping]]] = ...) -> None: ...

class JobSource(_message.Message):
    __slots__ = ("text", "format", "filename", "variable_flags", "variables")
    class VariableFlagsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    TEXT_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    FILENAME_FIELD_NUMBER: _ClassVar[int]
    VARIABLE_FLAGS_FIELD_NUMBER: _ClassVar[int]
    VARIABLES_FIELD_NUMBER: _ClassVar[int]
    text: str
    format: str
    filename: str
    variable_flags: _containers.ScalarMap[str, str]
    variables: str
    def __init__(self, text: _Optional[str] = ..., format: _Optional[str] = ..., filename: _Optional[str] = ..., variable_flags: _Optional[_Mapping[str, str]] = ..., variables: _Optional[str] = ...) -> None: ...

class ScalingEvent(_message.Message):
    __slots__ = ("group", "count", "previous_count", "message", "time", "index", "event_only", "error", "meta", "eval_id")
    GROUP_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    PREVIOUS_COUNT_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    EVENT_ONLY_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    META_FIELD_NUMBER: _ClassVar[int]
    EVAL_ID_FIELD_NUMBER: _ClassVar[int]
    group: str
    count: int
    previous_count: int
    message: str
    time: int
    index: int
    event_only: bool
    error: bool
    meta: _struct_pb2.Struct
    eval_id: str
    def __init__(self, group: _Optional[str] = ..., count: _Optional[int] = ..., previous_count: _Optional[int] = ..., message: _Optional[str] = ..., time: _Optional[int] = ..., index: _Optional[int] = ..., event_only: _Optional[bool] = ..., error: _Optional[bool] = ..., meta: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ..., eval_id: _Optional[str] = ...) -> None: ...

class StoredJob(_message.Message):
    __slots__ = ("job", "version", "revision", "stop", "stable", "status", "submit_time", "source", "parent_id", "dispatched", "payload", "idempotency_token", "last_launch", "create_index", "modify_index", "scaling_events", "stopped_revision", "from_node", "launch_refusal", "author", "result", "gate", "gate_reason", "retries_revision", "result_time", "tag")
    JOB_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    REVISION_FIELD_NUMBER: _ClassVar[int]
    STOP_FIELD_NUMBER: _ClassVar[int]
    STABLE_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    SUBMIT_TIME_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    PARENT_ID_FIELD_NUMBER: _ClassVar[int]
    DISPATCHED_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_TOKEN_FIELD_NUMBER: _ClassVar[int]
    LAST_LAUNCH_FIELD_NUMBER: _ClassVar[int]
    CREATE_INDEX_FIELD_NUMBER: _ClassVar[int]
    MODIFY_INDEX_FIELD_NUMBER: _ClassVar[int]
    SCALING_EVENTS_FIELD_NUMBER: _ClassVar[int]
    STOPPED_REVISION_FIELD_NUMBER: _ClassVar[int]
    FROM_NODE_FIELD_NUMBER: _ClassVar[int]
    LAUNCH_REFUSAL_FIELD_NUMBER: _ClassVar[int]
    AUTHOR_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    GATE_FIELD_NUMBER: _ClassVar[int]
    GATE_REASON_FIELD_NUMBER: _ClassVar[int]
    RETRIES_REVISION_FIELD_NUMBER: _ClassVar[int]
    RESULT_TIME_FIELD_NUMBER: _ClassVar[int]
    TAG_FIELD_NUMBER: _ClassVar[int]
    job: Job
    version: int
    revision: int
    stop: bool
    stable: bool
    status: str
    submit_time: int
    source: JobSource
    parent_id: str
    dispatched: bool
    payload: bytes
    idempotency_token: str
    last_launch: int
    create_index: int
    modify_index: int
    scaling_events: _containers.RepeatedCompositeFieldContainer[ScalingEvent]
    stopped_revision: int
    from_node: bool
    launch_refusal: str
    author: str
    result: str
    gate: str
    gate_reason: str
    retries_revision: int
    result_time: int
    tag: VersionTag
    def __init__(self, job: _Optional[_Union[Job, _Mapping]] = ..., version: _Optional[int] = ..., revision: _Optional[int] = ..., stop: _Optional[bool] = ..., stable: _Optional[bool] = ..., status: _Optional[str] = ..., submit_time: _Optional[int] = ..., source: _Optional[_Union[JobSource, _Mapping]] = ..., parent_id: _Optional[str] = ..., dispatched: _Optional[bool] = ..., payload: _Optional[bytes] = ..., idempotency_token: _Optional[str] = ..., last_launch: _Optional[int] = ..., create_index: _Optional[int] = ..., modify_index: _Optional[int] = ..., scaling_events: _Optional[_Iterable[_Union[ScalingEvent, _Mapping]]] = ..., stopped_revision: _Optional[int] = ..., from_node: _Optional[bool] = ..., launch_refusal: _Optional[str] = ..., author: _Optional[str] = ..., result: _Optional[str] = ..., gate: _Optional[str] = ..., gate_reason: _Optional[str] = ..., retries_revision: _Optional[int] = ..., result_time: _Optional[int] = ..., tag: _Optional[_Union[VersionTag, _Mapping]] = ...) -> None: ...

class VersionTag(_message.Message):
    __slots__ = ("name", "description", "time")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    name: str
    description: str
    time: int
    def __init__(self, name: _Optional[str] = ..., description: _Optional[str] = ..., time: _Optional[int] = ...) -> None: ...

class GroupSummary(_message.Message):
    __slots__ = ("queued", "starting", "running", "complete", "failed", "lost", "unknown")
    QUEUED_FIELD_NUMBER: _ClassVar[int]
    STARTING_FIELD_NUMBER: _ClassVar[int]
    RUNNING_FIELD_NUMBER: _ClassVar[int]
    COMPLETE_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    LOST_FIELD_NUMBER: _ClassVar[int]
    UNKNOWN_FIELD_NUMBER: _ClassVar[int]
    queued: int
    starting: int
    running: int
    complete: int
    failed: int
    lost: int
    unknown: int
    def __init__(self, queued: _Optional[int] = ..., starting: _Optional[int] = ..., running: _Optional[int] = ..., complete: _Optional[int] = ..., failed: _Optional[int] = ..., lost: _Optional[int] = ..., unknown: _Optional[int] = ...) -> None: ...

class ChildrenSummary(_message.Message):
    __slots__ = ("pending", "running", "dead")
    PENDING_FIELD_NUMBER: _ClassVar[int]
    RUNNING_FIELD_NUMBER: _ClassVar[int]
    DEAD_FIELD_NUMBER: _ClassVar[int]
    pending: int
    running: int
    dead: int
    def __init__(self, pending: _Optional[int] = ..., running: _Optional[int] = ..., dead: _Optional[int] = ...) -> None: ...

class JobSummary(_message.Message):
    __slots__ = ("namespace", "job_id", "groups", "children", "create_index", "modify_index", "progress")
    class GroupsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: GroupSummary
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[GroupSummary, _Mapping]] = ...) -> None: ...
    class ProgressEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: GroupProgress
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[GroupProgress, _Mapping]] = ...) -> None: ...
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    CHILDREN_FIELD_NUMBER: _ClassVar[int]
    CREATE_INDEX_FIELD_NUMBER: _ClassVar[int]
    MODIFY_INDEX_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    job_id: str
    groups: _containers.MessageMap[str, GroupSummary]
    children: ChildrenSummary
    create_index: int
    modify_index: int
    progress: _containers.MessageMap[str, GroupProgress]
    def __init__(self, namespace: _Optional[str] = ..., job_id: _Optional[str] = ..., groups: _Optional[_Mapping[str, GroupSummary]] = ..., children: _Optional[_Union[ChildrenSummary, _Mapping]] = ..., create_index: _Optional[int] = ..., modify_index: _Optional[int] = ..., progress: _Optional[_Mapping[str, GroupProgress]] = ...) -> None: ...

class Dependency(_message.Message):
    __slots__ = ("name", "condition")
    NAME_FIELD_NUMBER: _ClassVar[int]
    CONDITION_FIELD_NUMBER: _ClassVar[int]
    name: str
    condition: str
    def __init__(self, name: _Optional[str] = ..., condition: _Optional[str] = ...) -> None: ...

class Element(_message.Message):
    __slots__ = ("meta",)
    class MetaEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    META_FIELD_NUMBER: _ClassVar[int]
    meta: _containers.ScalarMap[str, str]
    def __init__(self, meta: _Optional[_Mapping[str, str]] = ...) -> None: ...

class GroupProgress(_message.Message):
    __slots__ = ("succeeded", "failed", "skipped", "held", "reason")
    SUCCEEDED_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    SKIPPED_FIELD_NUMBER: _ClassVar[int]
    HELD_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    succeeded: int
    failed: int
    skipped: int
    held: int
    reason: str
    def __init__(self, succeeded: _Optional[int] = ..., failed: _Optional[int] = ..., skipped: _Optional[int] = ..., held: _Optional[int] = ..., reason: _Optional[str] = ...) -> None: ...
