from steppe_proto.v1 import cluster_pb2 as _cluster_pb2
from steppe_proto.v1 import common_pb2 as _common_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class PutNodePoolRequest(_message.Message):
    __slots__ = ("pool", "request_id")
    POOL_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    pool: _cluster_pb2.NodePool
    request_id: str
    def __init__(self, pool: _Optional[_Union[_cluster_pb2.NodePool, _Mapping]] = ..., request_id: _Optional[str] = ...) -> None: ...

class NodePoolList(_message.Message):
    __slots__ = ("pools", "next_token", "index")
    POOLS_FIELD_NUMBER: _ClassVar[int]
    NEXT_TOKEN_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    pools: _containers.RepeatedCompositeFieldContainer[_cluster_pb2.NodePool]
    next_token: str
    index: int
    def __init__(self, pools: _Optional[_Iterable[_Union[_cluster_pb2.NodePool, _Mapping]]] = ..., next_token: _Optional[str] = ..., index: _Optional[int] = ...) -> None: ...
