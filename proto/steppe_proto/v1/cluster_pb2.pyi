from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class NamespaceCapabilities(_message.Message):
    __slots__ = ("enabled_task_drivers", "disabled_task_drivers", "enabled_network_modes", "disabled_network_modes")
    ENABLED_TASK_DRIVERS_FIELD_NUMBER: _ClassVar[int]
    DISABLED_TASK_DRIVERS_FIELD_NUMBER: _ClassVar[int]
    ENABLED_NETWORK_MODES_FIELD_NUMBER: _ClassVar[int]
    DISABLED_NETWORK_MODES_FIELD_NUMBER: _ClassVar[int]
    enabled_task_drivers: _containers.RepeatedScalarFieldContainer[str]
    disabled_task_drivers: _containers.RepeatedScalarFieldContainer[str]
    enabled_network_modes: _containers.RepeatedScalarFieldContainer[str]
    disabled_network_modes: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, enabled_task_drivers: _Optional[_Iterable[str]] = ..., disabled_task_drivers: _Optional[_Iterable[str]] = ..., enabled_network_modes: _Optional[_Iterable[str]] = ..., disabled_network_modes: _Optional[_Iterable[str]] = ...) -> None: ...

class HostAccess(_message.Message):
    __slots__ = ("allowed",)
    ALLOWED_FIELD_NUMBER: _ClassVar[int]
    allowed: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, allowed: _Optional[_Iterable[str]] = ...) -> None: ...

class Namespace(_message.Message):
    __slots__ = ("name", "description", "meta", "create_index", "modify_index", "capabilities", "host_access", "quota", "weight", "guarantee")
    class MetaEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    META_FIELD_NUMBER: _ClassVar[int]
    CREATE_INDEX_FIELD_NUMBER: _ClassVar[int]
    MODIFY_INDEX_FIELD_NUMBER: _ClassVar[int]
    CAPABILITIES_FIELD_NUMBER: _ClassVar[int]
    HOST_ACCESS_FIELD_NUMBER: _ClassVar[int]
    QUOTA_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    GUARANTEE_FIELD_NUMBER: _ClassVar[int]
    name: str
    description: str
    meta: _containers.ScalarMap[str, str]
    create_index: int
    modify_index: int
    capabilities: NamespaceCapabilities
    host_access: HostAccess
    quota: str
    weight: int
    guarantee: Guarantee
    def __init__(self, name: _Optional[str] = ..., description: _Optional[str] = ..., meta: _Optional[_Mapping[str, str]] = ..., create_index: _Optional[int] = ..., modify_index: _Optional[int] = ..., capabilities: _Optional[_Union[NamespaceCapabilities, _Mapping]] = ..., host_access: _Optional[_Union[HostAccess, _Mapping]] = ..., quota: _Optional[str] = ..., weight: _Optional[int] = ..., guarantee: _Optional[_Union[Guarantee, _Mapping]] = ...) -> None: ...

class Guarantee(_message.Message):
    __slots__ = ("cpu", "memory_mb", "gpus")
    CPU_FIELD_NUMBER: _ClassVar[int]
    MEMORY_MB_FIELD_NUMBER: _ClassVar[int]
    GPUS_FIELD_NUMBER: _ClassVar[int]
    cpu: int
    memory_mb: int
    gpus: int
    def __init__(self, cpu: _Optional[int] = ..., memory_mb: _Optional[int] = ..., gpus: _Optional[int] = ...) -> None: ...

class NodePool(_message.Message):
    __slots__ = ("name", "description", "meta", "create_index", "modify_index")
    class MetaEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    META_FIELD_NUMBER: _ClassVar[int]
    CREATE_INDEX_FIELD_NUMBER: _ClassVar[int]
    MODIFY_INDEX_FIELD_NUMBER: _ClassVar[int]
    name: str
    description: str
    meta: _containers.ScalarMap[str, str]
    create_index: int
    modify_index: int
    def __init__(self, name: _Optional[str] = ..., description: _Optional[str] = ..., meta: _Optional[_Mapping[str, str]] = ..., create_index: _Optional[int] = ..., modify_index: _Optional[int] = ...) -> None: ...

