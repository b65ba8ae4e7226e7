from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class DriverHealth(_message.Message):
    __slots__ = ("detected", "healthy", "description")
    DETECTED_FIELD_NUMBER: _ClassVar[int]
    HEALTHY_FIELD_NUMBER: _ClassVar[int]
    DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    detected: bool
    healthy: bool
    description: str
    def __init__(self, detected: _Optional[bool] = ..., healthy: _Optional[bool] = ..., description: _Optional[str] = ...) -> None: ...

class HostVolume(_message.Message):
    __slots__ = ("path", "read_only")
    PATH_FIELD_NUMBER: _ClassVar[int]
    READ_ONLY_FIELD_NUMBER: _ClassVar[int]
    path: str
    read_only: bool
    def __init__(self, path: _Optional[str] = ..., read_only: _Optional[bool] = ...) -> None: ...

class DeviceGroup(_message.Message):
    __slots__ = ("vendor", "type", "model", "ids", "attributes", "numa_nodes", "count")
    class AttributesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class NumaNodesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: int
        def __init__(self, key: _Optional[str] = ..., value: _Optional[int] = ...) -> None: ...
    VENDOR_FIELD_NUMBER: _ClassVar[int]
    TYPE_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    IDS_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    NUMA_NODES_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    vendor: str
    type: str
    model: str
    ids: _containers.RepeatedScalarFieldContainer[str]
    attributes: _containers.ScalarMap[str, str]
    numa_nodes: _containers.ScalarMap[str, int]
    count: int
    def __init__(self, vendor: _Optional[str] = ..., type: _Optional[str] = ..., model: _Optional[str] = ..., ids: _Optional[_Iterable[str]] = ..., attributes: _Optional[_Mapping[str, str]] = ..., numa_nodes: _Optional[_Mapping[str, int]] = ..., count: _Optional[int] = ...) -> None: ...

class HostNetwork(_message.Message):
    __slots__ = ("name", "device", "address")
    NAME_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    ADDRESS_FIELD_NUMBER: _ClassVar[int]
    name: str
    device: str
    address: str
    def __init__(self, name: _Optional[str] = ..., device: _Optional[str] = ..., address: _Optional[str] = ...) -> None: ...

class NumaNode(_message.Message):
    __slots__ = ("id", "socket", "cores", "distances")
    ID_FIELD_NUMBER: _ClassVar[int]
    SOCKET_FIELD_NUMBER: _ClassVar[int]
    CORES_FIELD_NUMBER: _ClassVar[int]
    DISTANCES_FIELD_NUMBER: _ClassVar[int]
    id: int
    socket: int
    cores: _containers.RepeatedScalarFieldContainer[int]
    distances: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, id: _Optional[int] = ..., socket: _Optional[int] = ..., cores: _Optional[_Iterable[int]] = ..., distances: _Optional[_Iterable[int]] = ...) -> None: ...

class Topology(_message.Message):
    __slots__ = ("numa_nodes", "core_mhz")
    NUMA_NODES_FIELD_NUMBER: _ClassVar[int]
    CORE_MHZ_FIELD_NUMBER: _ClassVar[int]
    numa_nodes: _containers.RepeatedCompositeFieldContainer[NumaNode]
    core_mhz: int
    def __init__(self, numa_nodes: _Optional[_Iterable[_Union[NumaNode, _Mapping]]] = ..., core_mhz: _Optional[int] = ...) -> None: ...

class Capacity(_message.Message):
    __slots__ = ("cpu", "memory_mb", "disk_mb", "min_dynamic_port", "max_dynamic_port")
    CPU_FIELD_NUMBER: _ClassVar[int]
    MEMORY_MB_FIELD_NUMBER: _ClassVar[int]
    DISK_MB_FIELD_NUMBER: _ClassVar[int]
    MIN_DYNAMIC_PORT_FIELD_NUMBER: _ClassVar[int]
    MAX_DYNAMIC_PORT_FIELD_NUMBER: _ClassVar[int]
    cpu: int
    memory_mb: int
    disk_mb: int
    min_dynamic_port: int
    max_dynamic_port: int
    def __init__(self, cpu: _Optional[int] = ..., memory_mb: _Optional[int] = ..., disk_mb: _Optional[int] = ..., min_dynamic_port: _Optional[int] = ..., max_dynamic_port: _Optional[int] = ...) -> None: ...

