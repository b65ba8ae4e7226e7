"""What an agent runs of this package: the HTTP port, and DNS and a server if it has them.

An agent that runs only a node never imports the server, so the imports here are late.
"""

import asyncio
from contextlib import AsyncExitStack
from importlib import import_module
from typing import TYPE_CHECKING

from steppe_model.api.method import DelegatingApi
from steppe_model.errors import SteppeError
from steppe_model.metrics import MetricSource
from steppe_server.config import AgentInfo, DnsConfig, ServerConfig
from steppe_wire.tls import Tls

if TYPE_CHECKING:
    from steppe_server.dns.server import DnsServer
    from steppe_server.server import Server


def preload(with_server: bool, with_dns: bool) -> None:
    """An import on the running loop would stall it for long enough to cost an election."""
    import_module("steppe_server.http.server")
    if with_server:
        import_module("steppe_server.server")
        import_module("steppe_server.job_metrics")
    if with_dns:
        import_module("steppe_server.dns.server")


class AgentServer:
    """Whatever it starts is stopped when `parts` closes."""

    def __init__(self, parts: AsyncExitStack) -> None:
        self._parts = parts
        self._server: Server | None = None
        self._dns: DnsServer | None = None

    @property
    def has_server(self) -> bool:
        return self._server is not None

    async def start_server(self, config: ServerConfig) -> MetricSource:
        from steppe_server.job_metrics import JobMetrics
        from steppe_server.server import Server

        server = Server(config)
        await server.start()
        self._parts.push_async_callback(server.stop)
        self._server = server
        return JobMetrics(server.api)

    async def start_http(
        self,
        agent: AgentInfo,
        address: tuple[str, int],
        tls: Tls | None,
        verify_clients: bool,
        remote: DelegatingApi | None,
    ) -> None:
        """This agent's server answers. If it has none, requests go on to `remote`."""
        from steppe_server.http.server import HttpServer

        api = self._server.api if self._server else remote
        assert api is not None
        guard = self._server.api.revocations.guard if self._server else None
        http = HttpServer(api, agent, *address, tls, verify_clients, guard)
        await http.start()
        self._parts.push_async_callback(http.stop)

    async def start_dns(self, config: DnsConfig, token: str, remote: DelegatingApi | None) -> None:
        """It reads from where the HTTP port does, with the rights of `token`."""
        from steppe_server.dns.server import DnsServer

        api = self._server.api if self._server else remote
        assert api is not None
        self._dns = DnsServer(api, config, token)
        self._parts.push_async_callback(self._dns.stop)
        await self._dns.start()

    def use_dns_token(self, token: str) -> None:
        if self._dns:
            self._dns.use_token(token)

    def reload_keys(self) -> None:
        if self._server:
            self._server.api.keys.reload()

    async def wait_failed(self) -> SteppeError:
        """Completes when the server must exit, and so never if there is none."""
        if self._server is None:
            return await asyncio.Future()
        return await self._server.wait_failed()

    async def hand_over(self) -> None:
        if self._server:
            await self._server.hand_over()