class SchedulerConfig(_message.Message):
    __slots__ = ("algorithm", "preempt_system", "preempt_sysbatch", "preempt_service", "preempt_batch", "memory_oversubscription", "reject_job_registration", "pause_eval_broker", "create_index", "modify_index")
    ALGORITHM_FIELD_NUMBER: _ClassVar[int]
    PREEMPT_SYSTEM_FIELD_NUMBER: _ClassVar[int]
    PREEMPT_SYSBATCH_FIELD_NUMBER: _ClassVar[int]
    PREEMPT_SERVICE_FIELD_NUMBER: _ClassVar[int]
    PREEMPT_BATCH_FIELD_NUMBER: _ClassVar[int]
    MEMORY_OVERSUBSCRIPTION_FIELD_NUMBER: _ClassVar[int]
    REJECT_JOB_REGISTRATION_FIELD_NUMBER: _ClassVar[int]
    PAUSE_EVAL_BROKER_FIELD_NUMBER: _ClassVar[int]
    CREATE_INDEX_FIELD_NUMBER: _ClassVar[int]
    MODIFY_INDEX_FIELD_NUMBER: _ClassVar[int]
    algorithm: str
    preempt_system: bool
    preempt_sysbatch: bool
    preempt_service: bool
    preempt_batch: bool
    memory_oversubscription: bool
    reject_job_registration: bool
    pause_eval_broker: bool
    create_index: int
    modify_index: int
    def __init__(self, algorithm: _Optional[str] = ..., preempt_system: _Optional[bool] = ..., preempt_sysbatch: _Optional[bool] = ..., preempt_service: _Optional[bool] = ..., preempt_batch: _Optional[bool] = ..., memory_oversubscription: _Optional[bool] = ..., reject_job_registration: _Optional[bool] = ..., pause_eval_broker: _Optional[bool] = ..., create_index: _Optional[int] = ..., modify_index: _Optional[int] = ...) -> None: ...

class VariableLock(_message.Message):
    __slots__ = ("id", "ttl", "delay", "expires")
    ID_FIELD_NUMBER: _ClassVar[int]
    TTL_FIELD_NUMBER: _ClassVar[int]
    DELAY_FIELD_NUMBER: _ClassVar[int]
    EXPIRES_FIELD_NUMBER: _ClassVar[int]
    id: str
    ttl: int
    delay: int
    expires: int
    def __init__(self, id: _Optional[str] = ..., ttl: _Optional[int] = ..., delay: _Optional[int] = ..., expires: _Optional[int] = ...) -> None: ...

class Variable(_message.Message):
    __slots__ = ("namespace", "path", "items", "lock", "sealed", "create_time", "modify_time", "create_index", "modify_index")
    class ItemsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    NAMESPACE_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    ITEMS_FIELD_NUMBER: _ClassVar[int]
    LOCK_FIELD_NUMBER: _ClassVar[int]
    SEALED_FIELD_NUMBER: _ClassVar[int]
    CREATE_TIME_FIELD_NUMBER: _ClassVar[int]
    MODIFY_TIME_FIELD_NUMBER: _ClassVar[int]
    CREATE_INDEX_FIELD_NUMBER: _ClassVar[int]
    MODIFY_INDEX_FIELD_NUMBER: _ClassVar[int]
    namespace: str
    path: str
    items: _containers.ScalarMap[str, str]
    lock: VariableLock
    sealed: bytes
    create_time: int
    modify_time: int
    create_index: int
    modify_index: int
    def __init__(self, namespace: _Optional[str] = ..., path: _Optional[str] = ..., items: _Optional[_Mapping[str, str]] = ..., lock: _Optional[_Union[VariableLock, _Mapping]] = ..., sealed: _Optional[bytes] = ..., create_time: _Optional[int] = ..., modify_time: _Optional[int] = ..., create_index: _Optional[int] = ..., modify_index: _Optional[int] = ...) -> None: ...

class Server(_message.Message):
    __slots__ = ("id", "name", "address", "voter", "leader", "alive", "tags")
    class TagsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    VOTER_FIELD_NUMBER: _ClassVar[int]
    LEADER_FIELD_NUMBER: _ClassVar[int]
    ALIVE_FIELD_NUMBER: _ClassVar[int]
    TAGS_FIELD_NUMBER: _ClassVar[int]
    id: str
    name: str
    address: str
    voter: bool
    leader: bool
    alive: bool
    tags: _containers.ScalarMap[str, str]
    def __init__(self, id: _Optional[str] = ..., name: _Optional[str] = ..., address: _Optional[str] = ..., voter: _Optional[bool] = ..., leader: _Optional[bool] = ..., alive: _Optional[bool] = ..., tags: _Optional[_Mapping[str, str]] = ...) -> None: ...
