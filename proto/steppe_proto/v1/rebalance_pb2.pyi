from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class RebalanceMove(_message.Message):
    __slots__ = ("namespace", "job_id", "group", "index", "from_node_id", "to_node_id", "from_node_name", "to_node_name", "reason", "status", "description", "alloc_id")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    FROM_NODE_ID_FIELD_NUMBER: _ClassVar[int]
    TO_NODE_ID_FIELD_NUMBER: _ClassVar[int]
    FROM_NODE_NAME_FIELD_NUMBER: _ClassVar[int]
    TO_NODE_NAME_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    ALLOC_ID_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    job_id: str
    group: str
    index: int
    from_node_id: str
    to_node_id: str
    from_node_name: str
    to_node_name: str
    reason: str
    status: str
    description: str
    alloc_id: str
    def __init__(self, namespace: _Optional[str] = ..., job_id: _Optional[str] = ..., group: _Optional[str] = ..., index: _Optional[int] = ..., from_node_id: _Optional[str] = ..., to_node_id: _Optional[str] = ..., from_node_name: _Optional[str] = ..., to_node_name: _Optional[str] = ..., reason: _Optional[str] = ..., status: _Optional[str] = ..., description: _Optional[str] = ..., alloc_id: _Optional[str] = ...) -> None: ...

class UnmovedGroup(_message.Message):
    __slots__ = ("namespace", "job_id", "group", "reason")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    job_id: str
    group: str
    reason: str
    def __init__(self, namespace: _Optional[str] = ..., job_id: _Optional[str] = ..., group: _Optional[str] = ..., reason: _Optional[str] = ...) -> None: ...

class Rebalance(_message.Message):
    __slots__ = ("id", "compact", "status", "moves", "automatic", "job_revision", "failures", "create_time", "modify_time", "create_index", "modify_index")
    ID_FIELD_NUMBER: _ClassVar[int]
    COMPACT_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    MOVES_FIELD_NUMBER: _ClassVar[int]
    AUTOMATIC_FIELD_NUMBER: _ClassVar[int]
    JOB_REVISION_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    CREATE_TIME_FIELD_NUMBER: _ClassVar[int]
    MODIFY_TIME_FIELD_NUMBER: _ClassVar[int]
    CREATE_INDEX_FIELD_NUMBER: _ClassVar[int]
    MODIFY_INDEX_FIELD_NUMBER: _ClassVar[int]
    id: str
    compact: bool
    status: str
    moves: _containers.RepeatedCompositeFieldContainer[RebalanceMove]
    automatic: bool
    job_revision: int
    failures: int
    create_time: int
    modify_time: int
    create_index: int
    modify_index: int
    def __init__(self, id: _Optional[str] = ..., compact: _Optional[bool] = ..., status: _Optional[str] = ..., moves: _Optional[_Iterable[_Union[RebalanceMove, _Mapping]]] = ..., automatic: _Optional[bool] = ..., job_revision: _Optional[int] = ..., failures: _Optional[int] = ..., create_time: _Optional[int] = ..., modify_time: _Optional[int] = ..., create_index: _Optional[int] = ..., modify_index: _Optional[int] = ...) -> None: ...
