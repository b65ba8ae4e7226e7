from steppe_proto.v1 import placement_pb2 as _placement_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Refusal(_message.Message):
    __slots__ = ("rule", "nodes", "detail")
    RULE_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    rule: str
    nodes: int
    detail: str
    def __init__(self, rule: _Optional[str] = ..., nodes: _Optional[int] = ..., detail: _Optional[str] = ...) -> None: ...

class NearMiss(_message.Message):
    __slots__ = ("node_id", "node_name", "detail")
    NODE_ID_FIELD_NUMBER: _ClassVar[int]
    NODE_NAME_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    node_id: str
    node_name: str
    detail: str
    def __init__(self, node_id: _Optional[str] = ..., node_name: _Optional[str] = ..., detail: _Optional[str] = ...) -> None: ...

class GroupExplanation(_message.Message):
    __slots__ = ("group", "waiting", "refusals", "near_misses", "suggestion", "members_fitting")
    GROUP_FIELD_NUMBER: _ClassVar[int]
    WAITING_FIELD_NUMBER: _ClassVar[int]
    REFUSALS_FIELD_NUMBER: _ClassVar[int]
    NEAR_MISSES_FIELD_NUMBER: _ClassVar[int]
    SUGGESTION_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_FITTING_FIELD_NUMBER: _ClassVar[int]
    group: str
    waiting: int
    refusals: _containers.RepeatedCompositeFieldContainer[Refusal]
    near_misses: _containers.RepeatedCompositeFieldContainer[NearMiss]
    suggestion: str
    members_fitting: int
    def __init__(self, group: _Optional[str] = ..., waiting: _Optional[int] = ..., refusals: _Optional[_Iterable[_Union[Refusal, _Mapping]]] = ..., near_misses: _Optional[_Iterable[_Union[NearMiss, _Mapping]]] = ..., suggestion: _Optional[str] = ..., members_fitting: _Optional[int] = ...) -> None: ...

class Verdict(_message.Message):
    __slots__ = ("rule", "passed", "detail")
    RULE_FIELD_NUMBER: _ClassVar[int]
    PASSED_FIELD_NUMBER: _ClassVar[int]
    DETAIL_FIELD_NUMBER: _ClassVar[int]
    rule: str
    passed: bool
    detail: str
    def __init__(self, rule: _Optional[str] = ..., passed: _Optional[bool] = ..., detail: _Optional[str] = ...) -> None: ...

class NodeJudgement(_message.Message):
    __slots__ = ("group", "running", "verdicts", "score")
    GROUP_FIELD_NUMBER: _ClassVar[int]
    RUNNING_FIELD_NUMBER: _ClassVar[int]
    VERDICTS_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    group: str
    running: int
    verdicts: _containers.RepeatedCompositeFieldContainer[Verdict]
    score: _placement_pb2.Score
    def __init__(self, group: _Optional[str] = ..., running: _Optional[int] = ..., verdicts: _Optional[_Iterable[_Union[Verdict, _Mapping]]] = ..., score: _Optional[_Union[_placement_pb2.Score, _Mapping]] = ...) -> None: ...
