from steppe_proto.v1 import cluster_pb2 as _cluster_pb2
from steppe_proto.v1 import common_pb2 as _common_pb2
from steppe_proto.v1 import node_calls_pb2 as _node_calls_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class StatusRequest(_message.Message):
    __slots__ = ("probe",)
    PROBE_FIELD_NUMBER: _ClassVar[int]
    probe: bool
    def __init__(self, probe: _Optional[bool] = ...) -> None: ...

class ClusterStatus(_message.Message):
    __slots__ = ("server_id", "leader", "servers", "acl_enabled", "index")
    SERVER_ID_FIELD_NUMBER: _ClassVar[int]
    LEADER_FIELD_NUMBER: _ClassVar[int]
    SERVERS_FIELD_NUMBER: _ClassVar[int]
    ACL_ENABLED_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    server_id: str
    leader: str
    servers: _containers.RepeatedCompositeFieldContainer[_cluster_pb2.Server]
    acl_enabled: bool
    index: int
    def __init__(self, server_id: _Optional[str] = ..., leader: _Optional[str] = ..., servers: _Optional[_Iterable[_Union[_cluster_pb2.Server, _Mapping]]] = ..., acl_enabled: _Optional[bool] = ..., index: _Optional[int] = ...) -> None: ...

class MetricsText(_message.Message):
    __slots__ = ("text",)
    TEXT_FIELD_NUMBER: _ClassVar[int]
    text: str
    def __init__(self, text: _Optional[str] = ...) -> None: ...

class MonitorRequest(_message.Message):
    __slots__ = ("level", "node_id", "server_id")
    LEVEL_FIELD_NUMBER: _ClassVar[int]
    NODE_ID_FIELD_NUMBER: _ClassVar[int]
    SERVER_ID_FIELD_NUMBER: _ClassVar[int]
    level: str
    node_id: str
    server_id: str
    def __init__(self, level: _Optional[str] = ..., node_id: _Optional[str] = ..., server_id: _Optional[str] = ...) -> None: ...

class LogLines(_message.Message):
    __slots__ = ("lines",)
    LINES_FIELD_NUMBER: _ClassVar[int]
    lines: _containers.RepeatedCompositeFieldContainer[_node_calls_pb2.LogLine]
    def __init__(self, lines: _Optional[_Iterable[_Union[_node_calls_pb2.LogLine, _Mapping]]] = ...) -> None: ...

class TransferRequest(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class SnapshotChunk(_message.Message):
    __slots__ = ("data", "without_keys")
    DATA_FIELD_NUMBER: _ClassVar[int]
    WITHOUT_KEYS_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    without_keys: bool
    def __init__(self, data: _Optional[bytes] = ..., without_keys: _Optional[bool] = ...) -> None: ...

class SchedulerConfigResponse(_message.Message):
    __slots__ = ("config", "index")
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    config: _cluster_pb2.SchedulerConfig
    index: int
    def __init__(self, config: _Optional[_Union[_cluster_pb2.SchedulerConfig, _Mapping]] = ..., index: _Optional[int] = ...) -> None: ...

class SetSchedulerConfigRequest(_message.Message):
    __slots__ = ("config", "check_index", "request_id")
    CONFIG_FIELD_NUMBER: _ClassVar[int]
    CHECK_INDEX_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    config: _cluster_pb2.SchedulerConfig
    check_index: int
    request_id: str
    def __init__(self, config: _Optional[_Union[_cluster_pb2.SchedulerConfig, _Mapping]] = ..., check_index: _Optional[int] = ..., request_id: _Optional[str] = ...) -> None: ...

class AdoptNodesRequest(_message.Message):
    __slots__ = ("id", "request_id")
    ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    request_id: str
    def __init__(self, id: _Optional[str] = ..., request_id: _Optional[str] = ...) -> None: ...
