"""A job as its author describes it. Names and defaults follow the job file."""

from typing import Annotated, Any, Literal

from steppe_model.base import (
    DEFAULT_NAMESPACE,
    DEFAULT_POOL,
    HOUR,
    MINUTE,
    SECOND,
    Duration,
    JobKey,
    Record,
    Timestamp,
)
from steppe_model.levels import Since
from steppe_model.literals import Unchecked
from steppe_model.spec.task import Affinity, Constraint, RestartPolicy, Service, Task

JobType = Unchecked[Literal["service", "batch", "system", "sysbatch"]]
JobStatus = Unchecked[Literal["pending", "running", "dead"]]
JobResult = Unchecked[Literal["", "succeeded", "failed", "stopped", "skipped"]]
DependencyCondition = Unchecked[Literal["succeeded", "ended", "failed", "index"]]
JobGate = Unchecked[Literal["", "waiting", "queued", "skipped"]]
NetworkMode = Unchecked[Literal["host", "bridge"]]
DelayFunction = Unchecked[Literal["constant", "exponential", "fibonacci"]]
HealthCheck = Unchecked[Literal["checks", "task_states", "manual"]]
ReconcileStrategy = Unchecked[
    Literal["best_score", "keep_original", "keep_replacement", "longest_running"]
]
PayloadRule = Unchecked[Literal["optional", "required", "forbidden"]]
SourceFormat = Unchecked[Literal["hcl2", "json"]]


class SpreadTarget(Record, frozen=True):
    """The share of allocations wanted on one attribute value."""

    value: str = ""
    percent: int = 0


class Spread(Record, frozen=True):
    """A preference for distributing allocations over the values of an attribute."""

    attribute: str = ""
    weight: int = 50
    targets: tuple[SpreadTarget, ...] = ()


class Port(Record, frozen=True):
    """A host port for the group."""

    label: str = ""
    static: int = 0  # 0: any free dynamic port
    to: int = 0  # the port inside the task's network; -1: the same as outside
    host_network: str = "default"


class Dns(Record, frozen=True):
    """Name resolution inside containers."""

    servers: tuple[str, ...] = ()
    searches: tuple[str, ...] = ()
    options: tuple[str, ...] = ()


class Network(Record, frozen=True):
    """The network that a group's tasks share."""

    mode: NetworkMode = "host"
    hostname: str = ""
    ports: tuple[Port, ...] = ()
    dns: Dns | None = None


class Volume(Record, frozen=True):
    """A host volume that the group needs."""

    name: str = ""
    source: str = ""
    read_only: bool = False
    per_alloc: bool = False  # the source is suffixed with [index]


class EphemeralDisk(Record, frozen=True):
    """The allocation directory's reserved size, and whether its data follows replacements."""

    size_mb: int = 300
    sticky: bool = False
    migrate: bool = False
    migrate_timeout: Annotated[Duration, Since(2)] = 10 * MINUTE  # for data that is out of reach

    @property
    def follows(self) -> bool:
        """Whether a replacement takes over the data."""
        return self.sticky or self.migrate


class ReschedulePolicy(Record, frozen=True):
    """How a failed allocation is replaced."""

    attempts: int = 0
    interval: Duration = 0
    delay: Duration = 30 * SECOND
    delay_function: DelayFunction = "exponential"
    max_delay: Duration = HOUR
    unlimited: bool = True

    @property
    def enabled(self) -> bool:
        return self.unlimited or self.attempts > 0


class UpdatePolicy(Record, frozen=True):
    """How a new version replaces the old."""

    max_parallel: int = 1  # 0: all at once, with no deployment
    health_check: HealthCheck = "checks"
    min_healthy_time: Duration = 10 * SECOND
    healthy_deadline: Duration = 5 * MINUTE
    progress_deadline: Duration = 10 * MINUTE
    stagger: Duration = 30 * SECOND
    canary: int = 0
    auto_revert: bool = False
    auto_promote: bool = False
    start_first: Annotated[bool, Since(2)] = False  # stop an old one once its successor is healthy


class MigratePolicy(Record, frozen=True):
    """How allocations leave a draining node."""

    max_parallel: int = 1
    health_check: HealthCheck = "checks"  # not manual
    min_healthy_time: Duration = 10 * SECOND
    healthy_deadline: Duration = 5 * MINUTE
    stop_first: Annotated[bool, Since(2)] = False  # do not wait for a healthy replacement
    rebalance: Annotated[bool, Since(2)] = False  # the leader keeps the group balanced
    rebalance_delay: Annotated[Duration, Since(2)] = 5 * MINUTE  # for nodes and copies to settle


