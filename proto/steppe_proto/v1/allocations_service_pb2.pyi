from steppe_proto.v1 import allocation_pb2 as _allocation_pb2
from steppe_proto.v1 import common_pb2 as _common_pb2
from steppe_proto.v1 import job_pb2 as _job_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class AllocationResponse(_message.Message):
    __slots__ = ("allocation", "job", "node_name", "index")
    ALLOCATION_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    NODE_NAME_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    allocation: _allocation_pb2.Allocation
    job: _job_pb2.StoredJob
    node_name: str
    index: int
    def __init__(self, allocation: _Optional[_Union[_allocation_pb2.Allocation, _Mapping]] = ..., job: _Optional[_Union[_job_pb2.StoredJob, _Mapping]] = ..., node_name: _Optional[str] = ..., index: _Optional[int] = ...) -> None: ...

class ListAllocationsRequest(_message.Message):
    __slots__ = ("namespace", "job_id", "node_id", "eval_id", "deployment_id", "purged", "page", "read")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    NODE_ID_FIELD_NUMBER: _ClassVar[int]
    EVAL_ID_FIELD_NUMBER: _ClassVar[int]
    DEPLOYMENT_ID_FIELD_NUMBER: _ClassVar[int]
    PURGED_FIELD_NUMBER: _ClassVar[int]
    PAGE_FIELD_NUMBER: _ClassVar[int]
    READ_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    job_id: str
    node_id: str
    eval_id: str
    deployment_id: str
    purged: bool
    page: _common_pb2.Page
    read: _common_pb2.Read
    def __init__(self, namespace: _Optional[str] = ..., job_id: _Optional[str] = ..., node_id: _Optional[str] = ..., eval_id: _Optional[str] = ..., deployment_id: _Optional[str] = ..., purged: _Optional[bool] = ..., page: _Optional[_Union[_common_pb2.Page, _Mapping]] = ..., read: _Optional[_Union[_common_pb2.Read, _Mapping]] = ...) -> None: ...

class AllocationList(_message.Message):
    __slots__ = ("allocations", "jobs", "node_names", "next_token", "index")
    class NodeNamesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ALLOCATIONS_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    NODE_NAMES_FIELD_NUMBER: _ClassVar[int]
    NEXT_TOKEN_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    allocations: _containers.RepeatedCompositeFieldContainer[_allocation_pb2.Allocation]
    jobs: _containers.RepeatedCompositeFieldContainer[_job_pb2.StoredJob]
    node_names: _containers.ScalarMap[str, str]
    next_token: str
    index: int
    def __init__(self, allocations: _Optional[_Iterable[_Union[_allocation_pb2.Allocation, _Mapping]]] = ..., jobs: _Optional[_Iterable[_Union[_job_pb2.StoredJob, _Mapping]]] = ..., node_names: _Optional[_Mapping[str, str]] = ..., next_token: _Optional[str] = ..., index: _Optional[int] = ...) -> None: ...

class StopAllocationRequest(_message.Message):
    __slots__ = ("id", "no_shutdown_delay", "request_id")
    ID_FIELD_NUMBER: _ClassVar[int]
    NO_SHUTDOWN_DELAY_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    no_shutdown_delay: bool
    request_id: str
    def __init__(self, id: _Optional[str] = ..., no_shutdown_delay: _Optional[bool] = ..., request_id: _Optional[str] = ...) -> None: ...
