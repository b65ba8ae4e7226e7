from steppe_proto.v1 import cluster_pb2 as _cluster_pb2
from steppe_proto.v1 import common_pb2 as _common_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class VariableResponse(_message.Message):
    __slots__ = ("variable", "conflict", "index")
    VARIABLE_FIELD_NUMBER: _ClassVar[int]
    CONFLICT_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    variable: _cluster_pb2.Variable
    conflict: bool
    index: int
    def __init__(self, variable: _Optional[_Union[_cluster_pb2.Variable, _Mapping]] = ..., conflict: _Optional[bool] = ..., index: _Optional[int] = ...) -> None: ...

class VariableList(_message.Message):
    __slots__ = ("variables", "next_token", "index")
    VARIABLES_FIELD_NUMBER: _ClassVar[int]
    NEXT_TOKEN_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    variables: _containers.RepeatedCompositeFieldContainer[_cluster_pb2.Variable]
    next_token: str
    index: int
    def __init__(self, variables: _Optional[_Iterable[_Union[_cluster_pb2.Variable, _Mapping]]] = ..., next_token: _Optional[str] = ..., index: _Optional[int] = ...) -> None: ...

class WriteVariableRequest(_message.Message):
    __slots__ = ("variable", "action", "check_index", "request_id")
    VARIABLE_FIELD_NUMBER: _ClassVar[int]
    ACTION_FIELD_NUMBER: _ClassVar[int]
    CHECK_INDEX_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    variable: _cluster_pb2.Variable
    action: str
    check_index: int
    request_id: str
    def __init__(self, variable: _Optional[_Union[_cluster_pb2.Variable, _Mapping]] = ..., action: _Optional[str] = ..., check_index: _Optional[int] = ..., request_id: _Optional[str] = ...) -> None: ...
