"""What an agent file may say. Names and nesting are Nomad's."""

import re
from ipaddress import ip_address, ip_network
from typing import ClassVar

from msgspec import Struct, field

from steppe_cli.agent.devices import DeviceBlock, ResourceBlock, declared_devices
from steppe_model.addresses import LAST_PORT
from steppe_model.base import ALL_POOLS, DEFAULT_POOL, HOUR, SECOND, Duration
from steppe_model.errors import InvalidError, suggestion
from steppe_model.spec.drivers import DRIVERS
from steppe_model.state.cluster import SCOPE_NAME, SCOPE_NAME_RULE
from steppe_wire.failover import host_and_port

LOG_LEVELS = {"trace": 10, "debug": 10, "info": 20, "warn": 30, "error": 40}

_MAX_INT32 = 2**31 - 1
_NO_GOSSIP = "Steppe has no gossip: Raft travels on the rpc port, so remove this setting"


def _check_range(name: str, value: float | None, low: int, high: int = _MAX_INT32) -> None:
    if value is not None and not low <= value <= high:
        raise InvalidError(f"{name} must be from {low:,} to {high:,}, not {value:,}")


def _check_positive(block: Struct, *names: str) -> None:
    for name in names:
        if (duration := getattr(block, name)) is not None and duration <= 0:
            raise InvalidError(f"{name} must be more than 0s")


def _check_host(name: str, text: str) -> None:
    if "{{" in text:
        raise InvalidError(f"{name} cannot be an address template; write the address itself")
    try:
        ip_address(text)
    except ValueError:
        if text and not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,252}", text):
            raise InvalidError(
                f'{name} must be an IP address or a host name, not "{text}"'
            ) from None


def split_address(text: str) -> tuple[str, int | None]:
    """`host`, `host:port`, or an IPv6 address with its port after brackets."""
    match = re.fullmatch(r"(?:\[(.+)\]|([^:]+))(?::([0-9]{1,5}))?", text)
    if not match:
        return text, None
    return match[1] or match[2], int(match[3]) if match[3] else None


def numbers_in(name: str, text: str) -> tuple[int, ...]:
    """The numbers in a list such as "22,80,8000-8010"."""
    numbers: set[int] = set()
    for part in filter(str.strip, text.split(",")):
        match = re.fullmatch(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?", part)
        if not match or not int(match[1]) <= int(match[2] or match[1]) <= LAST_PORT:
            raise InvalidError(f'{name} takes numbers up to {LAST_PORT} and ranges, not "{part}"')
        numbers.update(range(int(match[1]), int(match[2] or match[1]) + 1))
    return tuple(sorted(numbers))


class Ports(Struct, frozen=True):
    REFUSED: ClassVar = {"serf": _NO_GOSSIP}

    http: int = 4646
    rpc: int = 4647

    def __post_init__(self) -> None:
        _check_range("http", self.http, 1, LAST_PORT)
        _check_range("rpc", self.rpc, 1, LAST_PORT)


class Addresses(Struct, frozen=True):
    REFUSED: ClassVar = {"serf": _NO_GOSSIP}

    http: str = ""
    rpc: str = ""

    def __post_init__(self) -> None:
        _check_host("http", self.http)
        _check_host("rpc", self.rpc)


class Advertise(Addresses, frozen=True):
    def __post_init__(self) -> None:
        for name, text in (("http", self.http), ("rpc", self.rpc)):
            host, port = split_address(text)
            _check_host(name, host)
            _check_range(f"{name} port", port, 1, LAST_PORT)


class ClientJoin(Struct, frozen=True):
    retry_join: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for address in self.retry_join:
            if address.startswith("provider="):
                raise InvalidError("cloud auto-join is not supported; list the rpc addresses")
            host_and_port(address)


class ServerJoin(ClientJoin, frozen=True):
    REFUSED: ClassVar = {
        "retry_max": "retry_max is not supported: a server keeps trying until it has joined",
        "start_join": "start_join is not supported; use retry_join",
    }

    retry_interval: Duration | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_positive(self, "retry_interval")


class S3Block(Struct, frozen=True):
    endpoint: str = ""
    bucket: str = ""
    access_key: str = ""
    secret_key_file: str = ""
    region: str = "us-east-1"
    ca_file: str = ""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"https?://[A-Za-z0-9_.:\[\]-]+/?", self.endpoint):
            raise InvalidError('endpoint must be a URL with no path, as "https://s3.example.com"')
        if not re.fullmatch(r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]", self.bucket):
            raise InvalidError("bucket must be 3 to 63 small letters, digits, dots and hyphens")
        if not (self.access_key and self.secret_key_file and self.region):
            raise InvalidError("an s3 block needs access_key, secret_key_file and a region")
        if self.ca_file and not self.endpoint.startswith("https:"):
            raise InvalidError("ca_file needs an https endpoint")


