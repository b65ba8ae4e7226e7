from steppe_proto.v1 import allocation_pb2 as _allocation_pb2
from steppe_proto.v1 import job_pb2 as _job_pb2
from steppe_proto.v1 import node_pb2 as _node_pb2
from steppe_proto.v1 import node_calls_pb2 as _node_calls_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Registration(_message.Message):
    __slots__ = ("node_id", "secret", "facts", "http_address", "cluster_id", "instance")
    NODE_ID_FIELD_NUMBER: _ClassVar[int]
    SECRET_FIELD_NUMBER: _ClassVar[int]
    FACTS_FIELD_NUMBER: _ClassVar[int]
    HTTP_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_ID_FIELD_NUMBER: _ClassVar[int]
    INSTANCE_FIELD_NUMBER: _ClassVar[int]
    node_id: str
    secret: str
    facts: _node_pb2.NodeFacts
    http_address: str
    cluster_id: str
    instance: str
    def __init__(self, node_id: _Optional[str] = ..., secret: _Optional[str] = ..., facts: _Optional[_Union[_node_pb2.NodeFacts, _Mapping]] = ..., http_address: _Optional[str] = ..., cluster_id: _Optional[str] = ..., instance: _Optional[str] = ...) -> None: ...

class FromNode(_message.Message):
    __slots__ = ("sequence", "registration", "reports", "unlisted", "jobs", "complete")
    SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    REGISTRATION_FIELD_NUMBER: _ClassVar[int]
    REPORTS_FIELD_NUMBER: _ClassVar[int]
    UNLISTED_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    COMPLETE_FIELD_NUMBER: _ClassVar[int]
    sequence: int
    registration: Registration
    reports: _containers.RepeatedCompositeFieldContainer[_allocation_pb2.AllocationReport]
    unlisted: _containers.RepeatedCompositeFieldContainer[_allocation_pb2.Allocation]
    jobs: _containers.RepeatedCompositeFieldContainer[_job_pb2.StoredJob]
    complete: bool
    def __init__(self, sequence: _Optional[int] = ..., registration: _Optional[_Union[Registration, _Mapping]] = ..., reports: _Optional[_Iterable[_Union[_allocation_pb2.AllocationReport, _Mapping]]] = ..., unlisted: _Optional[_Iterable[_Union[_allocation_pb2.Allocation, _Mapping]]] = ..., jobs: _Optional[_Iterable[_Union[_job_pb2.StoredJob, _Mapping]]] = ..., complete: _Optional[bool] = ...) -> None: ...

class Gang(_message.Message):
    __slots__ = ("id", "hosts", "master_port")
    ID_FIELD_NUMBER: _ClassVar[int]
    HOSTS_FIELD_NUMBER: _ClassVar[int]
    MASTER_PORT_FIELD_NUMBER: _ClassVar[int]
    id: str
    hosts: _containers.RepeatedScalarFieldContainer[str]
    master_port: int
    def __init__(self, id: _Optional[str] = ..., hosts: _Optional[_Iterable[str]] = ..., master_port: _Optional[int] = ...) -> None: ...

class ToNode(_message.Message):
    __slots__ = ("acknowledged", "heartbeat_interval", "servers", "jobs", "allocations", "removed", "complete", "call_id", "call", "level", "cluster_id", "refusal", "takeover_index", "gangs")
    ACKNOWLEDGED_FIELD_NUMBER: _ClassVar[int]
    HEARTBEAT_INTERVAL_FIELD_NUMBER: _ClassVar[int]
    SERVERS_FIELD_NUMBER: _ClassVar[int]
    JOBS_FIELD_NUMBER: _ClassVar[int]
    ALLOCATIONS_FIELD_NUMBER: _ClassVar[int]
    REMOVED_FIELD_NUMBER: _ClassVar[int]
    COMPLETE_FIELD_NUMBER: _ClassVar[int]
    CALL_ID_FIELD_NUMBER: _ClassVar[int]
    CALL_FIELD_NUMBER: _ClassVar[int]
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    CLUSTER_ID_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    TAKEOVER_INDEX_FIELD_NUMBER: _ClassVar[int]
    GANGS_FIELD_NUMBER: _ClassVar[int]
    acknowledged: int
    heartbeat_interval: int
    servers: _containers.RepeatedScalarFieldContainer[str]
    jobs: _containers.RepeatedCompositeFieldContainer[_job_pb2.StoredJob]
    allocations: _containers.RepeatedCompositeFieldContainer[_allocation_pb2.Allocation]
    removed: _containers.RepeatedScalarFieldContainer[str]
    complete: bool
    call_id: str
    call: _node_calls_pb2.NodeCall
    level: int
    cluster_id: str
    refusal: str
    takeover_index: int
    gangs: _containers.RepeatedCompositeFieldContainer[Gang]
    def __init__(self, acknowledged: _Optional[int] = ..., heartbeat_interval: _Optional[int] = ..., servers: _Optional[_Iterable[str]] = ..., jobs: _Optional[_Iterable[_Union[_job_pb2.StoredJob, _Mapping]]] = ..., allocations: _Optional[_Iterable[_Union[_allocation_pb2.Allocation, _Mapping]]] = ..., removed: _Optional[_Iterable[str]] = ..., complete: _Optional[bool] = ..., call_id: _Optional[str] = ..., call: _Optional[_Union[_node_calls_pb2.NodeCall, _Mapping]] = ..., level: _Optional[int] = ..., cluster_id: _Optional[str] = ..., refusal: _Optional[str] = ..., takeover_index: _Optional[int] = ..., gangs: _Optional[_Iterable[_Union[Gang, _Mapping]]] = ...) -> None: ...

class AnswerFrame(_message.Message):
    __slots__ = ("call_id", "reply", "error_kind", "error", "more")
    CALL_ID_FIELD_NUMBER: _ClassVar[int]
    REPLY_FIELD_NUMBER: _ClassVar[int]
    ERROR_KIND_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    MORE_FIELD_NUMBER: _ClassVar[int]
    call_id: str
    reply: _node_calls_pb2.NodeReply
    error_kind: str
    error: str
    more: bool
    def __init__(self, call_id: _Optional[str] = ..., reply: _Optional[_Union[_node_calls_pb2.NodeReply, _Mapping]] = ..., error_kind: _Optional[str] = ..., error: _Optional[str] = ..., more: _Optional[bool] = ...) -> None: ...
