"""The DNS port, over UDP and TCP."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from random import Random
from typing import Any, cast

import dns.rdata
from dns.rcode import Rcode

from steppe_model.api.method import DelegatingApi
from steppe_server.config import DnsConfig
from steppe_server.dns.cache import ServiceCache
from steppe_server.dns.messages import Response, bare_response, is_query, read_query
from steppe_server.pacing import Pacer

MAX_WAITING = 1_000  # queries over UDP
MAX_CONNECTIONS = 128
IDLE_S = 10.0  # for a connection's next query to arrive, and its answer to leave

dns.rdata.load_all_types(disable_dynamic_load=True)


class DnsServer:
    def __init__(self, api: DelegatingApi, config: DnsConfig, token: str) -> None:
        self._api, self._config = api, config
        self._cache = ServiceCache(api.acting_as(token))
        self._pacer, self._rng = Pacer(), Random()
        self._listeners: list[asyncio.Server | asyncio.DatagramTransport] = []
        self._waiting: set[asyncio.Task[None]] = set()
        self._connections: set[asyncio.Task[None]] = set()

    def use_token(self, token: str) -> None:
        self._cache.api = self._api.acting_as(token)

    async def start(self) -> None:
        """Raises OSError, after which it must still be stopped."""
        loop, port = asyncio.get_running_loop(), self._config.port
        for host in map(str, self._config.addresses):
            self._listeners.append(await asyncio.start_server(self._accept, host, port))
            transport, _ = await loop.create_datagram_endpoint(lambda: _Udp(self), (host, port))
            self._listeners.append(transport)

    async def stop(self) -> None:
        for listener in self._listeners:
            listener.close()
        tasks = self._waiting | self._connections
        for each in tasks:
            each.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self._cache.close()

    async def _respond(self, packet: bytes, over_tcp: bool) -> bytes:
        query = await self._pacer.run(lambda: read_query(packet))
        if isinstance(query, Rcode):
            return bare_response(packet, query)
        response = Response(query, self._config, over_tcp)
        service = response.service
        entry = await self._cache.get((service.namespace, service.name)) if service else None

        def write() -> bytes:
            if service:
                response.add_service(entry, self._rng)
            return response.to_wire()

        return await self._pacer.run(write)

    def receive(self, packet: bytes, send: Callable[[bytes], None]) -> None:
        async def respond() -> None:
            send(await self._respond(packet, over_tcp=False))

        if not is_query(packet):
            return
        if len(self._waiting) >= MAX_WAITING:
            send(bare_response(packet, Rcode.SERVFAIL))
        else:
            _start(respond(), self._waiting)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if len(self._connections) >= MAX_CONNECTIONS:
            writer.close()
        else:
            _start(self._converse(reader, writer), self._connections)

    async def _converse(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.transport.set_write_buffer_limits(0)  # so that `drain` leaves nothing to abort
        try:
            with suppress(OSError, asyncio.IncompleteReadError):  # a timeout is an OSError
                while True:
                    async with asyncio.timeout(IDLE_S):
                        length = int.from_bytes(await reader.readexactly(2))
                        packet = await reader.readexactly(length)
                        if not is_query(packet):
                            return
                    response = await self._respond(packet, over_tcp=True)
                    writer.write(len(response).to_bytes(2) + response)
                    await asyncio.wait_for(writer.drain(), IDLE_S)
        finally:
            writer.transport.abort()


class _Udp(asyncio.DatagramProtocol):
    def __init__(self, server: DnsServer) -> None:
        self._server, self._is_full = server, False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.DatagramTransport, transport)

    def datagram_received(self, data: bytes, addr: Any) -> None:
        self._server.receive(data, partial(self._send, addr))

    def pause_writing(self) -> None:
        self._is_full = True

    def resume_writing(self) -> None:
        self._is_full = False

    def _send(self, peer: Any, response: bytes) -> None:
        if not self._is_full:  # the transport's buffer has no limit, and the caller will ask again
            self._transport.sendto(response, peer)


def _start(work: Coroutine[Any, Any, None], tasks: set[asyncio.Task[None]]) -> None:
    task = asyncio.create_task(work)
    tasks.add(task)
    task.add_done_callback(tasks.discard)
