from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Score(_message.Message):
    __slots__ = ("final", "fit", "same_group", "reschedule", "affinity", "spread", "other_terms")
    class OtherTermsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: float
        def __init__(self, key: _Optional[str] = ..., value: _Optional[float] = ...) -> None: ...
    FINAL_FIELD_NUMBER: _ClassVar[int]
    FIT_FIELD_NUMBER: _ClassVar[int]
    SAME_GROUP_FIELD_NUMBER: _ClassVar[int]
    RESCHEDULE_FIELD_NUMBER: _ClassVar[int]
    AFFINITY_FIELD_NUMBER: _ClassVar[int]
    SPREAD_FIELD_NUMBER: _ClassVar[int]
    OTHER_TERMS_FIELD_NUMBER: _ClassVar[int]
    final: float
    fit: float
    same_group: float
    reschedule: float
    affinity: float
    spread: float
    other_terms: _containers.ScalarMap[str, float]
    def __init__(self, final: _Optional[float] = ..., fit: _Optional[float] = ..., same_group: _Optional[float] = ..., reschedule: _Optional[float] = ..., affinity: _Optional[float] = ..., spread: _Optional[float] = ..., other_terms: _Optional[_Mapping[str, float]] = ...) -> None: ...

class PlacementMetrics(_message.Message):
    __slots__ = ("nodes_in_pool", "nodes_evaluated", "nodes_filtered", "nodes_exhausted", "nodes_available", "class_filtered", "constraint_filtered", "class_exhausted", "dimension_exhausted", "unplaced", "chosen_by", "members_fitting", "quota", "quota_exhausted")
    class NodesAvailableEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class ClassFilteredEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class ConstraintFilteredEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class ClassExhaustedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    class DimensionExhaustedEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    NODES_IN_POOL_FIELD_NUMBER: _ClassVar[int]
    NODES_EVALUATED_FIELD_NUMBER: _ClassVar[int]
    NODES_FILTERED_FIELD_NUMBER: _ClassVar[int]
    NODES_EXHAUSTED_FIELD_NUMBER: _ClassVar[int]
    NODES_AVAILABLE_FIELD_NUMBER: _ClassVar[int]
    CLASS_FILTERED_FIELD_NUMBER: _ClassVar[int]
    CONSTRAINT_FILTERED_FIELD_NUMBER: _ClassVar[int]
    CLASS_EXHAUSTED_FIELD_NUMBER: _ClassVar[int]
    DIMENSION_EXHAUSTED_FIELD_NUMBER: _ClassVar[int]
    UNPLACED_FIELD_NUMBER: _ClassVar[int]
    CHOSEN_BY_FIELD_NUMBER: _ClassVar[int]
    MEMBERS_FITTING_FIELD_NUMBER: _ClassVar[int]
    QUOTA_FIELD_NUMBER: _ClassVar[int]
    QUOTA_EXHAUSTED_FIELD_NUMBER: _ClassVar[int]
    nodes_in_pool: int
    nodes_evaluated: int
    nodes_filtered: int
    nodes_exhausted: int
    nodes_available: _containers.ScalarMap[str, int]
    class_filtered: _containers.ScalarMap[str, int]
    constraint_filtered: _containers.ScalarMap[str, int]
    class_exhausted: _containers.ScalarMap[str, int]
    dimension_exhausted: _containers.ScalarMap[str, int]
    unplaced: int
    chosen_by: str
    members_fitting: int
    quota: str
    quota_exhausted: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, nodes_in_pool: _Optional[int] = ..., nodes_evaluated: _Optional[int] = ..., nodes_filtered: _Optional[int] = ..., nodes_exhausted: _Optional[int] = ..., nodes_available: _Optional[_Mapping[str, int]] = ..., class_filtered: _Optional[_Mapping[str, int]] = ..., constraint_filtered: _Optional[_Mapping[str, int]] = ..., class_exhausted: _Optional[_Mapping[str, int]] = ..., dimension_exhausted: _Optional[_Mapping[str, int]] = ..., unplaced: _Optional[int] = ..., chosen_by: _Optional[str] = ..., members_fitting: _Optional[int] = ..., quota: _Optional[str] = ..., quota_exhausted: _Optional[_Iterable[str]] = ...) -> None: ...

class WaitingGroup(_message.Message):
    __slots__ = ("name", "job_revision", "canary", "replacing", "datacenters", "starts_first")
    NAME_FIELD_NUMBER: _ClassVar[int]
    JOB_REVISION_FIELD_NUMBER: _ClassVar[int]
    CANARY_FIELD_NUMBER: _ClassVar[int]
    REPLACING_FIELD_NUMBER: _ClassVar[int]
    DATACENTERS_FIELD_NUMBER: _ClassVar[int]
    STARTS_FIRST_FIELD_NUMBER: _ClassVar[int]
    name: str
    job_revision: int
    canary: bool
    replacing: bool
    datacenters: _containers.RepeatedScalarFieldContainer[str]
    starts_first: bool
    def __init__(self, name: _Optional[str] = ..., job_revision: _Optional[int] = ..., canary: _Optional[bool] = ..., replacing: _Optional[bool] = ..., datacenters: _Optional[_Iterable[str]] = ..., starts_first: _Optional[bool] = ...) -> None: ...

class Blockage(_message.Message):
    __slots__ = ("class_eligibility", "escaped", "groups")
    class ClassEligibilityEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: bool
        def __init__(self, key: _Optional[str] = ..., value: _Optional[bool] = ...) -> None: ...
    CLASS_ELIGIBILITY_FIELD_NUMBER: _ClassVar[int]
    ESCAPED_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    class_eligibility: _containers.ScalarMap[str, bool]
    escaped: bool
    groups: _containers.RepeatedCompositeFieldContainer[WaitingGroup]
    def __init__(self, class_eligibility: _Optional[_Mapping[str, bool]] = ..., escaped: _Optional[bool] = ..., groups: _Optional[_Iterable[_Union[WaitingGroup, _Mapping]]] = ...) -> None: ...

class GroupWork(_message.Message):
    __slots__ = ("place", "stop", "migrate", "in_place", "destructive", "canary", "preemptions", "ignore", "rerun")
    PLACE_FIELD_NUMBER: _ClassVar[int]
    STOP_FIELD_NUMBER: _ClassVar[int]
    MIGRATE_FIELD_NUMBER: _ClassVar[int]
    IN_PLACE_FIELD_NUMBER: _ClassVar[int]
    DESTRUCTIVE_FIELD_NUMBER: _ClassVar[int]
    CANARY_FIELD_NUMBER: _ClassVar[int]
    PREEMPTIONS_FIELD_NUMBER: _ClassVar[int]
    IGNORE_FIELD_NUMBER: _ClassVar[int]
    RERUN_FIELD_NUMBER: _ClassVar[int]
    place: int
    stop: int
    migrate: int
    in_place: int
    destructive: int
    canary: int
    preemptions: int
    ignore: int
    rerun: int
    def __init__(self, place: _Optional[int] = ..., stop: _Optional[int] = ..., migrate: _Optional[int] = ..., in_place: _Optional[int] = ..., destructive: _Optional[int] = ..., canary: _Optional[int] = ..., preemptions: _Optional[int] = ..., ignore: _Optional[int] = ..., rerun: _Optional[int] = ...) -> None: ...
