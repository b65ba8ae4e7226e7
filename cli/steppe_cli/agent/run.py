"""Starts an agent's parts, waits for a signal or a failure, and stops them in reverse."""

import asyncio
import gc
import os
import resource
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from datetime import UTC, datetime
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import structlog

from steppe_cli.agent import data_dir
from steppe_cli.agent.certificate import check_certificate, read_tls, warn_of_expiry, watch_expiry
from steppe_cli.agent.file import LOG_LEVELS, AgentFile
from steppe_cli.agent.logs import configure_logs
from steppe_cli.agent.roles import dns_config, dns_token, node_config, server_config
from steppe_cli.agent.settings import Endpoint, Settings
from steppe_cli.framework.files import reporting_os_errors
from steppe_cli.output.terminal import fields
from steppe_model.errors import SteppeError
from steppe_model.metrics import MetricSource
from steppe_server.agent import AgentServer, preload
from steppe_server.config import AgentInfo
from steppe_wire.remote import Remote
from steppe_wire.tls import Tls

_GC_THRESHOLD = 10_000  # so that what a burst of requests holds dies before it is promoted
# Beside a busy thread, the loop waits this long after each system call and each NumPy call.
_SWITCH_INTERVAL_S = 0.0001
# Tasks of other users must reach their directories and logs. What is private has a mode of its own.
_UMASK = 0o022

log = structlog.get_logger()


def run_agent(settings: Settings) -> None:
    file = settings.file
    configure_logs(LOG_LEVELS[file.log_level.lower()], file.log_json)
    tls = read_tls(file)
    _check_port("HTTP", settings.http)
    if file.server.enabled:
        _check_port("rpc", settings.rpc)
    dns_token(file.dns)  # so that a bad file changes nothing
    for each in settings.dns:
        _check_port("DNS", each)
        _check_port("DNS", each, socket.SOCK_DGRAM)
    _load_parts(file)
    _raise_file_limit()
    os.umask(_UMASK)
    directory = data_dir.locked(Path(file.data_dir)) if file.data_dir else data_dir.temporary()
    with directory as path:
        asyncio.run(_Agent(settings, path, tls).serve())


def _load_parts(file: AgentFile) -> None:
    """An import on the running loop would stall it for long enough to cost an election."""
    preload(with_server=file.server.enabled, with_dns=file.dns.enabled)
    if file.client.enabled:
        import_module("steppe_client.agent")
    gc.freeze()  # the GC need not walk the modules again
    gc.set_threshold(_GC_THRESHOLD)
    sys.setswitchinterval(_SWITCH_INTERVAL_S)