class ResultsBlock(Struct, frozen=True):
    retention: Duration | None = None
    max_size_mb: int | None = None
    s3: S3Block | None = None

    def __post_init__(self) -> None:
        if self.retention is not None and self.retention < SECOND:
            raise InvalidError("retention must be at least 1s")
        _check_range("max_size_mb", self.max_size_mb, 1)
        if self.s3 and self.max_size_mb:
            raise InvalidError("max_size_mb limits the servers' disks; give the bucket a quota")


class ServerBlock(Struct, frozen=True):
    REFUSED: ClassVar = {
        "encrypt": _NO_GOSSIP,
        "retry_join": "retry_join belongs in a server_join block",
        "default_scheduler_config": "use `steppe operator scheduler set-config` instead",
    }

    enabled: bool = False
    bootstrap_expect: int = 0
    server_join: ServerJoin = field(default_factory=ServerJoin)
    encryption_key_file: str = ""
    num_schedulers: int | None = None
    min_heartbeat_ttl: Duration | None = None
    heartbeat_grace: Duration | None = None
    failover_heartbeat_ttl: Duration | None = None
    job_gc_threshold: Duration | None = None
    eval_gc_threshold: Duration | None = None
    deployment_gc_threshold: Duration | None = None
    node_gc_threshold: Duration | None = None
    history_retention: Duration | None = None
    history_max_mb: int | None = None
    results: ResultsBlock = field(default_factory=ResultsBlock)

    def __post_init__(self) -> None:
        _check_range("bootstrap_expect", self.bootstrap_expect, 0, 15)
        _check_range("num_schedulers", self.num_schedulers, 1, 1024)
        _check_range("history_max_mb", self.history_max_mb, 1, 1 << 20)
        _check_positive(self, *SERVER_DURATIONS)


SERVER_DURATIONS = (
    "min_heartbeat_ttl",
    "heartbeat_grace",
    "failover_heartbeat_ttl",
    "job_gc_threshold",
    "eval_gc_threshold",
    "deployment_gc_threshold",
    "node_gc_threshold",
    "history_retention",
)


class ReservedBlock(Struct, frozen=True):
    cpu: int = 0
    memory: int = 0
    disk: int = 0
    reserved_ports: str = ""
    cores: str = ""

    def __post_init__(self) -> None:
        for name in ("cpu", "memory", "disk"):
            _check_range(name, getattr(self, name), 0)
        numbers_in("reserved_ports", self.reserved_ports)
        numbers_in("cores", self.cores)


class HostVolumeBlock(Struct, frozen=True):
    path: str = ""
    read_only: bool = False

    def __post_init__(self) -> None:
        if not self.path.startswith("/"):
            raise InvalidError("a host_volume needs an absolute path")


class HostNetworkBlock(Struct, frozen=True):
    cidr: str = ""
    interface: str = ""

    def __post_init__(self) -> None:
        if not self.cidr and not self.interface:
            raise InvalidError("a host_network needs cidr or interface")
        try:
            ip_network(self.cidr or "::/0", strict=False)
        except ValueError:
            raise InvalidError(f'"{self.cidr}" is not a network such as "10.0.0.0/24"') from None


