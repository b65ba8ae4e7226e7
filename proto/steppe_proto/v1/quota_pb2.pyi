from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class QuotaResources(_message.Message):
    __slots__ = ("cpu", "cores", "memory_mb", "memory_max_mb", "devices")
    class DevicesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    CPU_FIELD_NUMBER: _ClassVar[int]
    CORES_FIELD_NUMBER: _ClassVar[int]
    MEMORY_MB_FIELD_NUMBER: _ClassVar[int]
    MEMORY_MAX_MB_FIELD_NUMBER: _ClassVar[int]
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    cpu: int
    cores: int
    memory_mb: int
    memory_max_mb: int
    devices: _containers.ScalarMap[str, int]
    def __init__(self, cpu: _Optional[int] = ..., cores: _Optional[int] = ..., memory_mb: _Optional[int] = ..., memory_max_mb: _Optional[int] = ..., devices: _Optional[_Mapping[str, int]] = ...) -> None: ...

class Quota(_message.Message):
    __slots__ = ("name", "description", "resources", "pools", "variables_mb", "host_volumes_mb", "create_index", "modify_index")
    class PoolsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: QuotaResources
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[QuotaResources, _Mapping]] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    RESOURCES_FIELD_NUMBER: _ClassVar[int]
    POOLS_FIELD_NUMBER: _ClassVar[int]
    VARIABLES_MB_FIELD_NUMBER: _ClassVar[int]
    HOST_VOLUMES_MB_FIELD_NUMBER: _ClassVar[int]
    CREATE_INDEX_FIELD_NUMBER: _ClassVar[int]
    MODIFY_INDEX_FIELD_NUMBER: _ClassVar[int]
    name: str
    description: str
    resources: QuotaResources
    pools: _containers.MessageMap[str, QuotaResources]
    variables_mb: int
    host_volumes_mb: int
    create_index: int
    modify_index: int
    def __init__(self, name: _Optional[str] = ..., description: _Optional[str] = ..., resources: _Optional[_Union[QuotaResources, _Mapping]] = ..., pools: _Optional[_Mapping[str, QuotaResources]] = ..., variables_mb: _Optional[int] = ..., host_volumes_mb: _Optional[int] = ..., create_index: _Optional[int] = ..., modify_index: _Optional[int] = ...) -> None: ...

class QuotaUsage(_message.Message):
    __slots__ = ("quota", "resources", "pools", "variables_mb", "namespaces")
    class PoolsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: QuotaResources
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[QuotaResources, _Mapping]] = ...) -> None: ...
    QUOTA_FIELD_NUMBER: _ClassVar[int]
    RESOURCES_FIELD_NUMBER: _ClassVar[int]
    POOLS_FIELD_NUMBER: _ClassVar[int]
    VARIABLES_MB_FIELD_NUMBER: _ClassVar[int]
    NAMESPACES_FIELD_NUMBER: _ClassVar[int]
    quota: Quota
    resources: QuotaResources
    pools: _containers.MessageMap[str, QuotaResources]
    variables_mb: int
    namespaces: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, quota: _Optional[_Union[Quota, _Mapping]] = ..., resources: _Optional[_Union[QuotaResources, _Mapping]] = ..., pools: _Optional[_Mapping[str, QuotaResources]] = ..., variables_mb: _Optional[int] = ..., namespaces: _Optional[_Iterable[str]] = ...) -> None: ...
