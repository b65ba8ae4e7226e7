from steppe_proto.v1 import placement_pb2 as _placement_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Evaluation(_message.Message):
    __slots__ = ("id", "namespace", "job_id", "job_type", "job_revision", "priority", "triggered_by", "node_id", "deployment_id", "status", "status_description", "wait_until", "previous_id", "next_id", "blocked_id", "failures", "blockage", "trigger_index", "snapshot_index", "create_time", "modify_time", "create_index", "modify_index", "no_shutdown_delay")
    class FailuresEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _placement_pb2.PlacementMetrics
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_placement_pb2.PlacementMetrics, _Mapping]] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    JOB_TYPE_FIELD_NUMBER: _ClassVar[int]
    JOB_REVISION_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    TRIGGERED_BY_FIELD_NUMBER: _ClassVar[int]
    NODE_ID_FIELD_NUMBER: _ClassVar[int]
    DEPLOYMENT_ID_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    STATUS_DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    WAIT_UNTIL_FIELD_NUMBER: _ClassVar[int]
    PREVIOUS_ID_FIELD_NUMBER: _ClassVar[int]
    NEXT_ID_FIELD_NUMBER: _ClassVar[int]
    BLOCKED_ID_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    BLOCKAGE_FIELD_NUMBER: _ClassVar[int]
    TRIGGER_INDEX_FIELD_NUMBER: _ClassVar[int]
    SNAPSHOT_INDEX_FIELD_NUMBER: _ClassVar[int]
    CREATE_TIME_FIELD_NUMBER: _ClassVar[int]
    MODIFY_TIME_FIELD_NUMBER: _ClassVar[int]
    CREATE_INDEX_FIELD_NUMBER: _ClassVar[int]
    MODIFY_INDEX_FIELD_NUMBER: _ClassVar[int]
    NO_SHUTDOWN_DELAY_FIELD_NUMBER: _ClassVar[int]
    id: str
    namespace: str
    job_id: str
    job_type: str
    job_revision: int
    priority: int
    triggered_by: str
    node_id: str
    deployment_id: str
    status: str
    status_description: str
    wait_until: int
    previous_id: str
    next_id: str
    blocked_id: str
    failures: _containers.MessageMap[str, _placement_pb2.PlacementMetrics]
    blockage: _placement_pb2.Blockage
    trigger_index: int
    snapshot_index: int
    create_time: int
    modify_time: int
    create_index: int
    modify_index: int
    no_shutdown_delay: bool
    def __init__(self, id: _Optional[str] = ..., namespace: _Optional[str] = ..., job_id: _Optional[str] = ..., job_type: _Optional[str] = ..., job_revision: _Optional[int] = ..., priority: _Optional[int] = ..., triggered_by: _Optional[str] = ..., node_id: _Optional[str] = ..., deployment_id: _Optional[str] = ..., status: _Optional[str] = ..., status_description: _Optional[str] = ..., wait_until: _Optional[int] = ..., previous_id: _Optional[str] = ..., next_id: _Optional[str] = ..., blocked_id: _Optional[str] = ..., failures: _Optional[_Mapping[str, _placement_pb2.PlacementMetrics]] = ..., blockage: _Optional[_Union[_placement_pb2.Blockage, _Mapping]] = ..., trigger_index: _Optional[int] = ..., snapshot_index: _Optional[int] = ..., create_time: _Optional[int] = ..., modify_time: _Optional[int] = ..., create_index: _Optional[int] = ..., modify_index: _Optional[int] = ..., no_shutdown_delay: _Optional[bool] = ...) -> None: ...
