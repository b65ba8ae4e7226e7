from steppe_proto.v1 import placement_pb2 as _placement_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class AssignedPort(_message.Message):
    __slots__ = ("label", "value", "to", "host_ip")
    LABEL_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    TO_FIELD_NUMBER: _ClassVar[int]
    HOST_IP_FIELD_NUMBER: _ClassVar[int]
    label: str
    value: int
    to: int
    host_ip: str
    def __init__(self, label: _Optional[str] = ..., value: _Optional[int] = ..., to: _Optional[int] = ..., host_ip: _Optional[str] = ...) -> None: ...

class AssignedDevice(_message.Message):
    __slots__ = ("vendor", "type", "model", "ids", "thousandths")
    VENDOR_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    THOUSANDTHS_FIELD_NUMBER: _ClassVar[int]
    vendor: str
    type: str
    model: str
    ids: _containers.RepeatedScalarFieldContainer[str]
    thousandths: int
    def __init__(self, vendor: _Optional[str] = ..., type: _Optional[str] = ..., model: _Optional[str] = ..., ids: _Optional[_Iterable[str]] = ..., thousandths: _Optional[int] = ...) -> None: ...

class TaskGrant(_message.Message):
    __slots__ = ("cpu", "memory_mb", "memory_max_mb", "cores", "devices")
    CPU_FIELD_NUMBER: _ClassVar[int]
    MEMORY_MB_FIELD_NUMBER: _ClassVar[int]
    MEMORY_MAX_MB_FIELD_NUMBER: _ClassVar[int]
    CORES_FIELD_NUMBER: _ClassVar[int]
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    cpu: int
    memory_mb: int
    memory_max_mb: int
    cores: _containers.RepeatedScalarFieldContainer[int]
    devices: _containers.RepeatedCompositeFieldContainer[AssignedDevice]
    def __init__(self, cpu: _Optional[int] = ..., memory_mb: _Optional[int] = ..., memory_max_mb: _Optional[int] = ..., cores: _Optional[_Iterable[int]] = ..., devices: _Optional[_Iterable[_Union[AssignedDevice, _Mapping]]] = ...) -> None: ...

class Grant(_message.Message):
    __slots__ = ("cpu", "memory_mb", "disk_mb", "ports", "tasks")
    class TasksEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: TaskGrant
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[TaskGrant, _Mapping]] = ...) -> None: ...
    CPU_FIELD_NUMBER: _ClassVar[int]
    MEMORY_MB_FIELD_NUMBER: _ClassVar[int]
    DISK_MB_FIELD_NUMBER: _ClassVar[int]
    PORTS_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    cpu: int
    memory_mb: int
    disk_mb: int
    ports: _containers.RepeatedCompositeFieldContainer[AssignedPort]
    tasks: _containers.MessageMap[str, TaskGrant]
    def __init__(self, cpu: _Optional[int] = ..., memory_mb: _Optional[int] = ..., disk_mb: _Optional[int] = ..., ports: _Optional[_Iterable[_Union[AssignedPort, _Mapping]]] = ..., tasks: _Optional[_Mapping[str, TaskGrant]] = ...) -> None: ...

class TaskEvent(_message.Message):
    __slots__ = ("type", "time", "message", "exit_code", "signal", "oom_killed", "fails_task")
    TYPE_FIELD_NUMBER: _ClassVar[int]
    TIME_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    EXIT_CODE_FIELD_NUMBER: _ClassVar[int]
    SIGNAL_FIELD_NUMBER: _ClassVar[int]
    OOM_KILLED_FIELD_NUMBER: _ClassVar[int]
    FAILS_TASK_FIELD_NUMBER: _ClassVar[int]
    type: str
    time: int
    message: str
    exit_code: int
    signal: int
    oom_killed: bool
    fails_task: bool
    def __init__(self, type: _Optional[str] = ..., time: _Optional[int] = ..., message: _Optional[str] = ..., exit_code: _Optional[int] = ..., signal: _Optional[int] = ..., oom_killed: _Optional[bool] = ..., fails_task: _Optional[bool] = ...) -> None: ...

