"""An agent's files and flags, merged and checked as a whole."""

import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from steppe_cli.agent.file import AgentFile, split_address
from steppe_cli.framework.flags import key_values
from steppe_model.addresses import is_loopback, with_port
from steppe_model.base import Duration
from steppe_model.errors import InvalidError
from steppe_wire.failover import host_and_port

Block = TypeVar("Block", bound=Struct)

_SERVER_FLAGS = ("bootstrap_expect", "retry_join", "retry_interval")
_CLIENT_FLAGS = ("servers", "meta", "node_class", "node_pool", "network_interface")


class Flags(NamedTuple):
    dev: bool
    server: bool | None
    client: bool | None
    dns: bool | None
    insecure: bool
    log_json: bool | None
    data_dir: str | None
    bind: str | None
    node: str | None
    dc: str | None
    log_level: str | None
    bootstrap_expect: int | None
    retry_join: tuple[str, ...]
    retry_interval: Duration | None
    servers: str | None
    meta: tuple[str, ...]
    node_class: str | None
    node_pool: str | None
    network_interface: str | None


class Endpoint(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return with_port(self.host, self.port)

    @property
    def is_wildcard(self) -> bool:
        return self.host in ("0.0.0.0", "::")


@dataclass(frozen=True)
class Settings:
    file: AgentFile  # with the flags applied
    dev: bool
    is_open: bool  # reachable beyond loopback, without TLS or without ACLs
    http: Endpoint
    rpc: Endpoint  # as advertised_rpc, only for a server
    advertised_http: Endpoint
    advertised_rpc: Endpoint

    @property
    def dns(self) -> list[Endpoint]:
        block = self.file.dns
        return [Endpoint(each, block.port) for each in block.addresses if block.enabled]

    @property
    def servers(self) -> list[str]:
        """Where this agent's node first looks for the cluster."""
        client, server = self.file.client, self.file.server
        addresses = [*client.servers, *client.server_join.retry_join]
        if server.enabled:
            own = self.advertised_rpc if self.rpc.is_wildcard else self.rpc
            # Its own server may refuse to serve, and then tells it of no others.
            addresses = [str(own), *addresses, *server.server_join.retry_join]
        return list(dict.fromkeys(map(host_and_port, addresses)))


def read_settings(paths: Sequence[Path], flags: Flags) -> Settings:
    file = AgentFile()
    if paths:
        from steppe_jobspec.agent_file import read_agent_files

        file = read_agent_files(paths, into=AgentFile)
    file = _with_flags(file, flags)
    _check_roles(file, flags)
    http = Endpoint(file.addresses.http or file.bind_addr, file.ports.http)
    rpc = Endpoint(file.addresses.rpc or file.bind_addr, file.ports.rpc)
    listening = (http, rpc) if file.server.enabled else (http,)
    exposed = [endpoint for endpoint in listening if not is_loopback(endpoint.host)]
    secured = file.tls.http and file.tls.rpc and file.acl.enabled
    if exposed and not secured and not flags.insecure:
        raise InvalidError(
            f"Refusing to listen on {exposed[0]} without TLS (http and rpc) and ACLs, since "
            "whoever reaches it could run commands on every node: set them up with "
            "`steppe cluster init`, or give -insecure."
        )
    if file.server.enabled and http == rpc:
        raise InvalidError(f"The http and rpc ports cannot both be {rpc.port}.")
    if file.dns.enabled:
        _check_dns(file, listening)
    advertised_rpc = _advertised(file.advertise.rpc, rpc)
    if file.server.enabled and advertised_rpc.is_wildcard:
        raise InvalidError(
            f"Others cannot reach a server at {advertised_rpc}; "
            'give its address in advertise { rpc = "..." }.'
        )
    if file.server.enabled and is_loopback(advertised_rpc.host):
        _refuse_remote_peers(file, advertised_rpc)
    advertised_http = _advertised(file.advertise.http, http)
    if advertised_http.is_wildcard:
        host = socket.gethostname() if advertised_rpc.is_wildcard else advertised_rpc.host
        advertised_http = Endpoint(host, advertised_http.port)
    is_open = bool(exposed) and not secured
    return Settings(file, flags.dev, is_open, http, rpc, advertised_http, advertised_rpc)


def _check_dns(file: AgentFile, listening: Sequence[Endpoint]) -> None:
    for each in listening:
        if each.port == file.dns.port and (each.is_wildcard or each.host in file.dns.addresses):
            raise InvalidError(f"The dns block cannot have port {each.port}: the API has it.")
    if file.dns.token_file and not file.acl.enabled:
        raise InvalidError(
            "The dns block's token_file does nothing without acl { enabled = true }."
        )


def _refuse_remote_peers(file: AgentFile, advertised: Endpoint) -> None:
    for peer in file.server.server_join.retry_join:
        host, _ = split_address(host_and_port(peer))
        with suppress(ValueError):  # a name may yet stand for loopback
            if not ip_address(host).is_loopback:
                raise InvalidError(
                    f"The server at {peer} could not reach this one at {advertised}; "
                    'give this one\'s address in bind_addr or advertise { rpc = "..." }.'
                )


def _advertised(text: str, bound: Endpoint) -> Endpoint:
    host, port = split_address(text)
    return Endpoint(host or bound.host, port or bound.port)


def _overridden(block: Block, **changes: Any) -> Block:
    return replace(block, **{name: value for name, value in changes.items() if value is not None})


def _with_flags(file: AgentFile, flags: Flags) -> AgentFile:
    join = _overridden(
        file.server.server_join,
        retry_join=flags.retry_join or None,
        retry_interval=flags.retry_interval,
    )
    server = _overridden(
        file.server,
        enabled=True if flags.dev else flags.server,
        bootstrap_expect=flags.bootstrap_expect,
        server_join=join,
    )
    client = _overridden(
        file.client,
        enabled=True if flags.dev else flags.client,
        servers=tuple(map(str.strip, flags.servers.split(","))) if flags.servers else None,
        meta=file.client.meta | key_values(flags.meta, "-meta"),
        node_class=flags.node_class,
        node_pool=flags.node_pool,
        network_interface=flags.network_interface,
    )
    if flags.dev:
        server = replace(server, bootstrap_expect=server.bootstrap_expect or 1)
        client = replace(client, network_interface=client.network_interface or "lo")
    return _overridden(
        file,
        name=flags.node or file.name or socket.gethostname(),
        datacenter=flags.dc,
        data_dir=flags.data_dir,
        bind_addr=flags.bind,
        log_level=flags.log_level,
        log_json=flags.log_json,
        dns=_overridden(file.dns, enabled=flags.dns),
        server=server,
        client=client,
    )


def _check_roles(file: AgentFile, flags: Flags) -> None:
    server, client = file.server, file.client
    if not server.enabled and not client.enabled:
        raise InvalidError(
            "Say what to run: -dev, -server, -client, or a -config that enables one."
        )
    if flags.dev and (flags.server is False or flags.client is False):
        raise InvalidError("-dev runs both a server and a node.")
    if not file.data_dir and not flags.dev:
        raise InvalidError("An agent needs a data directory: give -data-dir or data_dir.")
    if server.enabled and not server.bootstrap_expect and not server.server_join.retry_join:
        raise InvalidError(
            "A server needs -bootstrap-expect to found a cluster, or -retry-join to join one."
        )
    if server.enabled and file.acl.enabled and not server.encryption_key_file and not flags.dev:
        raise InvalidError(
            "With ACLs, a server needs encryption_key_file, the same on every server; "
            "`steppe cluster init` writes one."
        )
    if not server.enabled and not client.servers and not client.server_join.retry_join:
        raise InvalidError("A node needs its servers' rpc addresses: give -servers or servers.")
    if not server.enabled:
        _refuse_flags(flags, _SERVER_FLAGS, "server")
    if not client.enabled:
        _refuse_flags(flags, _CLIENT_FLAGS, "client")


def _refuse_flags(flags: Flags, names: Sequence[str], role: str) -> None:
    for name in names:
        if getattr(flags, name):
            raise InvalidError(f"-{name.replace('_', '-')} needs -{role}.")
