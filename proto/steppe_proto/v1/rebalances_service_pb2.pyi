from steppe_proto.v1 import common_pb2 as _common_pb2
from steppe_proto.v1 import rebalance_pb2 as _rebalance_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class PlanRebalanceRequest(_message.Message):
    __slots__ = ("namespace", "job_id", "compact", "read")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    COMPACT_FIELD_NUMBER: _ClassVar[int]
    READ_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    job_id: str
    compact: bool
    read: _common_pb2.Read
    def __init__(self, namespace: _Optional[str] = ..., job_id: _Optional[str] = ..., compact: _Optional[bool] = ..., read: _Optional[_Union[_common_pb2.Read, _Mapping]] = ...) -> None: ...

class RebalancePlan(_message.Message):
    __slots__ = ("moves", "unmoved", "partial", "notes", "index")
    MOVES_FIELD_NUMBER: _ClassVar[int]
    UNMOVED_FIELD_NUMBER: _ClassVar[int]
    PARTIAL_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    moves: _containers.RepeatedCompositeFieldContainer[_rebalance_pb2.RebalanceMove]
    unmoved: _containers.RepeatedCompositeFieldContainer[_rebalance_pb2.UnmovedGroup]
    partial: bool
    notes: _containers.RepeatedScalarFieldContainer[str]
    index: int
    def __init__(self, moves: _Optional[_Iterable[_Union[_rebalance_pb2.RebalanceMove, _Mapping]]] = ..., unmoved: _Optional[_Iterable[_Union[_rebalance_pb2.UnmovedGroup, _Mapping]]] = ..., partial: _Optional[bool] = ..., notes: _Optional[_Iterable[str]] = ..., index: _Optional[int] = ...) -> None: ...

class StartRebalanceRequest(_message.Message):
    __slots__ = ("moves", "compact", "request_id")
    MOVES_FIELD_NUMBER: _ClassVar[int]
    COMPACT_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    moves: _containers.RepeatedCompositeFieldContainer[_rebalance_pb2.RebalanceMove]
    compact: bool
    request_id: str
    def __init__(self, moves: _Optional[_Iterable[_Union[_rebalance_pb2.RebalanceMove, _Mapping]]] = ..., compact: _Optional[bool] = ..., request_id: _Optional[str] = ...) -> None: ...

class RebalanceResponse(_message.Message):
    __slots__ = ("rebalance", "index")
    REBALANCE_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    rebalance: _rebalance_pb2.Rebalance
    index: int
    def __init__(self, rebalance: _Optional[_Union[_rebalance_pb2.Rebalance, _Mapping]] = ..., index: _Optional[int] = ...) -> None: ...

class RebalanceList(_message.Message):
    __slots__ = ("rebalances", "next_token", "index")
    REBALANCES_FIELD_NUMBER: _ClassVar[int]
    NEXT_TOKEN_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    rebalances: _containers.RepeatedCompositeFieldContainer[_rebalance_pb2.Rebalance]
    next_token: str
    index: int
    def __init__(self, rebalances: _Optional[_Iterable[_Union[_rebalance_pb2.Rebalance, _Mapping]]] = ..., next_token: _Optional[str] = ..., index: _Optional[int] = ...) -> None: ...