class ClientBlock(Struct, frozen=True):
    REFUSED: ClassVar = {"options": "options is not supported; set drivers up in plugin blocks"}

    enabled: bool = False
    servers: tuple[str, ...] = ()
    server_join: ClientJoin = field(default_factory=ClientJoin)
    meta: dict[str, str] = {}
    node_class: str = ""
    node_pool: str = DEFAULT_POOL
    network_interface: str = ""
    cpu_total_compute: int = 0
    memory_total_mb: int = 0
    disk_total_mb: int = 0
    reserved: ReservedBlock = field(default_factory=ReservedBlock)
    host_volume: dict[str, HostVolumeBlock] = {}
    host_network: dict[str, HostNetworkBlock] = {}
    device: dict[str, DeviceBlock] = {}
    resource: dict[str, ResourceBlock] = {}
    min_dynamic_port: int = 20_000
    max_dynamic_port: int = 32_000
    max_kill_timeout: Duration | None = None
    disable_remote_exec: bool = False
    allow_unenforced_limits: bool | None = None  # if not given, only under -dev
    gc_max_allocs: int = 50_000
    gc_disk_usage_threshold: float = 80.0
    gc_interval: Duration = 60 * SECOND

    def __post_init__(self) -> None:
        for address in self.servers:
            host_and_port(address)
        for name in ("cpu_total_compute", "memory_total_mb", "disk_total_mb", "gc_max_allocs"):
            _check_range(name, getattr(self, name), 0)
        _check_range("min_dynamic_port", self.min_dynamic_port, 1, LAST_PORT)
        _check_range("max_dynamic_port", self.max_dynamic_port, self.min_dynamic_port, LAST_PORT)
        _check_range("gc_disk_usage_threshold", self.gc_disk_usage_threshold, 0, 100)
        _check_positive(self, "max_kill_timeout", "gc_interval")
        declared_devices(self.device, self.resource)
        if not SCOPE_NAME.fullmatch(self.node_pool) or self.node_pool == ALL_POOLS:
            raise InvalidError(f'node_pool must be {SCOPE_NAME_RULE}, and not "{ALL_POOLS}"')


class DockerVolumes(Struct, frozen=True):
    enabled: bool = False


class DockerAuth(Struct, frozen=True):
    config: str = ""


class DockerGc(Struct, frozen=True):
    image: bool = True
    image_delay: Duration | None = None

    def __post_init__(self) -> None:
        _check_positive(self, "image_delay")
        if self.image_delay and not self.image:
            raise InvalidError("image_delay does nothing with image = false")


class PluginConfig(Struct, frozen=True):
    """The settings of every driver; `_PLUGINS` says which belong to which."""

    enabled: bool | None = None
    endpoint: str | None = None
    allow_privileged: bool | None = None
    allow_caps: tuple[str, ...] | None = None
    infra_image: str | None = None
    volumes: DockerVolumes | None = None
    auth: DockerAuth | None = None
    gc: DockerGc | None = None

    def __post_init__(self) -> None:
        if self.endpoint is not None and not self.endpoint.startswith(("unix://", "tcp://")):
            raise InvalidError("endpoint must start with unix:// or tcp://")


_PLUGINS: dict[str, tuple[str, ...]] = dict.fromkeys(DRIVERS, ()) | {
    "raw_exec": ("enabled",),
    "docker": (
        "endpoint",
        "allow_privileged",
        "allow_caps",
        "infra_image",
        "volumes",
        "auth",
        "gc",
    ),
}


class Plugin(Struct, frozen=True):
    config: PluginConfig = field(default_factory=PluginConfig)


class TlsBlock(Struct, frozen=True):
    http: bool = False
    rpc: bool = False
    ca_file: str = ""
    cert_file: str = ""
    key_file: str = ""
    verify_server_hostname: bool = True
    verify_https_client: bool = False

    def __post_init__(self) -> None:
        files = (self.ca_file, self.cert_file, self.key_file)
        if (self.http or self.rpc) and not all(files):
            raise InvalidError("a tls block needs ca_file, cert_file and key_file")
        if any(files) and not (self.http or self.rpc):
            raise InvalidError("a tls block does nothing without http = true or rpc = true")
        if not self.verify_server_hostname:
            raise InvalidError("verify_server_hostname must be true: the role is always verified")
        if self.verify_https_client and not self.http:
            raise InvalidError("verify_https_client needs http = true")


class AclBlock(Struct, frozen=True):
    enabled: bool = False


