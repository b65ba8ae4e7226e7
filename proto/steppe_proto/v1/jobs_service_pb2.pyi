from google.protobuf import struct_pb2 as _struct_pb2
from steppe_proto.v1 import allocation_pb2 as _allocation_pb2
from steppe_proto.v1 import changes_pb2 as _changes_pb2
from steppe_proto.v1 import common_pb2 as _common_pb2
from steppe_proto.v1 import job_pb2 as _job_pb2
from steppe_proto.v1 import placement_pb2 as _placement_pb2
from steppe_proto.v1 import queue_pb2 as _queue_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class SubmitJobRequest(_message.Message):
    __slots__ = ("job", "source", "check_index", "preserve_counts", "eval_priority", "request_id", "preserve_resources")
    JOB_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    CHECK_INDEX_FIELD_NUMBER: _ClassVar[int]
    PRESERVE_COUNTS_FIELD_NUMBER: _ClassVar[int]
    EVAL_PRIORITY_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    PRESERVE_RESOURCES_FIELD_NUMBER: _ClassVar[int]
    job: _job_pb2.Job
    source: _job_pb2.JobSource
    check_index: int
    preserve_counts: bool
    eval_priority: int
    request_id: str
    preserve_resources: bool
    def __init__(self, job: _Optional[_Union[_job_pb2.Job, _Mapping]] = ..., source: _Optional[_Union[_job_pb2.JobSource, _Mapping]] = ..., check_index: _Optional[int] = ..., preserve_counts: _Optional[bool] = ..., eval_priority: _Optional[int] = ..., request_id: _Optional[str] = ..., preserve_resources: _Optional[bool] = ...) -> None: ...

class ValidatedJob(_message.Message):
    __slots__ = ("job", "warnings")
    JOB_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    job: _job_pb2.Job
    warnings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, job: _Optional[_Union[_job_pb2.Job, _Mapping]] = ..., warnings: _Optional[_Iterable[str]] = ...) -> None: ...

class JobPlan(_message.Message):
    __slots__ = ("diff", "work", "failures", "preempted", "next_launch", "check_index", "warnings", "index", "order", "queued")
    class WorkEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _placement_pb2.GroupWork
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_placement_pb2.GroupWork, _Mapping]] = ...) -> None: ...
    class FailuresEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: _placement_pb2.PlacementMetrics
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[_placement_pb2.PlacementMetrics, _Mapping]] = ...) -> None: ...
    DIFF_FIELD_NUMBER: _ClassVar[int]
    WORK_FIELD_NUMBER: _ClassVar[int]
    FAILURES_FIELD_NUMBER: _ClassVar[int]
    PREEMPTED_FIELD_NUMBER: _ClassVar[int]
    NEXT_LAUNCH_FIELD_NUMBER: _ClassVar[int]
    CHECK_INDEX_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    ORDER_FIELD_NUMBER: _ClassVar[int]
    QUEUED_FIELD_NUMBER: _ClassVar[int]
    diff: _changes_pb2.BlockDiff
    work: _containers.MessageMap[str, _placement_pb2.GroupWork]
    failures: _containers.MessageMap[str, _placement_pb2.PlacementMetrics]
    preempted: _containers.RepeatedCompositeFieldContainer[_allocation_pb2.Allocation]
    next_launch: int
    check_index: int
    warnings: _containers.RepeatedScalarFieldContainer[str]
    index: int
    order: _containers.RepeatedScalarFieldContainer[str]
    queued: _queue_pb2.QueuedJob
    def __init__(self, diff: _Optional[_Union[_changes_pb2.BlockDiff, _Mapping]] = ..., work: _Optional[_Mapping[str, _placement_pb2.GroupWork]] = ..., failures: _Optional[_Mapping[str, _placement_pb2.PlacementMetrics]] = ..., preempted: _Optional[_Iterable[_Union[_allocation_pb2.Allocation, _Mapping]]] = ..., next_launch: _Optional[int] = ..., check_index: _Optional[int] = ..., warnings: _Optional[_Iterable[str]] = ..., index: _Optional[int] = ..., order: _Optional[_Iterable[str]] = ..., queued: _Optional[_Union[_queue_pb2.QueuedJob, _Mapping]] = ...) -> None: ...