class DisconnectPolicy(Record, frozen=True):
    """What happens to allocations whose node stops answering."""

    lost_after: Duration = 0
    replace: bool = True
    reconcile: ReconcileStrategy = "best_score"
    stop_on_client_after: Duration = 0


class Scaling(Record, frozen=True):
    """Bounds on a group's count, and what moves it between them."""

    min: int = 0
    max: int = 0
    enabled: bool = True
    target_cpu: Annotated[int, Since(2)] = 0  # percent of what is reserved; 0: no target
    target_memory: Annotated[int, Since(2)] = 0
    cooldown: Annotated[Duration, Since(2)] = MINUTE  # between steps towards a target
    policy: Annotated[dict[str, Any], Since(2)] = {}  # for the Nomad Autoscaler; never read

    @property
    def has_target(self) -> bool:
        return bool(self.target_cpu or self.target_memory)

    def clamp(self, count: int) -> int:
        return min(max(count, self.min), self.max)


class Dependency(Record, frozen=True):
    """Work that must come first: a group of the same job, or for a job another job."""

    name: str = ""
    condition: DependencyCondition = "succeeded"  # index: each waits for the same index to succeed


class Element(Record, frozen=True):
    """The parameters of one allocation of a sweep."""

    meta: dict[str, str] = {}


class Group(Record, frozen=True):
    """Tasks that are placed together, `count` times."""

    name: str = ""
    count: int = 1
    tasks: tuple[Task, ...] = ()
    meta: dict[str, str] = {}
    constraints: tuple[Constraint, ...] = ()
    affinities: tuple[Affinity, ...] = ()
    spreads: tuple[Spread, ...] = ()
    network: Network | None = None
    services: tuple[Service, ...] = ()
    volumes: tuple[Volume, ...] = ()
    ephemeral_disk: EphemeralDisk = EphemeralDisk()
    restart: RestartPolicy | None = None  # unset, as the next three: the job type's default
    reschedule: ReschedulePolicy | None = None
    update: UpdatePolicy | None = None
    migrate: MigratePolicy | None = None
    disconnect: DisconnectPolicy | None = None
    scaling: Scaling | None = None
    shutdown_delay: Duration = 0  # 0: unset, as in a task; see shutdown.py
    max_run_duration: Duration = 0
    each: Annotated[tuple[Element, ...], Since(2)] = ()  # by index; it sets the count
    max_running: Annotated[int, Since(2)] = 0  # 0: as many as fit
    max_failures: Annotated[int | None, Since(2)] = None  # after more, the rest is skipped
    depends_on: Annotated[tuple[Dependency, ...], Since(2)] = ()
    gang: Annotated[bool, Since(2)] = False  # its members are placed, start and restart together
    gang_start_timeout: Annotated[Duration, Since(2)] = 30 * MINUTE  # for all to be ready

    @property
    def is_autoscaled(self) -> bool:
        """Whether the leader moves its count now."""
        return self.scaling is not None and self.scaling.enabled and self.scaling.has_target

    def parameters(self, index: int) -> dict[str, str]:
        return self.each[index].meta if index < len(self.each) else {}


class Periodic(Record, frozen=True):
    """When a job launches a copy of itself."""

    crons: tuple[str, ...] = ()
    time_zone: str = "UTC"
    prohibit_overlap: bool = False
    enabled: bool = True


class Parameterized(Record, frozen=True):
    """What a dispatch of the job may or must carry."""

    payload: PayloadRule = "optional"
    meta_required: tuple[str, ...] = ()
    meta_optional: tuple[str, ...] = ()
    max_running: Annotated[int, Since(2)] = 0  # of its dispatched jobs; 0: any number


class Job(Record, frozen=True):
    """Everything that a job file says, and nothing that the cluster adds."""

    id: str = ""
    name: str = ""  # unset: the id
    namespace: str = DEFAULT_NAMESPACE
    region: str = "global"
    type: JobType = "service"
    priority: int = 50
    datacenters: tuple[str, ...] = ()  # may hold * wildcards; unset: all
    node_pool: str = DEFAULT_POOL
    all_at_once: bool = False
    meta: dict[str, str] = {}
    constraints: tuple[Constraint, ...] = ()
    affinities: tuple[Affinity, ...] = ()
    spreads: tuple[Spread, ...] = ()
    groups: tuple[Group, ...] = ()
    periodic: Periodic | None = None
    parameterized: Parameterized | None = None
    depends_on: Annotated[tuple[Dependency, ...], Since(2)] = ()

    @property
    def key(self) -> JobKey:
        return self.namespace, self.id

    @property
    def runs_on_every_node(self) -> bool:
        return self.type in ("system", "sysbatch")

    @property
    def runs_to_completion(self) -> bool:
        return self.type in ("batch", "sysbatch")

    @property
    def launches_children(self) -> bool:
        """Whether the job is only a pattern for its periodic or dispatched copies."""
        return self.periodic is not None or self.parameterized is not None

    @property
    def starts_in_steps(self) -> bool:
        """Whether the end of one allocation can decide about others."""
        return any(
            each.depends_on or each.max_running or each.max_failures is not None
            for each in self.groups
        )

    def group(self, name: str) -> Group | None:
        return next((group for group in self.groups if group.name == name), None)


