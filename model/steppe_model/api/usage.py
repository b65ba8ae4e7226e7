"""What tasks and nodes use now, beside what is reserved."""

from typing import Literal

from steppe_model.api.common import Read
from steppe_model.api.method import Unary
from steppe_model.base import DEFAULT_NAMESPACE, Record
from steppe_model.literals import Unchecked

# A percentage is of what a task reserved, and of a node's capacity.
TopSort = Unchecked[Literal["cpu-percent", "memory-percent", "cpu", "memory"]]

DEFAULT_TOP_ROWS = 20
MAX_TOP_ROWS = 10_000


class TopRequest(Record, frozen=True):
    """Asks the nodes what they and their tasks use."""

    namespace: str = DEFAULT_NAMESPACE  # of the tasks; * for all
    job_id: str = ""  # only this job's tasks, and their nodes
    node_id: str = ""  # only this node, and its tasks
    sort: TopSort = "cpu-percent"  # the most first
    reverse: bool = False
    limit: int = DEFAULT_TOP_ROWS  # of tasks, and of nodes; 1 to 10,000
    read: Read = Read()  # it cannot block


class TopTask(Record, frozen=True):
    """What a running task uses, and what it reserved."""

    namespace: str = DEFAULT_NAMESPACE
    job_id: str = ""
    group: str = ""
    index: int = 0
    alloc_id: str = ""
    task: str = ""
    node_id: str = ""
    node_name: str = ""
    cpu_mhz: float = 0.0
    reserved_cpu_mhz: int = 0
    memory_bytes: int = 0
    reserved_memory_bytes: int = 0

    @property
    def cpu_percent(self) -> float:
        return 100 * self.cpu_mhz / max(self.reserved_cpu_mhz, 1)

    @property
    def memory_percent(self) -> float:
        return 100 * self.memory_bytes / max(self.reserved_memory_bytes, 1)


class TopNode(Record, frozen=True):
    """What a whole machine uses, what its allocations reserved, and what it has."""

    id: str = ""
    name: str = ""
    cpu_mhz: float = 0.0
    reserved_cpu_mhz: int = 0
    total_cpu_mhz: int = 0
    memory_bytes: int = 0
    reserved_memory_bytes: int = 0
    total_memory_bytes: int = 0

    @property
    def cpu_percent(self) -> float:
        return 100 * self.cpu_mhz / max(self.total_cpu_mhz, 1)

    @property
    def memory_percent(self) -> float:
        return 100 * self.memory_bytes / max(self.total_memory_bytes, 1)


class UnmeasuredNode(Record, frozen=True):
    """A node that gave no figures, or none for some of its tasks."""

    id: str = ""
    name: str = ""
    reason: str = ""
    tasks: int = 0  # that are missing from the list


class TopResponse(Record, frozen=True):
    """The first rows of each list, and how long each is."""

    tasks: tuple[TopTask, ...] = ()
    task_count: int = 0
    nodes: tuple[TopNode, ...] = ()
    node_count: int = 0
    nodes_hidden: bool = False  # the caller may not read nodes
    unmeasured: tuple[UnmeasuredNode, ...] = ()  # by name; 10,000 at most
    unmeasured_count: int = 0
    index: int = 0


SERVICE = "Usage"
TOP = Unary(SERVICE, "Top", TopRequest, TopResponse)
