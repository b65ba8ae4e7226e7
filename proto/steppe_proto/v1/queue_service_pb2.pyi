from steppe_proto.v1 import common_pb2 as _common_pb2
from steppe_proto.v1 import queue_pb2 as _queue_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class QueueRequest(_message.Message):
    __slots__ = ("namespace", "job_id", "page", "read")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    PAGE_FIELD_NUMBER: _ClassVar[int]
    READ_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    job_id: str
    page: _common_pb2.Page
    read: _common_pb2.Read
    def __init__(self, namespace: _Optional[str] = ..., job_id: _Optional[str] = ..., page: _Optional[_Union[_common_pb2.Page, _Mapping]] = ..., read: _Optional[_Union[_common_pb2.Read, _Mapping]] = ...) -> None: ...

class QueuePage(_message.Message):
    __slots__ = ("jobs", "shares", "length", "notes", "next_token", "index")
    JOBS_FIELD_NUMBER: _ClassVar[int]
    SHARES_FIELD_NUMBER: _ClassVar[int]
    LENGTH_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    NEXT_TOKEN_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    jobs: _containers.RepeatedCompositeFieldContainer[_queue_pb2.QueuedJob]
    shares: _containers.RepeatedCompositeFieldContainer[_queue_pb2.NamespaceShare]
    length: int
    notes: _containers.RepeatedScalarFieldContainer[str]
    next_token: str
    index: int
    def __init__(self, jobs: _Optional[_Iterable[_Union[_queue_pb2.QueuedJob, _Mapping]]] = ..., shares: _Optional[_Iterable[_Union[_queue_pb2.NamespaceShare, _Mapping]]] = ..., length: _Optional[int] = ..., notes: _Optional[_Iterable[str]] = ..., next_token: _Optional[str] = ..., index: _Optional[int] = ...) -> None: ...