class StopJobRequest(_message.Message):
    __slots__ = ("id", "namespace", "purge", "no_shutdown_delay", "eval_priority", "request_id", "runs", "unless_placed")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    PURGE_FIELD_NUMBER: _ClassVar[int]
    NO_SHUTDOWN_DELAY_FIELD_NUMBER: _ClassVar[int]
    EVAL_PRIORITY_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    RUNS_FIELD_NUMBER: _ClassVar[int]
    UNLESS_PLACED_FIELD_NUMBER: _ClassVar[int]
    id: str
    namespace: str
    purge: bool
    no_shutdown_delay: bool
    eval_priority: int
    request_id: str
    runs: bool
    unless_placed: bool
    def __init__(self, id: _Optional[str] = ..., namespace: _Optional[str] = ..., purge: _Optional[bool] = ..., no_shutdown_delay: _Optional[bool] = ..., eval_priority: _Optional[int] = ..., request_id: _Optional[str] = ..., runs: _Optional[bool] = ..., unless_placed: _Optional[bool] = ...) -> None: ...

class EvaluateJobRequest(_message.Message):
    __slots__ = ("id", "namespace", "force_reschedule", "request_id")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    FORCE_RESCHEDULE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    namespace: str
    force_reschedule: bool
    request_id: str
    def __init__(self, id: _Optional[str] = ..., namespace: _Optional[str] = ..., force_reschedule: _Optional[bool] = ..., request_id: _Optional[str] = ...) -> None: ...

class RevertJobRequest(_message.Message):
    __slots__ = ("id", "namespace", "version", "check_version", "request_id")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    CHECK_VERSION_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    namespace: str
    version: int
    check_version: int
    request_id: str
    def __init__(self, id: _Optional[str] = ..., namespace: _Optional[str] = ..., version: _Optional[int] = ..., check_version: _Optional[int] = ..., request_id: _Optional[str] = ...) -> None: ...

class TagJobRequest(_message.Message):
    __slots__ = ("id", "namespace", "name", "version", "description", "unset", "request_id")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    UNSET_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    namespace: str
    name: str
    version: int
    description: str
    unset: bool
    request_id: str
    def __init__(self, id: _Optional[str] = ..., namespace: _Optional[str] = ..., name: _Optional[str] = ..., version: _Optional[int] = ..., description: _Optional[str] = ..., unset: _Optional[bool] = ..., request_id: _Optional[str] = ...) -> None: ...

class ScaleJobRequest(_message.Message):
    __slots__ = ("id", "namespace", "group", "count", "message", "check_index", "request_id", "event_only", "error", "meta")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    CHECK_INDEX_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    EVENT_ONLY_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    META_FIELD_NUMBER: _ClassVar[int]
    id: str
    namespace: str
    group: str
    count: int
    message: str
    check_index: int
    request_id: str
    event_only: bool
    error: bool
    meta: _struct_pb2.Struct
    def __init__(self, id: _Optional[str] = ..., namespace: _Optional[str] = ..., group: _Optional[str] = ..., count: _Optional[int] = ..., message: _Optional[str] = ..., check_index: _Optional[int] = ..., request_id: _Optional[str] = ..., event_only: _Optional[bool] = ..., error: _Optional[bool] = ..., meta: _Optional[_Union[_struct_pb2.Struct, _Mapping]] = ...) -> None: ...

class LaunchJobRequest(_message.Message):
    __slots__ = ("id", "namespace", "request_id")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    namespace: str
    request_id: str
    def __init__(self, id: _Optional[str] = ..., namespace: _Optional[str] = ..., request_id: _Optional[str] = ...) -> None: ...