class TaskState(_message.Message):
    __slots__ = ("state", "failed", "restarts", "started_at", "finished_at", "last_restart", "events", "first_started_at", "cpu_time", "peak_memory", "failures", "failure_streak", "oom_kills")
    STATE_FIELD_NUMBER: _ClassVar[int]
    FAILED_FIELD_NUMBER: _ClassVar[int]
    RESTARTS_FIELD_NUMBER: _ClassVar[int]
    STARTED_AT_FIELD_NUMBER: _ClassVar[int]
    FINISHED_AT_FIELD_NUMBER: _ClassVar[int]
    LAST_RESTART_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    FIRST_STARTED_AT_FIELD_NUMBER: _ClassVar[int]
    CPU_TIME_FIELD_NUMBER: _ClassVar[int]
    PEAK_MEMORY_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    FAILURE_STREAK_FIELD_NUMBER: _ClassVar[int]
    OOM_KILLS_FIELD_NUMBER: _ClassVar[int]
    state: str
    failed: bool
    restarts: int
    started_at: int
    finished_at: int
    last_restart: int
    events: _containers.RepeatedCompositeFieldContainer[TaskEvent]
    first_started_at: int
    cpu_time: int
    peak_memory: int
    failures: int
    failure_streak: int
    oom_kills: int
    def __init__(self, state: _Optional[str] = ..., failed: _Optional[bool] = ..., restarts: _Optional[int] = ..., started_at: _Optional[int] = ..., finished_at: _Optional[int] = ..., last_restart: _Optional[int] = ..., events: _Optional[_Iterable[_Union[TaskEvent, _Mapping]]] = ..., first_started_at: _Optional[int] = ..., cpu_time: _Optional[int] = ..., peak_memory: _Optional[int] = ..., failures: _Optional[int] = ..., failure_streak: _Optional[int] = ..., oom_kills: _Optional[int] = ...) -> None: ...

class ServiceEndpoint(_message.Message):
    __slots__ = ("id", "name", "address", "port", "tags", "meta", "passing", "failing_checks")
    class MetaEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    PORT_FIELD_NUMBER: _ClassVar[int]
    TAGS_FIELD_NUMBER: _ClassVar[int]
    META_FIELD_NUMBER: _ClassVar[int]
    PASSING_FIELD_NUMBER: _ClassVar[int]
    FAILING_CHECKS_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    address: str
    port: int
    tags: _containers.RepeatedScalarFieldContainer[str]
    meta: _containers.ScalarMap[str, str]
    passing: bool
    failing_checks: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., address: _Optional[str] = ..., port: _Optional[int] = ..., tags: _Optional[_Iterable[str]] = ..., meta: _Optional[_Mapping[str, str]] = ..., passing: _Optional[bool] = ..., failing_checks: _Optional[_Iterable[str]] = ...) -> None: ...

class RescheduleEvent(_message.Message):
    __slots__ = ("time", "previous_id", "previous_node_id", "delay")
    TIME_FIELD_NUMBER: _ClassVar[int]
    PREVIOUS_ID_FIELD_NUMBER: _ClassVar[int]
    PREVIOUS_NODE_ID_FIELD_NUMBER: _ClassVar[int]
    DELAY_FIELD_NUMBER: _ClassVar[int]
    time: int
    previous_id: str
    previous_node_id: str
    delay: int
    def __init__(self, time: _Optional[int] = ..., previous_id: _Optional[str] = ..., previous_node_id: _Optional[str] = ..., delay: _Optional[int] = ...) -> None: ...