def _raise_file_limit() -> None:
    """Each connection is a file, and a shell's usual limit is 1,024."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def _check_port(role: str, endpoint: Endpoint, kind: int = socket.SOCK_STREAM) -> None:
    """Before anything is written, so that a busy port changes nothing."""
    family = socket.AF_INET6 if ":" in endpoint.host else socket.AF_INET
    with (
        reporting_os_errors(f"listen for {role} on {endpoint}"),
        socket.socket(family, kind) as probe,
    ):
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, kind == socket.SOCK_STREAM)
        probe.bind(endpoint)


class _Agent:
    def __init__(self, settings: Settings, path: Path, tls: Tls | None) -> None:
        self._settings, self._file, self._path, self._tls = settings, settings.file, path, tls
        self._rpc_tls = tls if settings.file.tls.rpc else None
        self._parts = AsyncExitStack()
        self._server = AgentServer(self._parts)
        self._node_id = ""
        self._metric_sources: list[MetricSource] = []
        self._failures: asyncio.Queue[SteppeError] = asyncio.Queue()
        self._has_dns_token = self._file.dns.enabled and bool(self._file.dns.token_file)

    async def serve(self) -> None:
        loop = asyncio.get_running_loop()
        stopping = asyncio.Event()
        loop.add_signal_handler(signal.SIGINT, stopping.set)
        loop.add_signal_handler(signal.SIGTERM, stopping.set)
        # A plain -dev agent has nothing to reload, and should not outlive its terminal.
        has_secrets = self._tls or self._file.server.encryption_key_file or self._has_dns_token
        reloads = has_secrets or not self._settings.dev
        loop.add_signal_handler(signal.SIGHUP, self._reload if reloads else stopping.set)
        async with self._parts:
            running = asyncio.create_task(self._run_parts())
            running.add_done_callback(lambda _: stopping.set())
            await stopping.wait()
            running.cancel()
            with suppress(asyncio.CancelledError):
                await running
            log.info("stopping")
            await self._server.hand_over()

    def _reload(self) -> None:
        reloads: dict[str, Callable[[], None]] = {}
        if self._tls:
            reloads["certificates"] = self._reload_certificates
        if self._server.has_server and self._file.server.encryption_key_file:
            reloads["encryption keys"] = self._server.reload_keys
        if self._has_dns_token:
            reloads["DNS token"] = lambda: self._server.use_dns_token(dns_token(self._file.dns))
        for what, reload in reloads.items():
            try:
                reload()
                log.info(f"reloaded the {what}")
            except SteppeError as error:
                log.error(f"kept the earlier {what}", reason=str(error))
        if not reloads:
            log.warning("SIGHUP reloads certificates, keys and tokens; settings need a restart")

    def _reload_certificates(self) -> None:
        assert self._tls is not None
        check_certificate(self._file, datetime.now(UTC))
        self._tls.reload()
        warn_of_expiry(self._tls)

    async def _run_parts(self) -> None:
        """Ends only by raising, or by being cancelled."""
        if self._file.server.enabled:
            await self._start_server()
        remote = await self._start_node() if self._file.client.enabled else None
        await self._start_http(remote)
        if (dns := self._file.dns).enabled:
            with reporting_os_errors(f"listen for DNS on port {dns.port}"):
                await self._server.start_dns(dns_config(dns), dns_token(dns), remote)
        self._announce()
        if self._tls:
            watcher = asyncio.create_task(watch_expiry(self._tls))
            self._parts.callback(watcher.cancel)
        waits = [
            asyncio.create_task(self._failures.get()),
            asyncio.create_task(self._server.wait_failed()),
        ]
        try:
            raise await next(asyncio.as_completed(waits))
        finally:
            for each in waits:
                each.cancel()

    async def _start_server(self) -> None:
        config = server_config(self._settings, self._path, self._rpc_tls)
        with reporting_os_errors(f"write to the data directory {self._path}"):
            config.data_dir.mkdir(0o700, exist_ok=True)
        self._metric_sources.append(await self._server.start_server(config))

    async def _start_node(self) -> Remote:
        from steppe_client.agent import NodeAgent

        data_dir.let_tasks_pass(self._path)
        remote = Remote(self._settings.servers, tls=self._rpc_tls)
        self._parts.push_async_callback(remote.close)
        node = NodeAgent(node_config(self._settings, self._path), remote, remote.learn_servers)
        await node.start()
        self._parts.push_async_callback(node.stop, kill_tasks=self._settings.dev)
        self._node_id = node.node_id
        self._metric_sources.append(node.metrics)
        node.on_failure = self._failures.put_nowait
        return remote

    async def _start_http(self, remote: Remote | None) -> None:
        settings, file = self._settings, self._file
        about = AgentInfo(
            name=file.name,
            datacenter=file.datacenter,
            version=version("steppe"),
            is_server=file.server.enabled,
            node_id=self._node_id,
            rpc_address=str(settings.advertised_rpc) if file.server.enabled else "",
            http_address=str(settings.advertised_http),
            tls=self._tls,
            metric_sources=tuple(self._metric_sources),
        )
        tls = self._tls if file.tls.http else None
        verify_clients = file.tls.verify_https_client
        await self._server.start_http(about, settings.http, tls, verify_clients, remote)

    def _announce(self) -> None:
        settings, file = self._settings, self._file
        if not file.log_json:
            print(f"Steppe agent v{version('steppe')} started. Ctrl-C stops it.")
            fields(
                [
                    ("Name", file.name),
                    ("Datacenter", file.datacenter),
                    (
                        "HTTP",
                        f"{'https' if file.tls.http else 'http'}://{settings.advertised_http}",
                    ),
                    ("RPC", settings.advertised_rpc if file.server.enabled else None),
                    ("DNS", ", ".join(map(str, settings.dns)) or None),
                    ("Node ID", self._node_id or None),
                    ("Data", self._path),
                ]
            )
        log.info("agent started", name=file.name, server=file.server.enabled, node_id=self._node_id)
        if settings.is_open:
            log.warning("listening beyond loopback without both TLS and ACLs")
