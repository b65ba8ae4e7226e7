from steppe_proto.v1 import common_pb2 as _common_pb2
from steppe_proto.v1 import node_pb2 as _node_pb2
from steppe_proto.v1 import node_calls_pb2 as _node_calls_pb2
from steppe_proto.v1 import node_link_pb2 as _node_link_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class NodeResponse(_message.Message):
    __slots__ = ("node", "index")
    NODE_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    node: _node_pb2.Node
    index: int
    def __init__(self, node: _Optional[_Union[_node_pb2.Node, _Mapping]] = ..., index: _Optional[int] = ...) -> None: ...

class NodeList(_message.Message):
    __slots__ = ("nodes", "next_token", "index")
    NODES_FIELD_NUMBER: _ClassVar[int]
    NEXT_TOKEN_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    nodes: _containers.RepeatedCompositeFieldContainer[_node_pb2.Node]
    next_token: str
    index: int
    def __init__(self, nodes: _Optional[_Iterable[_Union[_node_pb2.Node, _Mapping]]] = ..., next_token: _Optional[str] = ..., index: _Optional[int] = ...) -> None: ...

class Allocated(_message.Message):
    __slots__ = ("allocations", "cpu", "memory_mb", "disk_mb")
    ALLOCATIONS_FIELD_NUMBER: _ClassVar[int]
    CPU_FIELD_NUMBER: _ClassVar[int]
    MEMORY_MB_FIELD_NUMBER: _ClassVar[int]
    DISK_MB_FIELD_NUMBER: _ClassVar[int]
    allocations: int
    cpu: int
    memory_mb: int
    disk_mb: int
    def __init__(self, allocations: _Optional[int] = ..., cpu: _Optional[int] = ..., memory_mb: _Optional[int] = ..., disk_mb: _Optional[int] = ...) -> None: ...

class AllocatedList(_message.Message):
    __slots__ = ("nodes", "index")
    class NodesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Allocated
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Allocated, _Mapping]] = ...) -> None: ...
    NODES_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    nodes: _containers.MessageMap[str, Allocated]
    index: int
    def __init__(self, nodes: _Optional[_Mapping[str, Allocated]] = ..., index: _Optional[int] = ...) -> None: ...

class DrainRequest(_message.Message):
    __slots__ = ("id", "drain", "mark_eligible", "meta", "request_id")
    class MetaEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    DRAIN_FIELD_NUMBER: _ClassVar[int]
    MARK_ELIGIBLE_FIELD_NUMBER: _ClassVar[int]
    META_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    drain: _node_pb2.Drain
    mark_eligible: bool
    meta: _containers.ScalarMap[str, str]
    request_id: str
    def __init__(self, id: _Optional[str] = ..., drain: _Optional[_Union[_node_pb2.Drain, _Mapping]] = ..., mark_eligible: _Optional[bool] = ..., meta: _Optional[_Mapping[str, str]] = ..., request_id: _Optional[str] = ...) -> None: ...

class EligibilityRequest(_message.Message):
    __slots__ = ("id", "eligible", "request_id")
    ID_FIELD_NUMBER: _ClassVar[int]
    ELIGIBLE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    eligible: bool
    request_id: str
    def __init__(self, id: _Optional[str] = ..., eligible: _Optional[bool] = ..., request_id: _Optional[str] = ...) -> None: ...
