"""One instance of a group on one node."""

from typing import Annotated, Literal

from steppe_model.base import DEFAULT_NAMESPACE, Duration, JobKey, Record, Timestamp
from steppe_model.levels import Since
from steppe_model.literals import Unchecked
from steppe_model.state.placement import PlacementMetrics, Score

DesiredStatus = Unchecked[Literal["run", "stop", "evict"]]
ClientStatus = Unchecked[Literal["pending", "running", "complete", "failed", "lost", "unknown"]]
TaskStatus = Unchecked[Literal["pending", "running", "dead"]]
RestartStage = Unchecked[Literal["", "waiting", "restarting", "failed"]]

CLIENT_ENDED: frozenset[ClientStatus] = frozenset(("complete", "failed", "lost"))


WHOLE_DEVICE = 1000  # an instance is counted in thousandths
NVIDIA_GPU = "nvidia", "gpu"  # a vendor and a type
MASTER_PORT = "gang_master"  # the label of the port that a gang's first member holds


class AssignedPort(Record, frozen=True):
    """A host port that an allocation holds."""

    label: str = ""
    value: int = 0
    to: int = 0
    host_ip: str = ""


class AssignedDevice(Record, frozen=True):
    """Device instances that a task holds."""

    vendor: str = ""
    type: str = ""
    model: str = ""
    ids: tuple[str, ...] = ()
    thousandths: Annotated[int, Since(2)] = WHOLE_DEVICE  # of each instance


class TaskGrant(Record, frozen=True):
    """What one task holds."""

    cpu: int = 0
    memory_mb: int = 0
    memory_max_mb: int = 0
    cores: tuple[int, ...] = ()
    devices: tuple[AssignedDevice, ...] = ()

    @property
    def nvidia_gpus(self) -> list[str]:
        cards = (each for each in self.devices if (each.vendor, each.type) == NVIDIA_GPU)
        return [instance for each in cards for instance in each.ids]


class Grant(Record, frozen=True):
    """What an allocation holds on its node."""

    cpu: int = 0  # as memory_mb: the largest lifecycle phase, not the sum of the tasks
    memory_mb: int = 0
    disk_mb: int = 0
    ports: tuple[AssignedPort, ...] = ()
    tasks: dict[str, TaskGrant] = {}


class TaskEvent(Record, frozen=True):
    """Something that happened to a task. `type` uses Nomad's names, such as Terminated."""

    type: str = ""
    time: Timestamp = 0
    message: str = ""
    exit_code: int = 0
    signal: int = 0
    oom_killed: bool = False
    fails_task: bool = False


class TaskState(Record, frozen=True):
    """How a task is doing."""

    state: TaskStatus = "pending"
    failed: bool = False
    restarts: int = 0
    started_at: Timestamp = 0
    finished_at: Timestamp = 0
    last_restart: Timestamp = 0
    events: tuple[TaskEvent, ...] = ()  # the latest few
    first_started_at: Annotated[Timestamp, Since(2)] = 0  # a restart moves `started_at`
    # Over the runs that have ended, and unset unless each of them was measured.
    cpu_time: Annotated[Duration | None, Since(2)] = None
    peak_memory: Annotated[int | None, Since(2)] = None  # bytes
    failures: Annotated[int, Since(2)] = 0  # failed runs and starts; a planned restart is none
    failure_streak: Annotated[int, Since(2)] = 0  # of those, since its last run of five minutes
    oom_kills: Annotated[int, Since(2)] = 0  # runs that ended for lack of memory


class ServiceEndpoint(Record, frozen=True):
    """A service that an allocation offers now."""

    id: str = ""
    name: str = ""
    address: str = ""
    port: int = 0
    tags: tuple[str, ...] = ()
    meta: dict[str, str] = {}
    passing: bool = True  # all its checks pass
    failing_checks: Annotated[tuple[str, ...], Since(2)] = ()  # names; not those still pending


class RescheduleEvent(Record, frozen=True):
    """A failure that an allocation descends from."""

    time: Timestamp = 0
    previous_id: str = ""
    previous_node_id: str = ""
    delay: Duration = 0


class TemplateRestart(Record, frozen=True):
    """How far a restart that a changed template calls for has come."""

    stage: RestartStage = ""  # it is restarting until it has proved healthy
    asked_at: Timestamp = 0  # when it began to wait for its turn; 0 if it needed none
    changes: int = 0  # of the templates since then
    reason: str = ""  # why it failed


class AllocationReport(Record, frozen=True):
    """A node's whole view of one allocation. It replaces the report before."""

    id: str = ""
    client_status: ClientStatus = "pending"  # never lost or unknown
    client_description: str = ""
    task_states: dict[str, TaskState] = {}
    healthy: bool | None = None  # by the update or migrate policy; unset while undecided
    deployment_id: str = ""  # the deployment that `healthy` was judged for
    services: tuple[ServiceEndpoint, ...] = ()
    succeeded: Annotated[bool, Since(2)] = False  # its batch work ran to its own successful end
    disk_ready: Annotated[bool, Since(2)] = False  # its sticky disk is stored, with what it took
    disks_left: Annotated[tuple[str, ...], Since(2)] = ()  # predecessors that it could not reach
    has_result: Annotated[bool, Since(2)] = False  # it has ended, and the node will send its result
    gang_ready: Annotated[bool, Since(2)] = False  # it waits only for its gang's other members
    template_restart: Annotated[TemplateRestart | None, Since(2)] = None
    out_of_service: Annotated[bool, Since(2)] = False  # as in the allocation


