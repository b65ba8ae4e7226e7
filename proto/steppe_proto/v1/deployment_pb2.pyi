from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class GroupRollout(_message.Message):
    __slots__ = ("desired_total", "desired_canaries", "placed", "healthy", "unhealthy", "placed_canaries", "promoted", "auto_promote", "auto_revert", "progress_deadline", "require_progress_by", "standing")
    DESIRED_TOTAL_FIELD_NUMBER: _ClassVar[int]
    DESIRED_CANARIES_FIELD_NUMBER: _ClassVar[int]
    PLACED_FIELD_NUMBER: _ClassVar[int]
    HEALTHY_FIELD_NUMBER: _ClassVar[int]
    UNHEALTHY_FIELD_NUMBER: _ClassVar[int]
    PLACED_CANARIES_FIELD_NUMBER: _ClassVar[int]
    PROMOTED_FIELD_NUMBER: _ClassVar[int]
    AUTO_PROMOTE_FIELD_NUMBER: _ClassVar[int]
    AUTO_REVERT_FIELD_NUMBER: _ClassVar[int]
    PROGRESS_DEADLINE_FIELD_NUMBER: _ClassVar[int]
    REQUIRE_PROGRESS_BY_FIELD_NUMBER: _ClassVar[int]
    STANDING_FIELD_NUMBER: _ClassVar[int]
    desired_total: int
    desired_canaries: int
    placed: int
    healthy: int
    unhealthy: int
    placed_canaries: _containers.RepeatedScalarFieldContainer[str]
    promoted: bool
    auto_promote: bool
    auto_revert: bool
    progress_deadline: int
    require_progress_by: int
    standing: int
    def __init__(self, desired_total: _Optional[int] = ..., desired_canaries: _Optional[int] = ..., placed: _Optional[int] = ..., healthy: _Optional[int] = ..., unhealthy: _Optional[int] = ..., placed_canaries: _Optional[_Iterable[str]] = ..., promoted: _Optional[bool] = ..., auto_promote: _Optional[bool] = ..., auto_revert: _Optional[bool] = ..., progress_deadline: _Optional[int] = ..., require_progress_by: _Optional[int] = ..., standing: _Optional[int] = ...) -> None: ...

class Deployment(_message.Message):
    __slots__ = ("id", "namespace", "job_id", "job_version", "job_revision", "job_create_index", "status", "status_description", "groups", "create_time", "modify_time", "create_index", "modify_index")
    class GroupsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: GroupRollout
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[GroupRollout, _Mapping]] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    JOB_VERSION_FIELD_NUMBER: _ClassVar[int]
    JOB_REVISION_FIELD_NUMBER: _ClassVar[int]
    JOB_CREATE_INDEX_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    STATUS_DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    CREATE_TIME_FIELD_NUMBER: _ClassVar[int]
    MODIFY_TIME_FIELD_NUMBER: _ClassVar[int]
    CREATE_INDEX_FIELD_NUMBER: _ClassVar[int]
    MODIFY_INDEX_FIELD_NUMBER: _ClassVar[int]
    id: str
    namespace: str
    job_id: str
    job_version: int
    job_revision: int
    job_create_index: int
    status: str
    status_description: str
    groups: _containers.MessageMap[str, GroupRollout]
    create_time: int
    modify_time: int
    create_index: int
    modify_index: int
    def __init__(self, id: _Optional[str] = ..., namespace: _Optional[str] = ..., job_id: _Optional[str] = ..., job_version: _Optional[int] = ..., job_revision: _Optional[int] = ..., job_create_index: _Optional[int] = ..., status: _Optional[str] = ..., status_description: _Optional[str] = ..., groups: _Optional[_Mapping[str, GroupRollout]] = ..., create_time: _Optional[int] = ..., modify_time: _Optional[int] = ..., create_index: _Optional[int] = ..., modify_index: _Optional[int] = ...) -> None: ...