class DnsBlock(Struct, frozen=True):
    REFUSED: ClassVar = {
        "recursors": "Steppe forwards no queries; have the host's resolver send it only its domain",
        "token": "keep the token in a file of its own, and name that in token_file",
    }

    enabled: bool = False
    addresses: tuple[str, ...] = ("127.0.0.1",)  # not bind_addr, since DNS asks for no token
    port: int = 8600
    domain: str = "steppe"
    ttl: Duration = SECOND
    token_file: str = ""

    def __post_init__(self) -> None:
        _check_range("the number of addresses", len(self.addresses), 1, 16)
        for text in self.addresses:
            try:
                is_wildcard = ip_address(text).is_unspecified
            except ValueError:
                raise InvalidError(f'addresses takes IP addresses, not "{text}"') from None
            if is_wildcard:  # an answer could leave from another address than its query came to
                raise InvalidError(
                    f'addresses cannot hold "{text}"; list each address to listen on'
                )
        if len(set(map(ip_address, self.addresses))) < len(self.addresses):
            raise InvalidError("addresses holds an address twice")
        _check_range("port", self.port, 1, LAST_PORT)
        if not re.fullmatch(r"(?=.{1,128}$)([A-Za-z0-9-]{1,63}(\.|$))+", self.domain):
            raise InvalidError(
                f'domain must be a DNS name of up to 128 characters, not "{self.domain}"'
            )
        if self.ttl % SECOND or not 0 <= self.ttl <= HOUR:
            raise InvalidError("ttl must be whole seconds, from 0s to 1h")


class AgentFile(Struct, frozen=True):
    REFUSED: ClassVar = {
        "consul": "Consul is not supported; remove the block: services have a built-in catalogue",
        "vault": "Vault is not supported; remove the block and keep secrets in variables",
        "telemetry": "telemetry has no settings: metrics are always at /v1/metrics",
        "ui": "ui has no settings: it is always at /ui/",
        "autopilot": "autopilot is not supported; use `steppe operator raft remove-peer`",
        "plugin_dir": "plugin_dir is not supported: the drivers are built in",
        "log_file": "log_file is not supported: the agent logs to standard error",
    }

    name: str = ""
    region: str = "global"
    datacenter: str = "dc1"
    data_dir: str = ""
    bind_addr: str = "127.0.0.1"
    addresses: Addresses = field(default_factory=Addresses)
    advertise: Advertise = field(default_factory=Advertise)
    ports: Ports = field(default_factory=Ports)
    log_level: str = "info"
    log_json: bool = False
    disable_update_check: bool = True
    tls: TlsBlock = field(default_factory=TlsBlock)
    acl: AclBlock = field(default_factory=AclBlock)
    dns: DnsBlock = field(default_factory=DnsBlock)
    server: ServerBlock = field(default_factory=ServerBlock)
    client: ClientBlock = field(default_factory=ClientBlock)
    plugin: dict[str, Plugin] = {}

    def __post_init__(self) -> None:
        _check_host("bind_addr", self.bind_addr)
        if self.region != "global":
            raise InvalidError('region must be "global": Steppe has one region')
        if not self.datacenter or "*" in self.datacenter:
            raise InvalidError("datacenter may not be empty or hold *")
        if not self.disable_update_check:
            raise InvalidError("disable_update_check must be true: Steppe checks for no updates")
        if self.log_level.lower() not in LOG_LEVELS:
            hint = suggestion(self.log_level.lower(), LOG_LEVELS)
            hint = hint or "; use debug, info, warn or error"
            raise InvalidError(f'log_level cannot be "{self.log_level}"{hint}')
        for name, plugin in self.plugin.items():
            _check_plugin(name, plugin.config)


def _check_plugin(name: str, config: PluginConfig) -> None:
    if name not in _PLUGINS:
        hint = suggestion(name, _PLUGINS) or f"; the drivers are {', '.join(_PLUGINS)}"
        raise InvalidError(f'plugin "{name}" does not exist{hint}')
    for setting in config.__struct_fields__:
        if getattr(config, setting) is not None and setting not in _PLUGINS[name]:
            raise InvalidError(f'plugin "{name}" has no setting {setting}')