class TemplateRestart(_message.Message):
    __slots__ = ("stage", "asked_at", "changes", "reason")
    STAGE_FIELD_NUMBER: _ClassVar[int]
    ASKED_AT_FIELD_NUMBER: _ClassVar[int]
    CHANGES_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    stage: str
    asked_at: int
    changes: int
    reason: str
    def __init__(self, stage: _Optional[str] = ..., asked_at: _Optional[int] = ..., changes: _Optional[int] = ..., reason: _Optional[str] = ...) -> None: ...

class AllocationReport(_message.Message):
    __slots__ = ("id", "client_status", "client_description", "task_states", "healthy", "deployment_id", "services", "succeeded", "disk_ready", "disks_left", "has_result", "gang_ready", "template_restart", "out_of_service")
    class TaskStatesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: TaskState
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[TaskState, _Mapping]] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    CLIENT_STATUS_FIELD_NUMBER: _ClassVar[int]
    CLIENT_DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    TASK_STATES_FIELD_NUMBER: _ClassVar[int]
    HEALTHY_FIELD_NUMBER: _ClassVar[int]
    DEPLOYMENT_ID_FIELD_NUMBER: _ClassVar[int]
    SERVICES_FIELD_NUMBER: _ClassVar[int]
    SUCCEEDED_FIELD_NUMBER: _ClassVar[int]
    DISK_READY_FIELD_NUMBER: _ClassVar[int]
    DISKS_LEFT_FIELD_NUMBER: _ClassVar[int]
    HAS_RESULT_FIELD_NUMBER: _ClassVar[int]
    GANG_READY_FIELD_NUMBER: _ClassVar[int]
    TEMPLATE_RESTART_FIELD_NUMBER: _ClassVar[int]
    OUT_OF_SERVICE_FIELD_NUMBER: _ClassVar[int]
    id: str
    client_status: str
    client_description: str
    task_states: _containers.MessageMap[str, TaskState]
    healthy: bool
    deployment_id: str
    services: _containers.RepeatedCompositeFieldContainer[ServiceEndpoint]
    succeeded: bool
    disk_ready: bool
    disks_left: _containers.RepeatedScalarFieldContainer[str]
    has_result: bool
    gang_ready: bool
    template_restart: TemplateRestart
    out_of_service: bool
    def __init__(self, id: _Optional[str] = ..., client_status: _Optional[str] = ..., client_description: _Optional[str] = ..., task_states: _Optional[_Mapping[str, TaskState]] = ..., healthy: _Optional[bool] = ..., deployment_id: _Optional[str] = ..., services: _Optional[_Iterable[_Union[ServiceEndpoint, _Mapping]]] = ..., succeeded: _Optional[bool] = ..., disk_ready: _Optional[bool] = ..., disks_left: _Optional[_Iterable[str]] = ..., has_result: _Optional[bool] = ..., gang_ready: _Optional[bool] = ..., template_restart: _Optional[_Union[TemplateRestart, _Mapping]] = ..., out_of_service: _Optional[bool] = ...) -> None: ...

