from steppe_proto.v1 import common_pb2 as _common_pb2
from steppe_proto.v1 import quota_pb2 as _quota_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class PutQuotaRequest(_message.Message):
    __slots__ = ("quota", "request_id")
    QUOTA_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    quota: _quota_pb2.Quota
    request_id: str
    def __init__(self, quota: _Optional[_Union[_quota_pb2.Quota, _Mapping]] = ..., request_id: _Optional[str] = ...) -> None: ...

class QuotaList(_message.Message):
    __slots__ = ("quotas", "next_token", "index")
    QUOTAS_FIELD_NUMBER: _ClassVar[int]
    NEXT_TOKEN_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    quotas: _containers.RepeatedCompositeFieldContainer[_quota_pb2.Quota]
    next_token: str
    index: int
    def __init__(self, quotas: _Optional[_Iterable[_Union[_quota_pb2.Quota, _Mapping]]] = ..., next_token: _Optional[str] = ..., index: _Optional[int] = ...) -> None: ...

class QuotaUsageList(_message.Message):
    __slots__ = ("usages", "next_token", "index")
    USAGES_FIELD_NUMBER: _ClassVar[int]
    NEXT_TOKEN_FIELD_NUMBER: _ClassVar[int]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    usages: _containers.RepeatedCompositeFieldContainer[_quota_pb2.QuotaUsage]
    next_token: str
    index: int
    def __init__(self, usages: _Optional[_Iterable[_Union[_quota_pb2.QuotaUsage, _Mapping]]] = ..., next_token: _Optional[str] = ..., index: _Optional[int] = ...) -> None: ...
