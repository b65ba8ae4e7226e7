"""The settings of a server and of the HTTP port."""

from dataclasses import dataclass, field
from ipaddress import IPv4Address, IPv6Address
from pathlib import Path

from steppe_model.base import HOUR, MINUTE, SECOND, Duration
from steppe_model.metrics import MetricSource
from steppe_wire.tls import Tls

SERVER_DIR = "server"  # in an agent's data directory
RAFT_DIR = "raft"  # in that
HISTORY_FILE = "history.sqlite"  # likewise
RESULTS_DIR = "results"  # likewise


@dataclass(frozen=True, kw_only=True)
class S3Config:
    endpoint: str  # a URL
    bucket: str
    access_key: str
    secret_key: str = field(repr=False)
    region: str = "us-east-1"
    ca_file: str = ""  # empty: the system's authorities


@dataclass(frozen=True, kw_only=True)
class ResultsConfig:
    """The store of uploads and of batch allocations' results."""

    retention: Duration = 7 * 24 * HOUR
    max_size_mb: int = 50 * 1024  # on this server's disk
    s3: S3Config | None = None


@dataclass(frozen=True, kw_only=True)
class LeaderConfig:
    """What the control plane needs, with or without sockets."""

    data_dir: Path | None = None
    tls: Tls | None = None  # of the rpc port
    acl_enabled: bool = False
    encryption_key_file: Path | None = None
    workers: int = 64  # most wait for a commit, which they share
    min_heartbeat_ttl: Duration = 10 * SECOND
    heartbeat_grace: Duration = 10 * SECOND
    failover_heartbeat_ttl: Duration = 5 * MINUTE
    job_gc_threshold: Duration = 4 * HOUR
    failed_job_gc_threshold: Duration = 72 * HOUR  # Friday night's can be retried on Monday
    eval_gc_threshold: Duration = HOUR  # for allocations too
    deployment_gc_threshold: Duration = HOUR
    node_gc_threshold: Duration = 24 * HOUR
    autoscaling_interval: Duration = 5 * SECOND  # over which use is measured
    history_retention: Duration = 30 * 24 * HOUR
    history_max_mb: int = 2048
    results: ResultsConfig = ResultsConfig()


@dataclass(frozen=True, kw_only=True)
class ServerConfig(LeaderConfig):
    name: str
    datacenter: str
    data_dir: Path
    bind: str  # host:port
    advertise: str
    http_address: str
    bootstrap_expect: int = 1
    retry_join: tuple[str, ...] = ()
    retry_interval_s: float = 1.0


@dataclass(frozen=True)
class DnsConfig:
    addresses: tuple[IPv4Address | IPv6Address, ...]
    port: int
    domain: str
    ttl_s: int


@dataclass(frozen=True)
class AgentInfo:
    """The agent that serves the API."""

    name: str
    datacenter: str
    version: str
    is_server: bool
    node_id: str  # empty if it runs no node
    rpc_address: str
    http_address: str
    tls: Tls | None = None  # of either port
    metric_sources: tuple[MetricSource, ...] = ()  # of its jobs and tasks
