"""Starts an agent's parts, waits for a signal or a failure, and stops them in reverse."""

import asyncio
import logging
import signal
import socket
import sys
from contextlib import AsyncExitStack, suppress
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import structlog

from steppe_cli.agent import data_dir
from steppe_cli.agent.file import LOG_LEVELS
from steppe_cli.agent.roles import node_config, server_config
from steppe_cli.agent.settings import Endpoint, Settings
from steppe_cli.files import explained
from steppe_cli.terminal import fields, safe
from steppe_model.api.method import Api
from steppe_wire.remote import Remote

if TYPE_CHECKING:
    from steppe_server.server import Server

_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)

log = structlog.get_logger()


def run_agent(settings: Settings) -> None:
    file = settings.file
    _configure_logs(LOG_LEVELS[file.log_level.lower()], file.log_json)
    _check_port("HTTP", settings.http)
    if file.server.enabled:
        _check_port("rpc", settings.rpc)
    directory = data_dir.locked(Path(file.data_dir)) if file.data_dir else data_dir.temporary()
    with directory as path:
        asyncio.run(_serve(settings, path))


def _check_port(role: str, endpoint: Endpoint) -> None:
    """Before anything is written, so that a busy port changes nothing."""
    family = socket.AF_INET6 if ":" in endpoint.host else socket.AF_INET
    with explained(f"listen for {role} on {endpoint}"), socket.socket(family) as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind(endpoint)


def _configure_logs(level: int, as_json: bool) -> None:
    console = structlog.dev.ConsoleRenderer(
        colors=False, repr_native_str=False, exception_formatter=structlog.dev.plain_traceback
    )
    rendering: list[structlog.typing.Processor] = (
        [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
        if as_json
        else [_escaped, console]
    )
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso", utc=True),
            *rendering,
        ],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.WriteLoggerFactory(sys.stderr),
        cache_logger_on_first_use=True,
    )
    logging.basicConfig(level=max(level, logging.WARNING))


def _escaped(_: object, __: str, event: structlog.typing.EventDict) -> structlog.typing.EventDict:
    return {key: safe(value) if isinstance(value, str) else value for key, value in event.items()}


async def _serve(settings: Settings, path: Path) -> None:
    loop = asyncio.get_running_loop()
    stopping = asyncio.Event()
    for number in _STOP_SIGNALS:
        loop.add_signal_handler(number, stopping.set)
    # SIGHUP's default would end the agent; under -dev, a closed terminal should end it tidily.
    loop.add_signal_handler(signal.SIGHUP, stopping.set if settings.dev else _refuse_reload)
    async with AsyncExitStack() as parts:
        running = asyncio.create_task(_run_parts(settings, path, parts))
        running.add_done_callback(lambda _: stopping.set())
        await stopping.wait()
        running.cancel()
        with suppress(asyncio.CancelledError):
            await running
        log.info("stopping")


def _refuse_reload() -> None:
    log.warning("SIGHUP reloads nothing; restart the agent to change its settings")


async def _run_parts(settings: Settings, path: Path, parts: AsyncExitStack) -> None:
    """Ends only by raising, or by being cancelled."""
    server = await _start_server(settings, path, parts) if settings.file.server.enabled else None
    api: Api | None = server.api if server else None
    node_id = ""
    if settings.file.client.enabled:
        remote, node_id = await _start_node(settings, path, parts)
        api = api or remote
    assert api is not None
    await _start_http(settings, api, node_id, parts)
    _announce(settings, path, node_id)
    if server:
        raise await server.wait_failed()
    await asyncio.Event().wait()


async def _start_server(settings: Settings, path: Path, parts: AsyncExitStack) -> "Server":
    from steppe_server.server import Server

    config = server_config(settings, path)
    with explained(f"write to the data directory {path}"):
        config.data_dir.mkdir(0o700, exist_ok=True)
    server = Server(config)
    await server.start()
    parts.push_async_callback(server.stop)
    return server


async def _start_node(settings: Settings, path: Path, parts: AsyncExitStack) -> tuple[Remote, str]:
    from steppe_client.agent import NodeAgent

    remote = Remote(settings.servers)
    parts.push_async_callback(remote.close)
    with explained(f"start the node in {path}"):
        node = NodeAgent(node_config(settings, path), remote, remote.learn_servers)
        await node.start()
    parts.push_async_callback(node.stop, kill_tasks=settings.dev)
    return remote, node.node_id


async def _start_http(settings: Settings, api: Api, node_id: str, parts: AsyncExitStack) -> None:
    from steppe_server.http import AgentInfo, HttpServer

    is_server = settings.file.server.enabled
    about = AgentInfo(
        name=settings.file.name,
        datacenter=settings.file.datacenter,
        version=version("steppe"),
        is_server=is_server,
        node_id=node_id,
        rpc_address=str(settings.advertised_rpc) if is_server else "",
        http_address=str(settings.advertised_http),
    )
    http = HttpServer(api, about, *settings.http)
    with explained(f"listen for HTTP on {settings.http}"):
        await http.start()
    parts.push_async_callback(http.stop)


def _announce(settings: Settings, path: Path, node_id: str) -> None:
    file = settings.file
    rpc = settings.advertised_rpc if file.server.enabled else None
    if not file.log_json:
        print(f"Steppe agent v{version('steppe')} started. Ctrl-C stops it.")
        fields(
            [
                ("Name", file.name),
                ("Datacenter", file.datacenter),
                ("HTTP", f"http://{settings.advertised_http}"),
                ("RPC", rpc),
                ("Node ID", node_id or None),
                ("Data", path),
            ]
        )
    log.info("agent started", name=file.name, server=file.server.enabled, node_id=node_id)
    if not settings.http.is_loopback or (rpc and not settings.rpc.is_loopback):
        log.warning("listening with no TLS and no access control")
