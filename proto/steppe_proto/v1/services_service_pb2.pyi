from steppe_proto.v1 import allocation_pb2 as _allocation_pb2
from steppe_proto.v1 import common_pb2 as _common_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ServiceInstance(_message.Message):
    __slots__ = ("endpoint", "namespace", "job_id", "alloc_id", "node_id", "node_name", "datacenter", "create_index", "modify_index")
    ENDPOINT_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    ALLOC_ID_FIELD_NUMBER: _ClassVar[int]
    NODE_ID_FIELD_NUMBER: _ClassVar[int]
    NODE_NAME_FIELD_NUMBER: _ClassVar[int]
    DATACENTER_FIELD_NUMBER: _ClassVar[int]
    CREATE_INDEX_FIELD_NUMBER: _ClassVar[int]
    MODIFY_INDEX_FIELD_NUMBER: _ClassVar[int]
    endpoint: _allocation_pb2.ServiceEndpoint
    namespace: str
    job_id: str
    alloc_id: str
    node_id: str
    node_name: str
    datacenter: str
    create_index: int
    modify_index: int
    def __init__(self, endpoint: _Optional[_Union[_allocation_pb2.ServiceEndpoint, _Mapping]] = ..., namespace: _Optional[str] = ..., job_id: _Optional[str] = ..., alloc_id: _Optional[str] = ..., node_id: _Optional[str] = ..., node_name: _Optional[str] = ..., datacenter: _Optional[str] = ..., create_index: _Optional[int] = ..., modify_index: _Optional[int] = ...) -> None: ...

class ServiceInstances(_message.Message):
    __slots__ = ("instances", "index")
    INSTANCES_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    instances: _containers.RepeatedCompositeFieldContainer[ServiceInstance]
    index: int
    def __init__(self, instances: _Optional[_Iterable[_Union[ServiceInstance, _Mapping]]] = ..., index: _Optional[int] = ...) -> None: ...

class ServiceName(_message.Message):
    __slots__ = ("namespace", "name", "tags")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    TAGS_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    name: str
    tags: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, namespace: _Optional[str] = ..., name: _Optional[str] = ..., tags: _Optional[_Iterable[str]] = ...) -> None: ...

class ServiceList(_message.Message):
    __slots__ = ("services", "next_token", "index")
    SERVICES_FIELD_NUMBER: _ClassVar[int]
    NEXT_TOKEN_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    services: _containers.RepeatedCompositeFieldContainer[ServiceName]
    next_token: str
    index: int
    def __init__(self, services: _Optional[_Iterable[_Union[ServiceName, _Mapping]]] = ..., next_token: _Optional[str] = ..., index: _Optional[int] = ...) -> None: ...
