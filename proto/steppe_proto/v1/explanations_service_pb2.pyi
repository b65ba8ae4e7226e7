from steppe_proto.v1 import common_pb2 as _common_pb2
from steppe_proto.v1 import explanation_pb2 as _explanation_pb2
from steppe_proto.v1 import queue_pb2 as _queue_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ExplainRequest(_message.Message):
    __slots__ = ("id", "namespace", "node_id", "read")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    NODE_ID_FIELD_NUMBER: _ClassVar[int]
    READ_FIELD_NUMBER: _ClassVar[int]
    id: str
    namespace: str
    node_id: str
    read: _common_pb2.Read
    def __init__(self, id: _Optional[str] = ..., namespace: _Optional[str] = ..., node_id: _Optional[str] = ..., read: _Optional[_Union[_common_pb2.Read, _Mapping]] = ...) -> None: ...

class Explanation(_message.Message):
    __slots__ = ("groups", "node", "index", "notes", "queued", "share")
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    QUEUED_FIELD_NUMBER: _ClassVar[int]
    SHARE_FIELD_NUMBER: _ClassVar[int]
    groups: _containers.RepeatedCompositeFieldContainer[_explanation_pb2.GroupExplanation]
    node: _containers.RepeatedCompositeFieldContainer[_explanation_pb2.NodeJudgement]
    index: int
    notes: _containers.RepeatedScalarFieldContainer[str]
    queued: _queue_pb2.QueuedJob
    share: _queue_pb2.NamespaceShare
    def __init__(self, groups: _Optional[_Iterable[_Union[_explanation_pb2.GroupExplanation, _Mapping]]] = ..., node: _Optional[_Iterable[_Union[_explanation_pb2.NodeJudgement, _Mapping]]] = ..., index: _Optional[int] = ..., notes: _Optional[_Iterable[str]] = ..., queued: _Optional[_Union[_queue_pb2.QueuedJob, _Mapping]] = ..., share: _Optional[_Union[_queue_pb2.NamespaceShare, _Mapping]] = ...) -> None: ...
