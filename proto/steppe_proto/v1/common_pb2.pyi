from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Read(_message.Message):
    __slots__ = ("index", "wait", "stale")
    INDEX_FIELD_NUMBER: _ClassVar[int]
    WAIT_FIELD_NUMBER: _ClassVar[int]
    STALE_FIELD_NUMBER: _ClassVar[int]
    index: int
    wait: int
    stale: bool
    def __init__(self, index: _Optional[int] = ..., wait: _Optional[int] = ..., stale: _Optional[bool] = ...) -> None: ...

class Page(_message.Message):
    __slots__ = ("prefix", "limit", "token", "reverse")
    PREFIX_FIELD_NUMBER: _ClassVar[int]
    LIMIT_FIELD_NUMBER: _ClassVar[int]
    TOKEN_FIELD_NUMBER: _ClassVar[int]
    REVERSE_FIELD_NUMBER: _ClassVar[int]
    prefix: str
    limit: int
    token: str
    reverse: bool
    def __init__(self, prefix: _Optional[str] = ..., limit: _Optional[int] = ..., token: _Optional[str] = ..., reverse: _Optional[bool] = ...) -> None: ...

class Empty(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GetRequest(_message.Message):
    __slots__ = ("id", "namespace", "read", "all")
    ID_FIELD_NUMBER: _ClassVar[int]
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    READ_FIELD_NUMBER: _ClassVar[int]
    ALL_FIELD_NUMBER: _ClassVar[int]
    id: str
    namespace: str
    read: Read
    all: bool
    def __init__(self, id: _Optional[str] = ..., namespace: _Optional[str] = ..., read: _Optional[_Union[Read, _Mapping]] = ..., all: _Optional[bool] = ...) -> None: ...

class ListRequest(_message.Message):
    __slots__ = ("namespace", "page", "read", "all")
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    PAGE_FIELD_NUMBER: _ClassVar[int]
    READ_FIELD_NUMBER: _ClassVar[int]
    ALL_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    page: Page
    read: Read
    all: bool
    def __init__(self, namespace: _Optional[str] = ..., page: _Optional[_Union[Page, _Mapping]] = ..., read: _Optional[_Union[Read, _Mapping]] = ..., all: _Optional[bool] = ...) -> None: ...

class DeleteRequest(_message.Message):
    __slots__ = ("id", "request_id")
    ID_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    request_id: str
    def __init__(self, id: _Optional[str] = ..., request_id: _Optional[str] = ...) -> None: ...

class Written(_message.Message):
    __slots__ = ("index", "eval_ids", "job_id", "job_revision", "job_version", "warnings")
    INDEX_FIELD_NUMBER: _ClassVar[int]
    EVAL_IDS_FIELD_NUMBER: _ClassVar[int]
    JOB_ID_FIELD_NUMBER: _ClassVar[int]
    JOB_REVISION_FIELD_NUMBER: _ClassVar[int]
    JOB_VERSION_FIELD_NUMBER: _ClassVar[int]
    WARNINGS_FIELD_NUMBER: _ClassVar[int]
    index: int
    eval_ids: _containers.RepeatedScalarFieldContainer[str]
    job_id: str
    job_revision: int
    job_version: int
    warnings: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, index: _Optional[int] = ..., eval_ids: _Optional[_Iterable[str]] = ..., job_id: _Optional[str] = ..., job_revision: _Optional[int] = ..., job_version: _Optional[int] = ..., warnings: _Optional[_Iterable[str]] = ...) -> None: ...
