from steppe_proto.v1 import common_pb2 as _common_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class TopRequest(_message.Message):
    __slots__ = ("namespace", "job_id", "node_id", "sort", "reverse", "limit", "read")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    NODE_ID_FIELD_NUMBER: _ClassVar[int]
    SORT_FIELD_NUMBER: _ClassVar[int]
    REVERSE_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    READ_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    job_id: str
    node_id: str
    sort: str
    reverse: bool
    limit: int
    read: _common_pb2.Read
    def __init__(self, namespace: _Optional[str] = ..., job_id: _Optional[str] = ..., node_id: _Optional[str] = ..., sort: _Optional[str] = ..., reverse: _Optional[bool] = ..., limit: _Optional[int] = ..., read: _Optional[_Union[_common_pb2.Read, _Mapping]] = ...) -> None: ...

class TopTask(_message.Message):
    __slots__ = ("namespace", "job_id", "group", "index", "alloc_id", "task", "node_id", "node_name", "cpu_mhz", "reserved_cpu_mhz", "memory_bytes", "reserved_memory_bytes")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    ALLOC_ID_FIELD_NUMBER: _ClassVar[int]
    TASK_FIELD_NUMBER: _ClassVar[int]
    NODE_ID_FIELD_NUMBER: _ClassVar[int]
    NODE_NAME_FIELD_NUMBER: _ClassVar[int]
    CPU_MHZ_FIELD_NUMBER: _ClassVar[int]
    RESERVED_CPU_MHZ_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    RESERVED_MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    job_id: str
    group: str
    index: int
    alloc_id: str
    task: str
    node_id: str
    node_name: str
    cpu_mhz: float
    reserved_cpu_mhz: int
    memory_bytes: int
    reserved_memory_bytes: int
    def __init__(self, namespace: _Optional[str] = ..., job_id: _Optional[str] = ..., group: _Optional[str] = ..., index: _Optional[int] = ..., alloc_id: _Optional[str] = ..., task: _Optional[str] = ..., node_id: _Optional[str] = ..., node_name: _Optional[str] = ..., cpu_mhz: _Optional[float] = ..., reserved_cpu_mhz: _Optional[int] = ..., memory_bytes: _Optional[int] = ..., reserved_memory_bytes: _Optional[int] = ...) -> None: ...

class TopNode(_message.Message):
    __slots__ = ("id", "name", "cpu_mhz", "reserved_cpu_mhz", "total_cpu_mhz", "memory_bytes", "reserved_memory_bytes", "total_memory_bytes")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    CPU_MHZ_FIELD_NUMBER: _ClassVar[int]
    RESERVED_CPU_MHZ_FIELD_NUMBER: _ClassVar[int]
    TOTAL_CPU_MHZ_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    RESERVED_MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    TOTAL_MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    cpu_mhz: float
    reserved_cpu_mhz: int
    total_cpu_mhz: int
    memory_bytes: int
    reserved_memory_bytes: int
    total_memory_bytes: int
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., cpu_mhz: _Optional[float] = ..., reserved_cpu_mhz: _Optional[int] = ..., total_cpu_mhz: _Optional[int] = ..., memory_bytes: _Optional[int] = ..., reserved_memory_bytes: _Optional[int] = ..., total_memory_bytes: _Optional[int] = ...) -> None: ...

class UnmeasuredNode(_message.Message):
    __slots__ = ("id", "name", "reason", "tasks")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    TASKS_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    reason: str
    tasks: int
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., reason: _Optional[str] = ..., tasks: _Optional[int] = ...) -> None: ...

class TopResponse(_message.Message):
    __slots__ = ("tasks", "task_count", "nodes", "node_count", "nodes_hidden", "unmeasured", "unmeasured_count", "index")
    TASKS_FIELD_NUMBER: _ClassVar[int]
    TASK_COUNT_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    NODE_COUNT_FIELD_NUMBER: _ClassVar[int]
    NODES_HIDDEN_FIELD_NUMBER: _ClassVar[int]
    UNMEASURED_FIELD_NUMBER: _ClassVar[int]
    UNMEASURED_COUNT_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    tasks: _containers.RepeatedCompositeFieldContainer[TopTask]
    task_count: int
    nodes: _containers.RepeatedCompositeFieldContainer[TopNode]
    node_count: int
    nodes_hidden: bool
    unmeasured: _containers.RepeatedCompositeFieldContainer[UnmeasuredNode]
    unmeasured_count: int
    index: int
    def __init__(self, tasks: _Optional[_Iterable[_Union[TopTask, _Mapping]]] = ..., task_count: _Optional[int] = ..., nodes: _Optional[_Iterable[_Union[TopNode, _Mapping]]] = ..., node_count: _Optional[int] = ..., nodes_hidden: _Optional[bool] = ..., unmeasured: _Optional[_Iterable[_Union[UnmeasuredNode, _Mapping]]] = ..., unmeasured_count: _Optional[int] = ..., index: _Optional[int] = ...) -> None: ...
