"""Settings, in the forms that the server and the node take. The node's load only if it runs."""

import os
import re
import ssl
from dataclasses import replace
from ipaddress import ip_address
from pathlib import Path
from typing import TYPE_CHECKING, Any

from steppe_cli.agent.devices import declared_devices
from steppe_cli.agent.file import SERVER_DURATIONS, DnsBlock, Plugin, ResultsBlock, numbers_in
from steppe_cli.agent.settings import Settings
from steppe_model.base import SECOND
from steppe_model.errors import InvalidError
from steppe_model.state.node import HostVolume, Reserved
from steppe_server.config import SERVER_DIR, DnsConfig, ResultsConfig, S3Config, ServerConfig
from steppe_wire.failover import host_and_port
from steppe_wire.tls import Tls

if TYPE_CHECKING:
    from steppe_client.config import DockerConfig, NodeConfig

_DOCKER_SOCKET = "unix:///var/run/docker.sock"


def _given(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def server_config(settings: Settings, data_dir: Path, tls: Tls | None = None) -> ServerConfig:
    block = settings.file.server
    interval = block.server_join.retry_interval
    return ServerConfig(
        name=settings.file.name,
        datacenter=settings.file.datacenter,
        data_dir=data_dir / SERVER_DIR,
        bind=str(settings.rpc),
        advertise=str(settings.advertised_rpc),
        http_address=str(settings.advertised_http),
        tls=tls,
        acl_enabled=settings.file.acl.enabled,
        encryption_key_file=Path(block.encryption_key_file) if block.encryption_key_file else None,
        bootstrap_expect=block.bootstrap_expect,
        retry_join=tuple(map(host_and_port, block.server_join.retry_join)),
        results=_results_config(block.results),
        **_given(
            retry_interval_s=interval / SECOND if interval else None,
            workers=block.num_schedulers,
            history_max_mb=block.history_max_mb,
            failed_job_gc_threshold=block.job_gc_threshold,  # one that is set holds for all jobs
            **{name: getattr(block, name) for name in SERVER_DURATIONS},
        ),
    )


def _results_config(block: ResultsBlock) -> ResultsConfig:
    config = ResultsConfig(**_given(retention=block.retention, max_size_mb=block.max_size_mb))
    if block.s3 is None:
        return config
    given = block.s3
    try:
        secret_key = Path(given.secret_key_file).read_text("utf-8-sig").strip()
        if given.ca_file:
            ssl.create_default_context(cafile=given.ca_file)
    except (OSError, UnicodeError) as error:
        raise InvalidError(
            f"The s3 block's secret_key_file or ca_file is unusable: {error}"
        ) from None
    if not secret_key:
        raise InvalidError(f"The s3 block's secret_key_file, {given.secret_key_file}, is empty.")
    s3 = S3Config(
        endpoint=given.endpoint.rstrip("/"),
        bucket=given.bucket,
        access_key=given.access_key,
        secret_key=secret_key,
        region=given.region,
        ca_file=given.ca_file,
    )
    return replace(config, s3=s3)


def dns_config(block: DnsBlock) -> DnsConfig:
    addresses = tuple(map(ip_address, block.addresses))
    return DnsConfig(addresses, block.port, block.domain, block.ttl // SECOND)


def dns_token(block: DnsBlock) -> str:
    if not (block.enabled and block.token_file):
        return ""
    try:
        token = Path(block.token_file).read_text("utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        raise InvalidError(f"The dns block's token_file is unusable: {error}") from None
    if not re.fullmatch(r"[!-~]{1,256}", token):
        raise InvalidError(
            f"The dns block's token_file, {block.token_file}, must hold a token's secret alone."
        )
    return token


def node_config(settings: Settings, data_dir: Path) -> "NodeConfig":
    from steppe_client.config import HostNetworkConfig, NodeConfig

    file, block = settings.file, settings.file.client
    raw_exec = file.plugin.get("raw_exec", Plugin()).config.enabled
    unenforced = block.allow_unenforced_limits
    return NodeConfig(
        data_dir=data_dir / "client",
        name=file.name,
        datacenter=file.datacenter,
        node_class=block.node_class,
        pool=block.node_pool,
        meta=block.meta,
        http_address=str(settings.advertised_http),
        network_interface=block.network_interface,
        servers=tuple(settings.servers),
        cpu_total_compute=block.cpu_total_compute,
        memory_total_mb=block.memory_total_mb,
        disk_total_mb=block.disk_total_mb,
        reserved=Reserved(
            cpu=block.reserved.cpu,
            memory_mb=block.reserved.memory,
            disk_mb=block.reserved.disk,
            ports=numbers_in("reserved_ports", block.reserved.reserved_ports),
            cores=numbers_in("cores", block.reserved.cores),
        ),
        host_volumes={
            name: HostVolume(path=volume.path, read_only=volume.read_only)
            for name, volume in block.host_volume.items()
        },
        host_networks=tuple(
            HostNetworkConfig(name, network.cidr, network.interface)
            for name, network in block.host_network.items()
        ),
        devices=declared_devices(block.device, block.resource),
        min_dynamic_port=block.min_dynamic_port,
        max_dynamic_port=block.max_dynamic_port,
        max_kill_timeout=block.max_kill_timeout or 0,
        disable_remote_exec=block.disable_remote_exec,
        gc_max_allocs=block.gc_max_allocs,
        gc_disk_usage_threshold=block.gc_disk_usage_threshold,
        gc_interval=block.gc_interval,
        allow_unenforced_limits=settings.dev if unenforced is None else unenforced,
        raw_exec_enabled=settings.dev if raw_exec is None else raw_exec,
        docker=_docker_config(file.plugin.get("docker")),
    )


def _docker_config(plugin: Plugin | None) -> "DockerConfig":
    """An engine is contacted only if the user asked for one, by a plugin block or DOCKER_HOST."""
    from steppe_client.config import DockerConfig

    config = (plugin or Plugin()).config
    usual = _DOCKER_SOCKET if plugin else ""
    return DockerConfig(
        endpoint=config.endpoint or os.environ.get("DOCKER_HOST") or usual,
        **_given(
            allow_privileged=config.allow_privileged,
            allow_caps=config.allow_caps,
            infra_image=config.infra_image,
            volumes_enabled=config.volumes.enabled if config.volumes else None,
            auth_config=config.auth.config if config.auth else None,
            gc_images=config.gc.image if config.gc else None,
            gc_image_delay=config.gc.image_delay if config.gc else None,
        ),
    )
