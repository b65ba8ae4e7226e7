from steppe_proto.v1 import common_pb2 as _common_pb2
from steppe_proto.v1 import job_pb2 as _job_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class ScalingPolicy(_message.Message):
    __slots__ = ("id", "namespace", "job_id", "group", "enabled", "scaling", "create_index", "modify_index")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    ENABLED_FIELD_NUMBER: _ClassVar[int]
    SCALING_FIELD_NUMBER: _ClassVar[int]
    CREATE_INDEX_FIELD_NUMBER: _ClassVar[int]
    MODIFY_INDEX_FIELD_NUMBER: _ClassVar[int]
    id: str
    namespace: str
    job_id: str
    group: str
    enabled: bool
    scaling: _job_pb2.Scaling
    create_index: int
    modify_index: int
    def __init__(self, id: _Optional[str] = ..., namespace: _Optional[str] = ..., job_id: _Optional[str] = ..., group: _Optional[str] = ..., enabled: _Optional[bool] = ..., scaling: _Optional[_Union[_job_pb2.Scaling, _Mapping]] = ..., create_index: _Optional[int] = ..., modify_index: _Optional[int] = ...) -> None: ...

class ListScalingPoliciesRequest(_message.Message):
    __slots__ = ("namespace", "job_id", "page", "read")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    PAGE_FIELD_NUMBER: _ClassVar[int]
    READ_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    job_id: str
    page: _common_pb2.Page
    read: _common_pb2.Read
    def __init__(self, namespace: _Optional[str] = ..., job_id: _Optional[str] = ..., page: _Optional[_Union[_common_pb2.Page, _Mapping]] = ..., read: _Optional[_Union[_common_pb2.Read, _Mapping]] = ...) -> None: ...

class ScalingPolicyList(_message.Message):
    __slots__ = ("policies", "next_token", "index")
    POLICIES_FIELD_NUMBER: _ClassVar[int]
    NEXT_TOKEN_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    policies: _containers.RepeatedCompositeFieldContainer[ScalingPolicy]
    next_token: str
    index: int
    def __init__(self, policies: _Optional[_Iterable[_Union[ScalingPolicy, _Mapping]]] = ..., next_token: _Optional[str] = ..., index: _Optional[int] = ...) -> None: ...

class ScalingPolicyResponse(_message.Message):
    __slots__ = ("policy", "index")
    POLICY_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    policy: ScalingPolicy
    index: int
    def __init__(self, policy: _Optional[_Union[ScalingPolicy, _Mapping]] = ..., index: _Optional[int] = ...) -> None: ...

class GroupScale(_message.Message):
    __slots__ = ("name", "desired", "placed", "running", "healthy", "unhealthy", "events")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DESIRED_FIELD_NUMBER: _ClassVar[int]
    PLACED_FIELD_NUMBER: _ClassVar[int]
    RUNNING_FIELD_NUMBER: _ClassVar[int]
    HEALTHY_FIELD_NUMBER: _ClassVar[int]
    UNHEALTHY_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    name: str
    desired: int
    placed: int
    running: int
    healthy: int
    unhealthy: int
    events: _containers.RepeatedCompositeFieldContainer[_job_pb2.ScalingEvent]
    def __init__(self, name: _Optional[str] = ..., desired: _Optional[int] = ..., placed: _Optional[int] = ..., running: _Optional[int] = ..., healthy: _Optional[int] = ..., unhealthy: _Optional[int] = ..., events: _Optional[_Iterable[_Union[_job_pb2.ScalingEvent, _Mapping]]] = ...) -> None: ...

class ScaleStatus(_message.Message):
    __slots__ = ("namespace", "job_id", "stopped", "groups", "job_create_index", "job_revision", "index")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    STOPPED_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    JOB_CREATE_INDEX_FIELD_NUMBER: _ClassVar[int]
    JOB_REVISION_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    job_id: str
    stopped: bool
    groups: _containers.RepeatedCompositeFieldContainer[GroupScale]
    job_create_index: int
    job_revision: int
    index: int
    def __init__(self, namespace: _Optional[str] = ..., job_id: _Optional[str] = ..., stopped: _Optional[bool] = ..., groups: _Optional[_Iterable[_Union[GroupScale, _Mapping]]] = ..., job_create_index: _Optional[int] = ..., job_revision: _Optional[int] = ..., index: _Optional[int] = ...) -> None: ...
