"""The parts of a job that describe one task. Names and defaults follow the job file."""

from typing import Annotated, Any, Literal

from steppe_model.base import MINUTE, SECOND, Duration, Record
from steppe_model.levels import Since
from steppe_model.literals import Unchecked

NO_MEMORY_CAP = -1  # as memory_max_mb

NumaAffinity = Unchecked[Literal["none", "prefer", "require"]]
RestartMode = Unchecked[Literal["fail", "delay"]]
CheckType = Unchecked[Literal["", "http", "tcp", "script"]]
CheckProtocol = Unchecked[Literal["", "http", "https"]]
InitialStatus = Unchecked[Literal["", "passing", "warning", "critical"]]
AddressMode = Unchecked[Literal["", "auto", "host", "driver", "alloc"]]
OnUpdate = Unchecked[Literal["", "require_healthy", "ignore_warnings", "ignore"]]
ServiceProvider = Unchecked[Literal["nomad", "consul"]]
ChangeMode = Unchecked[Literal["restart", "signal", "script", "noop"]]
ArtifactMode = Unchecked[Literal["any", "file", "dir"]]
LifecycleHook = Unchecked[Literal["", "prestart", "poststart", "poststop"]]


class Constraint(Record, frozen=True):
    """A rule that a node must meet."""

    attribute: str = ""
    operator: str = "="
    value: str = ""


class Affinity(Record, frozen=True):
    """A preference for, or with a negative weight against, matching nodes."""

    attribute: str = ""
    operator: str = "="
    value: str = ""
    weight: int = 50


class DeviceRequest(Record, frozen=True):
    """Whole devices for one task, a share of one device, or units of a counted resource."""

    name: str = ""  # type, vendor/type or vendor/type/model
    count: int = 1
    constraints: tuple[Constraint, ...] = ()
    affinities: tuple[Affinity, ...] = ()
    # A share of one instance is asked for in one of these two ways.
    fraction: Annotated[float | None, Since(2)] = None
    memory_mb: Annotated[int | None, Since(2)] = None

    @property
    def type(self) -> str:
        return self.name.split("/", 2)[:2][-1]

    @property
    def is_share(self) -> bool:
        return self.fraction is not None or self.memory_mb is not None


class Numa(Record, frozen=True):
    """How reserved cores relate to NUMA nodes."""

    affinity: NumaAffinity = "none"
    devices: tuple[str, ...] = ()  # requested devices that must share the cores' NUMA node


class Resources(Record, frozen=True):
    """What one task reserves."""

    cpu: int = 100  # MHz; with cores, 0
    cores: int = 0
    memory_mb: int = 300
    memory_max_mb: int = 0
    devices: tuple[DeviceRequest, ...] = ()
    numa: Numa | None = None
    secrets_mb: Annotated[int, Since(2)] = 0  # reserved as memory; 0: 1 MB, and not reserved


class RestartPolicy(Record, frozen=True):
    """How a node restarts a failed task in place."""

    attempts: int = 2
    interval: Duration = 30 * MINUTE
    delay: Duration = 15 * SECOND
    mode: RestartMode = "fail"
    render_templates: bool = False


class CheckRestart(Record, frozen=True):
    """Restart the task when a check keeps failing."""

    limit: int = 0
    grace: Duration = SECOND
    ignore_warnings: bool = False


class Check(Record, frozen=True):
    """A health check of a service."""

    name: str = ""
    type: CheckType = ""
    interval: Duration = 0
    timeout: Duration = 0
    port: str = ""
    address_mode: AddressMode = ""
    protocol: CheckProtocol = ""
    path: str = ""
    method: str = ""
    header: dict[str, tuple[str, ...]] = {}
    body: str = ""
    tls_skip_verify: bool = False
    tls_server_name: str = ""
    command: str = ""
    args: tuple[str, ...] = ()
    task: str = ""
    initial_status: InitialStatus = ""
    success_before_passing: int = 0
    failures_before_critical: int = 0
    on_update: OnUpdate = ""  # empty: as the service
    check_restart: CheckRestart | None = None


class Service(Record, frozen=True):
    """An entry in the service catalogue."""

    name: str = ""
    provider: ServiceProvider = "consul"  # both mean the built-in catalogue
    port: str = ""
    address: str = ""
    address_mode: AddressMode = "auto"
    task: str = ""
    tags: tuple[str, ...] = ()
    canary_tags: tuple[str, ...] = ()
    meta: dict[str, str] = {}
    canary_meta: dict[str, str] = {}
    on_update: OnUpdate = "require_healthy"
    checks: tuple[Check, ...] = ()
    check_restart: CheckRestart | None = None


class ChangeScript(Record, frozen=True):
    """A command to run in the task when its template changes."""

    command: str = ""
    args: tuple[str, ...] = ()
    timeout: Duration = 5 * SECOND
    fail_on_error: bool = False


class TemplateWait(Record, frozen=True):
    """How long a template's inputs must be quiet before it is rendered again."""

    min: Duration = 5 * SECOND
    max: Duration = 4 * MINUTE


class Template(Record, frozen=True):
    """A file rendered from a Go template."""

    source: str = ""
    data: str = ""
    destination: str = ""
    env: bool = False
    change_mode: ChangeMode = "restart"
    change_signal: str = ""
    change_script: ChangeScript | None = None
    once: bool = False
    splay: Duration = 5 * SECOND
    perms: str = "0644"
    uid: int | None = None
    gid: int | None = None
    left_delimiter: str = "{{"
    right_delimiter: str = "}}"
    error_on_missing_key: bool = False
    wait: TemplateWait | None = None


class Artifact(Record, frozen=True):
    """A file, archive or repository fetched before the task starts."""

    source: str = ""
    destination: str = "local/"
    mode: ArtifactMode = "any"
    options: dict[str, str] = {}
    headers: dict[str, str] = {}
    insecure: bool = False
    chown: bool = False


class Lifecycle(Record, frozen=True):
    """When a task runs, relative to the group's main tasks."""

    hook: LifecycleHook = ""
    sidecar: bool = False


class LogConfig(Record, frozen=True):
    """Rotation of a task's stdout and stderr."""

    max_files: int = 10
    max_file_size_mb: int = 10
    disabled: bool = False


class VolumeMount(Record, frozen=True):
    """Where a group's volume appears in a task."""

    volume: str = ""
    destination: str = ""
    read_only: bool = False


class Task(Record, frozen=True):
    """One process or container."""

    name: str = ""
    driver: str = ""
    config: dict[str, Any] = {}  # the driver's settings
    user: str = ""
    env: dict[str, str] = {}
    meta: dict[str, str] = {}
    resources: Resources = Resources()
    constraints: tuple[Constraint, ...] = ()
    affinities: tuple[Affinity, ...] = ()
    restart: RestartPolicy | None = None  # unset: the group's
    lifecycle: Lifecycle | None = None
    leader: bool = False
    kill_signal: str = ""
    kill_timeout: Duration = 5 * SECOND
    shutdown_delay: Duration = 0
    logs: LogConfig = LogConfig()
    services: tuple[Service, ...] = ()
    templates: tuple[Template, ...] = ()
    artifacts: tuple[Artifact, ...] = ()
    volume_mounts: tuple[VolumeMount, ...] = ()
    dispatch_payload_file: str = ""  # under the task's local/
    outputs: Annotated[tuple[str, ...], Since(2)] = ()  # patterns of the files to keep at its end
    upload: Annotated[str, Since(2)] = ""  # the digest of a folder to start in