class Reserved(_message.Message):
    __slots__ = ("cpu", "memory_mb", "disk_mb", "ports", "cores")
    CPU_FIELD_NUMBER: _ClassVar[int]
    MEMORY_MB_FIELD_NUMBER: _ClassVar[int]
    DISK_MB_FIELD_NUMBER: _ClassVar[int]
    PORTS_FIELD_NUMBER: _ClassVar[int]
    CORES_FIELD_NUMBER: _ClassVar[int]
    cpu: int
    memory_mb: int
    disk_mb: int
    ports: _containers.RepeatedScalarFieldContainer[int]
    cores: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, cpu: _Optional[int] = ..., memory_mb: _Optional[int] = ..., disk_mb: _Optional[int] = ..., ports: _Optional[_Iterable[int]] = ..., cores: _Optional[_Iterable[int]] = ...) -> None: ...

class NodeFacts(_message.Message):
    __slots__ = ("name", "datacenter", "node_class", "pool", "attributes", "meta", "drivers", "host_volumes", "devices", "networks", "capacity", "reserved", "topology")
    class AttributesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class MetaEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class DriversEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: DriverHealth
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[DriverHealth, _Mapping]] = ...) -> None: ...
    class HostVolumesEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: HostVolume
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[HostVolume, _Mapping]] = ...) -> None: ...
    NAME_FIELD_NUMBER: _ClassVar[int]
    DATACENTER_FIELD_NUMBER: _ClassVar[int]
    NODE_CLASS_FIELD_NUMBER: _ClassVar[int]
    POOL_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    META_FIELD_NUMBER: _ClassVar[int]
    DRIVERS_FIELD_NUMBER: _ClassVar[int]
    HOST_VOLUMES_FIELD_NUMBER: _ClassVar[int]
    DEVICES_FIELD_NUMBER: _ClassVar[int]
    NETWORKS_FIELD_NUMBER: _ClassVar[int]
    CAPACITY_FIELD_NUMBER: _ClassVar[int]
    RESERVED_FIELD_NUMBER: _ClassVar[int]
    TOPOLOGY_FIELD_NUMBER: _ClassVar[int]
    name: str
    datacenter: str
    node_class: str
    pool: str
    attributes: _containers.ScalarMap[str, str]
    meta: _containers.ScalarMap[str, str]
    drivers: _containers.MessageMap[str, DriverHealth]
    host_volumes: _containers.MessageMap[str, HostVolume]
    devices: _containers.RepeatedCompositeFieldContainer[DeviceGroup]
    networks: _containers.RepeatedCompositeFieldContainer[HostNetwork]
    capacity: Capacity
    reserved: Reserved
    topology: Topology
    def __init__(self, name: _Optional[str] = ..., datacenter: _Optional[str] = ..., node_class: _Optional[str] = ..., pool: _Optional[str] = ..., attributes: _Optional[_Mapping[str, str]] = ..., meta: _Optional[_Mapping[str, str]] = ..., drivers: _Optional[_Mapping[str, DriverHealth]] = ..., host_volumes: _Optional[_Mapping[str, HostVolume]] = ..., devices: _Optional[_Iterable[_Union[DeviceGroup, _Mapping]]] = ..., networks: _Optional[_Iterable[_Union[HostNetwork, _Mapping]]] = ..., capacity: _Optional[_Union[Capacity, _Mapping]] = ..., reserved: _Optional[_Union[Reserved, _Mapping]] = ..., topology: _Optional[_Union[Topology, _Mapping]] = ...) -> None: ...

