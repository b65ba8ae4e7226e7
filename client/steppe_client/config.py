"""The settings of a node agent."""

from dataclasses import dataclass, field
from pathlib import Path

from steppe_model.base import DEFAULT_POOL, SECOND, Duration
from steppe_model.spec.docker_settings import DEFAULT_CAPABILITIES
from steppe_model.state.node import DeviceGroup, HostVolume, Reserved


@dataclass(frozen=True)
class DockerConfig:
    """The `docker` plugin's settings."""

    endpoint: str = ""  # unix:///path or tcp://host:port; empty: no engine is contacted
    allow_privileged: bool = False
    volumes_enabled: bool = False  # whether tasks may mount paths outside their allocation
    allow_caps: tuple[str, ...] = DEFAULT_CAPABILITIES
    auth_config: str = ""  # a Docker config.json that holds registry credentials
    infra_image: str = ""  # holds a bridge group's network; empty: the driver's choice
    gc_images: bool = True  # whether the images that the node pulled are removed once unused
    gc_image_delay: Duration | None = None  # None: by how full the engine's disk is


@dataclass(frozen=True)
class HostNetworkConfig:
    """A named network: the first address that is on `interface` and within `cidr`."""

    name: str
    cidr: str = ""
    interface: str = ""


@dataclass(frozen=True)
class NodeConfig:
    """What an operator says about a node. Zero or empty means "measure it"."""

    data_dir: Path
    name: str = ""  # empty: the host's name
    datacenter: str = "dc1"
    region: str = "global"
    node_class: str = ""
    pool: str = DEFAULT_POOL
    meta: dict[str, str] = field(default_factory=dict)
    http_address: str = ""
    network_interface: str = ""  # empty: that of the default route, or else of the cluster
    servers: tuple[str, ...] = ()  # where it first looks for the cluster
    cpu_total_compute: int = 0  # MHz
    memory_total_mb: int = 0
    disk_total_mb: int = 0
    reserved: Reserved = field(default_factory=Reserved)
    host_volumes: dict[str, HostVolume] = field(default_factory=dict)
    host_networks: tuple[HostNetworkConfig, ...] = ()
    devices: tuple[DeviceGroup, ...] = ()  # one without ids only adds to those that are found
    min_dynamic_port: int = 20_000
    max_dynamic_port: int = 32_000
    max_kill_timeout: Duration = 0  # caps a task's kill_timeout; 0: no cap
    disable_remote_exec: bool = False
    gc_max_allocs: int = 50_000  # ended allocations whose directories are kept
    gc_disk_usage_threshold: float = 80.0  # percent of the disk above which fewer are kept
    gc_interval: Duration = 60 * SECOND
    fingerprint_interval: Duration = 30 * SECOND
    allow_unenforced_limits: bool = False
    raw_exec_enabled: bool = False
    docker: DockerConfig = DockerConfig()
    sysfs: Path = Path("/sys")  # where the CPU topology is read