class DispatchJobRequest(_message.Message):
    __slots__ = ("id", "namespace", "meta", "payload", "idempotency_token", "id_prefix", "priority", "request_id")
    class MetaEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    META_FIELD_NUMBER: _ClassVar[int]
    PAYLOAD_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_TOKEN_FIELD_NUMBER: _ClassVar[int]
    ID_PREFIX_FIELD_NUMBER: _ClassVar[int]
    PRIORITY_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    namespace: str
    meta: _containers.ScalarMap[str, str]
    payload: bytes
    idempotency_token: str
    id_prefix: str
    priority: int
    request_id: str
    def __init__(self, id: _Optional[str] = ..., namespace: _Optional[str] = ..., meta: _Optional[_Mapping[str, str]] = ..., payload: _Optional[bytes] = ..., idempotency_token: _Optional[str] = ..., id_prefix: _Optional[str] = ..., priority: _Optional[int] = ..., request_id: _Optional[str] = ...) -> None: ...

class JobResponse(_message.Message):
    __slots__ = ("job", "index")
    JOB_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    job: _job_pb2.StoredJob
    index: int
    def __init__(self, job: _Optional[_Union[_job_pb2.StoredJob, _Mapping]] = ..., index: _Optional[int] = ...) -> None: ...

class JobSummaryResponse(_message.Message):
    __slots__ = ("summary", "index")
    SUMMARY_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    summary: _job_pb2.JobSummary
    index: int
    def __init__(self, summary: _Optional[_Union[_job_pb2.JobSummary, _Mapping]] = ..., index: _Optional[int] = ...) -> None: ...

class JobList(_message.Message):
    __slots__ = ("jobs", "summaries", "next_token", "index")
    JOBS_FIELD_NUMBER: _ClassVar[int]
    SUMMARIES_FIELD_NUMBER: _ClassVar[int]
    NEXT_TOKEN_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    jobs: _containers.RepeatedCompositeFieldContainer[_job_pb2.StoredJob]
    summaries: _containers.RepeatedCompositeFieldContainer[_job_pb2.JobSummary]
    next_token: str
    index: int
    def __init__(self, jobs: _Optional[_Iterable[_Union[_job_pb2.StoredJob, _Mapping]]] = ..., summaries: _Optional[_Iterable[_Union[_job_pb2.JobSummary, _Mapping]]] = ..., next_token: _Optional[str] = ..., index: _Optional[int] = ...) -> None: ...

class JobVersionsRequest(_message.Message):
    __slots__ = ("id", "namespace", "diffs", "read")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    DIFFS_FIELD_NUMBER: _ClassVar[int]
    READ_FIELD_NUMBER: _ClassVar[int]
    id: str
    namespace: str
    diffs: bool
    read: _common_pb2.Read
    def __init__(self, id: _Optional[str] = ..., namespace: _Optional[str] = ..., diffs: _Optional[bool] = ..., read: _Optional[_Union[_common_pb2.Read, _Mapping]] = ...) -> None: ...

class JobVersions(_message.Message):
    __slots__ = ("versions", "diffs", "index")
    VERSIONS_FIELD_NUMBER: _ClassVar[int]
    DIFFS_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    versions: _containers.RepeatedCompositeFieldContainer[_job_pb2.StoredJob]
    diffs: _containers.RepeatedCompositeFieldContainer[_changes_pb2.BlockDiff]
    index: int
    def __init__(self, versions: _Optional[_Iterable[_Union[_job_pb2.StoredJob, _Mapping]]] = ..., diffs: _Optional[_Iterable[_Union[_changes_pb2.BlockDiff, _Mapping]]] = ..., index: _Optional[int] = ...) -> None: ...

class RetryJobRequest(_message.Message):
    __slots__ = ("id", "namespace", "job", "source", "request_id")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    JOB_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    namespace: str
    job: _job_pb2.Job
    source: _job_pb2.JobSource
    request_id: str
    def __init__(self, id: _Optional[str] = ..., namespace: _Optional[str] = ..., job: _Optional[_Union[_job_pb2.Job, _Mapping]] = ..., source: _Optional[_Union[_job_pb2.JobSource, _Mapping]] = ..., request_id: _Optional[str] = ...) -> None: ...
