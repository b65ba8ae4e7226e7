from steppe_proto.v1 import cluster_pb2 as _cluster_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class QueuedGroup(_message.Message):
    __slots__ = ("name", "count", "gang", "cpu", "cores", "memory_mb", "gpus", "gpu_memory_mb", "max_run_duration")
    NAME_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    GANG_FIELD_NUMBER: _ClassVar[int]
    CPU_FIELD_NUMBER: _ClassVar[int]
    CORES_FIELD_NUMBER: _ClassVar[int]
    MEMORY_MB_FIELD_NUMBER: _ClassVar[int]
    GPUS_FIELD_NUMBER: _ClassVar[int]
    GPU_MEMORY_MB_FIELD_NUMBER: _ClassVar[int]
    MAX_RUN_DURATION_FIELD_NUMBER: _ClassVar[int]
    name: str
    count: int
    gang: bool
    cpu: int
    cores: int
    memory_mb: int
    gpus: float
    gpu_memory_mb: int
    max_run_duration: int
    def __init__(self, name: _Optional[str] = ..., count: _Optional[int] = ..., gang: _Optional[bool] = ..., cpu: _Optional[int] = ..., cores: _Optional[int] = ..., memory_mb: _Optional[int] = ..., gpus: _Optional[float] = ..., gpu_memory_mb: _Optional[int] = ..., max_run_duration: _Optional[int] = ...) -> None: ...

class QueuedJob(_message.Message):
    __slots__ = ("position", "namespace", "job_id", "priority", "groups", "submit_time", "wait", "estimated_start", "reserved", "cause", "behind_position", "behind_namespace", "behind_job_id", "reason")
    POSITION_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    SUBMIT_TIME_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    ESTIMATED_START_FIELD_NUMBER: _ClassVar[int]
    RESERVED_FIELD_NUMBER: _ClassVar[int]
    CAUSE_FIELD_NUMBER: _ClassVar[int]
    BEHIND_POSITION_FIELD_NUMBER: _ClassVar[int]
    BEHIND_NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    BEHIND_JOB_ID_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    position: int
    namespace: str
    job_id: str
    priority: int
    groups: _containers.RepeatedCompositeFieldContainer[QueuedGroup]
    submit_time: int
    wait: int
    estimated_start: int
    reserved: bool
    cause: str
    behind_position: int
    behind_namespace: str
    behind_job_id: str
    reason: str
    def __init__(self, position: _Optional[int] = ..., namespace: _Optional[str] = ..., job_id: _Optional[str] = ..., priority: _Optional[int] = ..., groups: _Optional[_Iterable[_Union[QueuedGroup, _Mapping]]] = ..., submit_time: _Optional[int] = ..., wait: _Optional[int] = ..., estimated_start: _Optional[int] = ..., reserved: _Optional[bool] = ..., cause: _Optional[str] = ..., behind_position: _Optional[int] = ..., behind_namespace: _Optional[str] = ..., behind_job_id: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...

class NamespaceShare(_message.Message):
    __slots__ = ("namespace", "weight", "entitled", "held", "usage", "cpu", "memory_mb", "gpus", "guarantee", "quota")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    ENTITLED_FIELD_NUMBER: _ClassVar[int]
    HELD_FIELD_NUMBER: _ClassVar[int]
    USAGE_FIELD_NUMBER: _ClassVar[int]
    CPU_FIELD_NUMBER: _ClassVar[int]
    MEMORY_MB_FIELD_NUMBER: _ClassVar[int]
    GPUS_FIELD_NUMBER: _ClassVar[int]
    GUARANTEE_FIELD_NUMBER: _ClassVar[int]
    QUOTA_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    weight: int
    entitled: float
    held: float
    usage: float
    cpu: int
    memory_mb: int
    gpus: float
    guarantee: _cluster_pb2.Guarantee
    quota: str
    def __init__(self, namespace: _Optional[str] = ..., weight: _Optional[int] = ..., entitled: _Optional[float] = ..., held: _Optional[float] = ..., usage: _Optional[float] = ..., cpu: _Optional[int] = ..., memory_mb: _Optional[int] = ..., gpus: _Optional[float] = ..., guarantee: _Optional[_Union[_cluster_pb2.Guarantee, _Mapping]] = ..., quota: _Optional[str] = ...) -> None: ...