class Allocation(_message.Message):
    __slots__ = ("id", "namespace", "job_id", "job_version", "job_revision", "group", "index", "node_id", "eval_id", "grant", "score", "metrics", "desired_status", "desired_description", "client_status", "client_description", "task_states", "services", "previous_id", "next_id", "followup_eval_id", "reschedules", "migrate", "force_reschedule", "no_shutdown_delay", "preempted_by", "preempted", "deployment_id", "canary", "healthy", "health_time", "disconnected_at", "create_time", "modify_time", "create_index", "modify_index", "desire_index", "succeeded", "predecessors", "disk_ready", "disk_released", "stop_within", "disk_left", "gang_id", "gang_ready", "gang_started", "gang_attempt", "gang_restarts", "gang_interval_start", "move_to", "awaits_handover", "handover_at", "template_restart", "restart_turn", "restart_halted_by", "out_of_service")
    class TaskStatesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: TaskState
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[TaskState, _Mapping]] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    JOB_VERSION_FIELD_NUMBER: _ClassVar[int]
    JOB_REVISION_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    NODE_ID_FIELD_NUMBER: _ClassVar[int]
    EVAL_ID_FIELD_NUMBER: _ClassVar[int]
    GRANT_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    METRICS_FIELD_NUMBER: _ClassVar[int]
    DESIRED_STATUS_FIELD_NUMBER: _ClassVar[int]
    DESIRED_DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    CLIENT_STATUS_FIELD_NUMBER: _ClassVar[int]
    CLIENT_DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    TASK_STATES_FIELD_NUMBER: _ClassVar[int]
    SERVICES_FIELD_NUMBER: _ClassVar[int]
    PREVIOUS_ID_FIELD_NUMBER: _ClassVar[int]
    NEXT_ID_FIELD_NUMBER: _ClassVar[int]
    FOLLOWUP_EVAL_ID_FIELD_NUMBER: _ClassVar[int]
    RESCHEDULES_FIELD_NUMBER: _ClassVar[int]
    MIGRATE_FIELD_NUMBER: _ClassVar[int]
    FORCE_RESCHEDULE_FIELD_NUMBER: _ClassVar[int]
    NO_SHUTDOWN_DELAY_FIELD_NUMBER: _ClassVar[int]
    PREEMPTED_BY_FIELD_NUMBER: _ClassVar[int]
    PREEMPTED_FIELD_NUMBER: _ClassVar[int]
    DEPLOYMENT_ID_FIELD_NUMBER: _ClassVar[int]
    CANARY_FIELD_NUMBER: _ClassVar[int]
    HEALTHY_FIELD_NUMBER: _ClassVar[int]
    HEALTH_TIME_FIELD_NUMBER: _ClassVar[int]
    DISCONNECTED_AT_FIELD_NUMBER: _ClassVar[int]
    CREATE_TIME_FIELD_NUMBER: _ClassVar[int]
    MODIFY_TIME_FIELD_NUMBER: _ClassVar[int]
    CREATE_INDEX_FIELD_NUMBER: _ClassVar[int]
    MODIFY_INDEX_FIELD_NUMBER: _ClassVar[int]
    DESIRE_INDEX_FIELD_NUMBER: _ClassVar[int]
    SUCCEEDED_FIELD_NUMBER: _ClassVar[int]
    PREDECESSORS_FIELD_NUMBER: _ClassVar[int]
    DISK_READY_FIELD_NUMBER: _ClassVar[int]
    DISK_RELEASED_FIELD_NUMBER: _ClassVar[int]
    STOP_WITHIN_FIELD_NUMBER: _ClassVar[int]
    DISK_LEFT_FIELD_NUMBER: _ClassVar[int]
    GANG_ID_FIELD_NUMBER: _ClassVar[int]
    GANG_READY_FIELD_NUMBER: _ClassVar[int]
    GANG_STARTED_FIELD_NUMBER: _ClassVar[int]
    GANG_ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    GANG_RESTARTS_FIELD_NUMBER: _ClassVar[int]
    GANG_INTERVAL_START_FIELD_NUMBER: _ClassVar[int]
    MOVE_TO_FIELD_NUMBER: _ClassVar[int]
    AWAITS_HANDOVER_FIELD_NUMBER: _ClassVar[int]
    HANDOVER_AT_FIELD_NUMBER: _ClassVar[int]
    TEMPLATE_RESTART_FIELD_NUMBER: _ClassVar[int]
    RESTART_TURN_FIELD_NUMBER: _ClassVar[int]
    RESTART_HALTED_BY_FIELD_NUMBER: _ClassVar[int]
    OUT_OF_SERVICE_FIELD_NUMBER: _ClassVar[int]
    id: str
    namespace: str
    job_id: str
    job_version: int
    job_revision: int
    group: str
    index: int
    node_id: str
    eval_id: str
    grant: Grant
    score: _placement_pb2.Score
    metrics: _placement_pb2.PlacementMetrics
    desired_status: str
    desired_description: str
    client_status: str
    client_description: str
    task_states: _containers.MessageMap[str, TaskState]
    services: _containers.RepeatedCompositeFieldContainer[ServiceEndpoint]
    previous_id: str
    next_id: str
    followup_eval_id: str
    reschedules: _containers.RepeatedCompositeFieldContainer[RescheduleEvent]
    migrate: bool
    force_reschedule: bool
    no_shutdown_delay: bool
    preempted_by: str
    preempted: _containers.RepeatedScalarFieldContainer[str]
    deployment_id: str
    canary: bool
    healthy: bool
    health_time: int
    disconnected_at: int
    create_time: int
    modify_time: int
    create_index: int
    modify_index: int
    desire_index: int
    succeeded: bool
    predecessors: _containers.RepeatedScalarFieldContainer[str]
    disk_ready: bool
    disk_released: bool
    stop_within: int
    disk_left: bool
    gang_id: str
    gang_ready: bool
    gang_started: bool
    gang_attempt: int
    gang_restarts: int
    gang_interval_start: int
    move_to: str
    awaits_handover: bool
    handover_at: int
    template_restart: TemplateRestart
    restart_turn: int
    restart_halted_by: str
    out_of_service: bool
    def __init__(self, id: _Optional[str] = ..., namespace: _Optional[str] = ..., job_id: _Optional[str] = ..., job_version: _Optional[int] = ..., job_revision: _Optional[int] = ..., group: _Optional[str] = ..., index: _Optional[int] = ..., node_id: _Optional[str] = ..., eval_id: _Optional[str] = ..., grant: _Optional[_Union[Grant, _Mapping]] = ..., score: _Optional[_Union[_placement_pb2.Score, _Mapping]] = ..., metrics: _Optional[_Union[_placement_pb2.PlacementMetrics, _Mapping]] = ..., desired_status: _Optional[str] = ..., desired_description: _Optional[str] = ..., client_status: _Optional[str] = ..., client_description: _Optional[str] = ..., task_states: _Optional[_Mapping[str, TaskState]] = ..., services: _Optional[_Iterable[_Union[ServiceEndpoint, _Mapping]]] = ..., previous_id: _Optional[str] = ..., next_id: _Optional[str] = ..., followup_eval_id: _Optional[str] = ..., reschedules: _Optional[_Iterable[_Union[RescheduleEvent, _Mapping]]] = ..., migrate: _Optional[bool] = ..., force_reschedule: _Optional[bool] = ..., no_shutdown_delay: _Optional[bool] = ..., preempted_by: _Optional[str] = ..., preempted: _Optional[_Iterable[str]] = ..., deployment_id: _Optional[str] = ..., canary: _Optional[bool] = ..., healthy: _Optional[bool] = ..., health_time: _Optional[int] = ..., disconnected_at: _Optional[int] = ..., create_time: _Optional[int] = ..., modify_time: _Optional[int] = ..., create_index: _Optional[int] = ..., modify_index: _Optional[int] = ..., desire_index: _Optional[int] = ..., succeeded: _Optional[bool] = ..., predecessors: _Optional[_Iterable[str]] = ..., disk_ready: _Optional[bool] = ..., disk_released: _Optional[bool] = ..., stop_within: _Optional[int] = ..., disk_left: _Optional[bool] = ..., gang_id: _Optional[str] = ..., gang_ready: _Optional[bool] = ..., gang_started: _Optional[bool] = ..., gang_attempt: _Optional[int] = ..., gang_restarts: _Optional[int] = ..., gang_interval_start: _Optional[int] = ..., move_to: _Optional[str] = ..., awaits_handover: _Optional[bool] = ..., handover_at: _Optional[int] = ..., template_restart: _Optional[_Union[TemplateRestart, _Mapping]] = ..., restart_turn: _Optional[int] = ..., restart_halted_by: _Optional[str] = ..., out_of_service: _Optional[bool] = ...) -> None: ...
