"""A node: the facts that placement can see, and the bookkeeping that it cannot."""

from typing import Annotated, Literal

from steppe_model.base import DEFAULT_POOL, Duration, Record, Timestamp
from steppe_model.levels import Since
from steppe_model.literals import Unchecked
from steppe_model.spec.quantities import mebibytes
from steppe_model.state.allocation import WHOLE_DEVICE

LEVEL_ATTRIBUTE = "steppe.level"  # the highest cluster level that the node knows; absent for 1
DISK_FULL_ATTRIBUTE = "unique.storage.full"  # present while the node can take no new work
GPU = "gpu"  # a type of device
MAX_UNITS = 1_000_000  # of a counted resource

NodeStatus = Unchecked[Literal["ready", "down", "disconnected"]]
DrainStatus = Unchecked[Literal["draining", "complete", "canceled"]]


class DriverHealth(Record, frozen=True):
    """Whether a node can run a driver's tasks."""

    detected: bool = True
    healthy: bool = True
    description: str = ""


class HostVolume(Record, frozen=True):
    """A directory that a node offers to tasks."""

    path: str = ""
    read_only: bool = False


class DeviceGroup(Record, frozen=True):
    """Identical devices on one node, or a counted resource, which has a type and no vendor."""

    vendor: str = ""
    type: str = ""
    model: str = ""
    ids: tuple[str, ...] = ()  # of the healthy instances
    attributes: dict[str, str] = {}  # values may carry a unit: "16 GiB"
    numa_nodes: dict[str, int] = {}  # by instance id, where known
    count: Annotated[int, Since(2)] = 0  # of a counted resource: its units, all under one id

    @property
    def thousandths(self) -> int:
        """What each of its ids can hand out."""
        return (self.count or 1) * WHOLE_DEVICE

    @property
    def memory_mb(self) -> int:
        """Of each instance; 0 if it is not known."""
        return mebibytes(self.attributes.get("memory"))


class HostNetwork(Record, frozen=True):
    """An address on which a node hands out ports."""

    name: str = "default"
    device: str = ""
    address: str = ""


class NumaNode(Record, frozen=True):
    """Cores that share memory."""

    id: int = 0
    socket: int = 0
    cores: tuple[int, ...] = ()
    distances: tuple[int, ...] = ()  # to each NUMA node, in the order of the topology


class Topology(Record, frozen=True):
    """The cores that tasks may reserve."""

    numa_nodes: tuple[NumaNode, ...] = ()
    core_mhz: int = 0


class Capacity(Record, frozen=True):
    """What a machine has."""

    cpu: int = 0  # MHz
    memory_mb: int = 0
    disk_mb: int = 0
    min_dynamic_port: int = 20_000
    max_dynamic_port: int = 32_000


class Reserved(Record, frozen=True):
    """What a machine keeps for itself."""

    cpu: int = 0
    memory_mb: int = 0
    disk_mb: int = 0
    ports: tuple[int, ...] = ()
    cores: tuple[int, ...] = ()


class NodeFacts(Record, frozen=True):
    """All that a placement rule can see. Any change re-evaluates system jobs."""

    name: str = ""
    datacenter: str = "dc1"
    node_class: str = ""
    pool: str = DEFAULT_POOL
    attributes: dict[str, str] = {}
    meta: dict[str, str] = {}
    drivers: dict[str, DriverHealth] = {}
    host_volumes: dict[str, HostVolume] = {}
    devices: tuple[DeviceGroup, ...] = ()
    networks: tuple[HostNetwork, ...] = ()
    capacity: Capacity = Capacity()
    reserved: Reserved = Reserved()
    topology: Topology | None = None

    def device_thousandths(self) -> dict[str, int]:
        """What each device instance can hand out, by its id."""
        return {instance: group.thousandths for group in self.devices for instance in group.ids}


class Drain(Record, frozen=True):
    """An order to empty a node."""

    deadline: Duration = 0  # 0: none; negative: at once
    ignore_system_jobs: bool = False
    started_at: Timestamp = 0
    force_at: Timestamp = 0
    # The servers set these once it is forced, or its deadline has passed.
    stop_within: Annotated[Duration, Since(2)] = 0
    wait_until: Annotated[Timestamp, Since(2)] = 0  # for migrating data; 0 once that has passed
    # Set by the servers: the first few allocations whose data has yet to reach a successor.
    awaited_disks: Annotated[tuple[str, ...], Since(2)] = ()


class LastDrain(Record, frozen=True):
    """How the latest drain went."""

    status: DrainStatus = "draining"
    started_at: Timestamp = 0
    updated_at: Timestamp = 0
    meta: dict[str, str] = {}
    # The first few allocations whose migrating data was still on the node when it ended.
    disks_left: Annotated[tuple[str, ...], Since(2)] = ()


class NodeEvent(Record, frozen=True):
    """Something that happened to a node."""

    time: Timestamp = 0
    subsystem: str = "Cluster"
    message: str = ""


class Node(Record, frozen=True):
    """A machine that runs allocations."""

    id: str = ""
    facts: NodeFacts = NodeFacts()
    computed_class: str = ""  # the same for nodes whose facts differ only in what is unique
    http_address: str = ""
    status: NodeStatus = "ready"
    status_time: Timestamp = 0
    eligible: bool = True
    drain: Drain | None = None
    last_drain: LastDrain | None = None
    events: tuple[NodeEvent, ...] = ()  # the latest few
    facts_index: int = 0  # the last change of its facts
    create_index: int = 0
    modify_index: int = 0

    @property
    def schedulable(self) -> bool:
        return self.status == "ready" and self.eligible and self.drain is None