class Allocation(Record, frozen=True):
    """One instance of a group on one node. It names its job's version and never embeds it."""

    id: str = ""
    namespace: str = DEFAULT_NAMESPACE
    job_id: str = ""
    job_version: int = 0
    job_revision: int = 0
    group: str = ""
    index: int = 0  # the number in its name
    node_id: str = ""
    eval_id: str = ""
    grant: Grant = Grant()
    score: Score | None = None
    metrics: PlacementMetrics | None = None
    desired_status: DesiredStatus = "run"
    desired_description: str = ""
    client_status: ClientStatus = "pending"
    client_description: str = ""
    task_states: dict[str, TaskState] = {}
    services: tuple[ServiceEndpoint, ...] = ()
    previous_id: str = ""
    next_id: str = ""
    followup_eval_id: str = ""
    reschedules: tuple[RescheduleEvent, ...] = ()
    migrate: bool = False  # a drain or an operator asked for its replacement
    force_reschedule: bool = False
    no_shutdown_delay: bool = False
    preempted_by: str = ""
    preempted: tuple[str, ...] = ()
    deployment_id: str = ""
    canary: bool = False
    healthy: bool | None = None
    health_time: Timestamp = 0
    disconnected_at: Timestamp = 0
    create_time: Timestamp = 0
    modify_time: Timestamp = 0
    create_index: int = 0
    modify_index: int = 0
    desire_index: int = 0  # the last change that its node must hear of
    succeeded: Annotated[bool, Since(2)] = False  # its batch work ran to its own successful end
    # Those that may run or hold its data still, the nearest first. Empty: only `previous_id`.
    predecessors: Annotated[tuple[str, ...], Since(2)] = ()
    disk_ready: Annotated[bool, Since(2)] = False  # its sticky disk is stored, with what it took
    disk_released: Annotated[bool, Since(2)] = False  # no successor will ask for its data
    stop_within: Annotated[Duration, Since(2)] = 0  # caps its delays and timeouts; 0: no cap
    disk_left: Annotated[bool, Since(2)] = False  # its place went on without its data; it is kept
    gang_id: Annotated[str, Since(2)] = ""  # shared by the members that were placed together
    gang_ready: Annotated[bool, Since(2)] = False  # it waits only for its gang's other members
    gang_started: Annotated[bool, Since(2)] = False  # every member was ready, so its tasks may run
    gang_attempt: Annotated[int, Since(2)] = 0  # its group's gangs are numbered from 1
    gang_restarts: Annotated[int, Since(2)] = 0  # in the restart interval that began at:
    gang_interval_start: Annotated[Timestamp, Since(2)] = 0
    move_to: Annotated[str, Since(2)] = ""  # with `migrate`: the node that a rebalance chose
    # It starts beside `previous_id`, and has not taken over. One that was given up keeps this.
    awaits_handover: Annotated[bool, Since(2)] = False
    handover_at: Annotated[Timestamp, Since(2)] = 0  # set once it is healthy, until it takes over
    template_restart: Annotated[TemplateRestart | None, Since(2)] = None
    restart_turn: Annotated[Timestamp, Since(2)] = 0  # the `asked_at` that was given its turn
    restart_halted_by: Annotated[str, Since(2)] = ""  # while it waits: an allocation that failed
    # Of a service or system job: a task is down, a check fails, or its health is yet to be judged.
    out_of_service: Annotated[bool, Since(2)] = False

    @property
    def job_key(self) -> JobKey:
        return self.namespace, self.job_id

    @property
    def name(self) -> str:
        return f"{self.job_id}.{self.group}[{self.index}]"

    @property
    def ended(self) -> bool:
        """Whether its tasks have gone, or its node has."""
        return self.client_status in CLIENT_ENDED

    @property
    def live(self) -> bool:
        """Whether it counts against its node's capacity."""
        return self.desired_status == "run" and self.client_status not in CLIENT_ENDED

    @property
    def present(self) -> bool:
        """Whether it is live, and its node is within reach."""
        return self.live and self.client_status != "unknown"

    @property
    def restart_stage(self) -> RestartStage:
        return self.template_restart.stage if self.template_restart else ""

    @property
    def has_restart_turn(self) -> bool:
        restart = self.template_restart
        return restart is not None and 0 < restart.asked_at == self.restart_turn

    @property
    def reclaimed(self) -> bool:
        """Whether it got its room by taking back its namespace's guarantee."""
        return self.metrics is not None and self.metrics.chosen_by == "guarantee"

    @property
    def holds_guarantee(self) -> bool:
        """Whether it reclaimed its room, or preempted one of its own namespace that held it so."""
        return self.metrics is not None and self.metrics.chosen_by in ("guarantee", "handover")

    @property
    def lineage(self) -> tuple[str, ...]:
        """Its predecessors, whatever level it was placed at."""
        if self.previous_id and not self.predecessors:
            return (self.previous_id,)
        return self.predecessors

    @property
    def started(self) -> bool:
        """Whether its node has reported the start of a task."""
        return any(each.started_at or each.restarts for each in self.task_states.values())

    @property
    def exited(self) -> bool:
        """Whether its node has reported its end. One that is only lost may still run."""
        if self.client_status != "lost":
            return self.ended
        states = self.task_states.values()
        return bool(states) and all(each.state == "dead" for each in states)
