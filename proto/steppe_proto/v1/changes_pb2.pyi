from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class FieldDiff(_message.Message):
    __slots__ = ("type", "name", "old", "new")
    TYPE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    OLD_FIELD_NUMBER: _ClassVar[int]
    NEW_FIELD_NUMBER: _ClassVar[int]
    type: str
    name: str
    old: str
    new: str
    def __init__(self, type: _Optional[str] = ..., name: _Optional[str] = ..., old: _Optional[str] = ..., new: _Optional[str] = ...) -> None: ...

class BlockDiff(_message.Message):
    __slots__ = ("type", "kind", "name", "fields", "blocks", "destructive")
    TYPE_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    FIELDS_FIELD_NUMBER: _ClassVar[int]
    BLOCKS_FIELD_NUMBER: _ClassVar[int]
    DESTRUCTIVE_FIELD_NUMBER: _ClassVar[int]
    type: str
    kind: str
    name: str
    fields: _containers.RepeatedCompositeFieldContainer[FieldDiff]
    blocks: _containers.RepeatedCompositeFieldContainer[BlockDiff]
    destructive: bool
    def __init__(self, type: _Optional[str] = ..., kind: _Optional[str] = ..., name: _Optional[str] = ..., fields: _Optional[_Iterable[_Union[FieldDiff, _Mapping]]] = ..., blocks: _Optional[_Iterable[_Union[BlockDiff, _Mapping]]] = ..., destructive: _Optional[bool] = ...) -> None: ...