class JobSource(Record, frozen=True):
    """The text that a job was read from."""

    text: str = ""
    format: SourceFormat = "hcl2"
    filename: str = ""  # for error messages
    variable_flags: dict[str, str] = {}  # as given with -var
    variables: str = ""  # the text of -var-file files


class ScalingEvent(Record, frozen=True):
    """A change of a group's count, or an autoscaler's word on why there was none."""

    group: str = ""
    count: int = 0
    previous_count: int = 0
    message: str = ""
    time: Timestamp = 0
    index: int = 0
    event_only: Annotated[bool, Since(2)] = False  # no count was asked for
    error: Annotated[bool, Since(2)] = False
    meta: Annotated[dict[str, Any], Since(2)] = {}
    eval_id: Annotated[str, Since(2)] = ""


class VersionTag(Record, frozen=True):
    """A name for one version of a job, which is then never collected."""

    name: str = ""
    description: str = ""
    time: Timestamp = 0


class StoredJob(Record, frozen=True):
    """One version of a job, with the cluster's bookkeeping."""

    job: Job = Job()
    version: int = 0
    revision: int = 0  # the index that wrote this version, which -check-index compares
    stop: bool = False
    stable: bool = False
    status: JobStatus = "pending"
    submit_time: Timestamp = 0
    source: JobSource | None = None
    parent_id: str = ""
    dispatched: bool = False
    payload: bytes = b""
    idempotency_token: str = ""
    last_launch: Timestamp = 0  # periodic launches up to this time are dealt with
    create_index: int = 0
    modify_index: int = 0
    scaling_events: tuple[ScalingEvent, ...] = ()  # the latest few, newest first
    stopped_revision: Annotated[int, Since(2)] = 0  # of its latest stop; earlier work is void
    from_node: Annotated[bool, Since(2)] = False  # offered after a restore; never placed anew
    launch_refusal: Annotated[str, Since(2)] = ""  # why its latest periodic launch was skipped
    author: Annotated[str, Since(2)] = ""  # who wrote this version
    result: Annotated[JobResult, Since(2)] = ""  # how it ended; only the current version has one
    gate: Annotated[JobGate, Since(2)] = ""  # waiting: for jobs; queued: for max_running
    gate_reason: Annotated[str, Since(2)] = ""  # why it was skipped
    retries_revision: Annotated[int, Since(2)] = 0  # successes since then stand, whatever changed
    result_time: Annotated[Timestamp, Since(2)] = 0  # when it got its result
    tag: Annotated[VersionTag | None, Since(2)] = None

    @property
    def key(self) -> JobKey:
        return self.job.key

    @property
    def is_held(self) -> bool:
        return self.gate in ("waiting", "queued")


class GroupSummary(Record, frozen=True):
    """A group's allocations by status. Collected ones drop out."""

    queued: int = 0
    starting: int = 0
    running: int = 0
    complete: int = 0
    failed: int = 0
    lost: int = 0
    unknown: int = 0


class GroupProgress(Record, frozen=True):
    """A batch group's indexes, as the scheduler last saw them. The others are under way."""

    succeeded: int = 0
    failed: int = 0  # with no attempt left
    skipped: int = 0
    held: int = 0  # by depends_on or max_running
    reason: str = ""  # why some are held or skipped


class ChildrenSummary(Record, frozen=True):
    """A job's periodic or dispatched copies by status."""

    pending: int = 0
    running: int = 0
    dead: int = 0


class JobSummary(Record, frozen=True):
    """Counts of what a job runs."""

    namespace: str = DEFAULT_NAMESPACE
    job_id: str = ""
    groups: dict[str, GroupSummary] = {}
    children: ChildrenSummary = ChildrenSummary()
    create_index: int = 0
    modify_index: int = 0
    # By group, for a job with depends_on, max_running or max_failures in one.
    progress: Annotated[dict[str, GroupProgress], Since(2)] = {}