class Drain(_message.Message):
    __slots__ = ("deadline", "ignore_system_jobs", "started_at", "force_at", "stop_within", "wait_until", "awaited_disks")
    DEADLINE_FIELD_NUMBER: _ClassVar[int]
    IGNORE_SYSTEM_JOBS_FIELD_NUMBER: _ClassVar[int]
    STARTED_AT_FIELD_NUMBER: _ClassVar[int]
    FORCE_AT_FIELD_NUMBER: _ClassVar[int]
    STOP_WITHIN_FIELD_NUMBER: _ClassVar[int]
    WAIT_UNTIL_FIELD_NUMBER: _ClassVar[int]
    AWAITED_DISKS_FIELD_NUMBER: _ClassVar[int]
    deadline: int
    ignore_system_jobs: bool
    started_at: int
    force_at: int
    stop_within: int
    wait_until: int
    awaited_disks: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, deadline: _Optional[int] = ..., ignore_system_jobs: _Optional[bool] = ..., started_at: _Optional[int] = ..., force_at: _Optional[int] = ..., stop_within: _Optional[int] = ..., wait_until: _Optional[int] = ..., awaited_disks: _Optional[_Iterable[str]] = ...) -> None: ...

class LastDrain(_message.Message):
    __slots__ = ("status", "started_at", "updated_at", "meta", "disks_left")
    class MetaEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    STATUS_FIELD_NUMBER: _ClassVar[int]
    STARTED_AT_FIELD_NUMBER: _ClassVar[int]
    UPDATED_AT_FIELD_NUMBER: _ClassVar[int]
    META_FIELD_NUMBER: _ClassVar[int]
    DISKS_LEFT_FIELD_NUMBER: _ClassVar[int]
    status: str
    started_at: int
    updated_at: int
    meta: _containers.ScalarMap[str, str]
    disks_left: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, status: _Optional[str] = ..., started_at: _Optional[int] = ..., updated_at: _Optional[int] = ..., meta: _Optional[_Mapping[str, str]] = ..., disks_left: _Optional[_Iterable[str]] = ...) -> None: ...

class NodeEvent(_message.Message):
    __slots__ = ("time", "subsystem", "message")
    TIME_FIELD_NUMBER: _ClassVar[int]
    SUBSYSTEM_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    time: int
    subsystem: str
    message: str
    def __init__(self, time: _Optional[int] = ..., subsystem: _Optional[str] = ..., message: _Optional[str] = ...) -> None: ...

class Node(_message.Message):
    __slots__ = ("id", "facts", "computed_class", "http_address", "status", "status_time", "eligible", "drain", "last_drain", "events", "facts_index", "create_index", "modify_index")
    ID_FIELD_NUMBER: _ClassVar[int]
    FACTS_FIELD_NUMBER: _ClassVar[int]
    COMPUTED_CLASS_FIELD_NUMBER: _ClassVar[int]
    HTTP_ADDRESS_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    STATUS_TIME_FIELD_NUMBER: _ClassVar[int]
    ELIGIBLE_FIELD_NUMBER: _ClassVar[int]
    DRAIN_FIELD_NUMBER: _ClassVar[int]
    LAST_DRAIN_FIELD_NUMBER: _ClassVar[int]
    EVENTS_FIELD_NUMBER: _ClassVar[int]
    FACTS_INDEX_FIELD_NUMBER: _ClassVar[int]
    CREATE_INDEX_FIELD_NUMBER: _ClassVar[int]
    MODIFY_INDEX_FIELD_NUMBER: _ClassVar[int]
    id: str
    facts: NodeFacts
    computed_class: str
    http_address: str
    status: str
    status_time: int
    eligible: bool
    drain: Drain
    last_drain: LastDrain
    events: _containers.RepeatedCompositeFieldContainer[NodeEvent]
    facts_index: int
    create_index: int
    modify_index: int
    def __init__(self, id: _Optional[str] = ..., facts: _Optional[_Union[NodeFacts, _Mapping]] = ..., computed_class: _Optional[str] = ..., http_address: _Optional[str] = ..., status: _Optional[str] = ..., status_time: _Optional[int] = ..., eligible: _Optional[bool] = ..., drain: _Optional[_Union[Drain, _Mapping]] = ..., last_drain: _Optional[_Union[LastDrain, _Mapping]] = ..., events: _Optional[_Iterable[_Union[NodeEvent, _Mapping]]] = ..., facts_index: _Optional[int] = ..., create_index: _Optional[int] = ..., modify_index: _Optional[int] = ...) -> None: ...
