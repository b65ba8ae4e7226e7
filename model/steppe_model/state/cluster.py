"""Records that belong to the cluster rather than to a job or a node."""

import re
from typing import Annotated, Literal

from steppe_model.base import DEFAULT_NAMESPACE, SECOND, Duration, Record, Timestamp
from steppe_model.levels import Since
from steppe_model.literals import Unchecked

SchedulerAlgorithm = Unchecked[Literal["binpack", "spread"]]

SCOPE_NAME = re.compile(r"[A-Za-z0-9_-]{1,128}")  # of a namespace, a node pool or a policy
SCOPE_NAME_RULE = "1 to 128 letters, digits, - or _"
VARIABLE_PATH_RULE = "up to 256 letters, digits, -, _, ~ and full stops, in parts between slashes"
_VARIABLE_PATH = re.compile(r"[A-Za-z0-9_~/.-]{1,256}")


def is_variable_path(path: str) -> bool:
    return bool(_VARIABLE_PATH.fullmatch(path)) and {"", ".", ".."}.isdisjoint(path.split("/"))


class NamespaceCapabilities(Record, frozen=True):
    """The drivers and network modes of a namespace. An empty enabled list excludes nothing."""

    enabled_task_drivers: tuple[str, ...] = ()
    disabled_task_drivers: tuple[str, ...] = ()
    enabled_network_modes: tuple[str, ...] = ()
    disabled_network_modes: tuple[str, ...] = ()


class HostAccess(Record, frozen=True):
    """What a namespace's tasks may have of their nodes."""

    allowed: tuple[str, ...] = ()  # the kinds in `host_access`, or all


class Guarantee(Record, frozen=True):
    """What a namespace can always have. Others may borrow it while it is idle."""

    cpu: int = 0  # MHz
    memory_mb: int = 0
    gpus: int = 0


class Namespace(Record, frozen=True):
    """A scope for the names of jobs, services and variables."""

    name: str = ""
    description: str = ""
    meta: dict[str, str] = {}
    create_index: int = 0
    modify_index: int = 0
    # Unset, these two restrict nothing. A write that leaves one unset keeps the present one.
    capabilities: Annotated[NamespaceCapabilities | None, Since(2)] = None
    host_access: Annotated[HostAccess | None, Since(2)] = None
    # A write that leaves one of these three unset keeps the present one.
    quota: Annotated[str | None, Since(2)] = None  # the name of its quota; "" in a write detaches
    weight: Annotated[int | None, Since(2)] = None  # in fair share; unset: 1
    guarantee: Annotated[Guarantee | None, Since(2)] = None


class NodePool(Record, frozen=True):
    """A set of nodes that jobs choose by name."""

    name: str = ""
    description: str = ""
    meta: dict[str, str] = {}
    create_index: int = 0
    modify_index: int = 0


class SchedulerConfig(Record, frozen=True):
    """Cluster-wide settings of placement."""

    algorithm: SchedulerAlgorithm = "binpack"
    preempt_system: bool = True
    preempt_sysbatch: bool = False
    preempt_service: bool = False
    preempt_batch: bool = False
    memory_oversubscription: bool = False  # whether memory_max is granted
    reject_job_registration: bool = False
    pause_eval_broker: bool = False
    create_index: int = 0
    modify_index: int = 0


class VariableLock(Record, frozen=True):
    """A lease on a variable. Only its holder is told the id."""

    id: str = ""
    ttl: Duration = 15 * SECOND
    delay: Duration = 15 * SECOND  # how long an expired lock stays unavailable
    expires: Timestamp = 0


class Variable(Record, frozen=True):
    """Configuration or secrets under a path."""

    namespace: str = DEFAULT_NAMESPACE
    path: str = ""
    items: dict[str, str] = {}
    lock: VariableLock | None = None
    sealed: bytes = b""  # the items as servers store them; never sent or read over the API
    create_time: Timestamp = 0
    modify_time: Timestamp = 0
    create_index: int = 0
    modify_index: int = 0


class Server(Record, frozen=True):
    """A member of the Raft cluster."""

    id: str = ""
    name: str = ""
    address: str = ""  # host:port of its rpc port
    voter: bool = False
    leader: bool = False
    alive: bool = False  # it answered the server that was asked
    tags: dict[str, str] = {}  # datacenter, http (host:port) and version
