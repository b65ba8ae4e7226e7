"""A cluster reached over gRPC, for code without an event loop."""

import time
from collections.abc import Callable, Generator, Iterable, Sequence
from typing import Any

import grpc

from steppe_model.api import cluster
from steppe_model.api.method import Duplex, Feed, Request, Response, Unary
from steppe_wire import bridge, failover
from steppe_wire.status import error_of


class BlockingRemote:
    """As `Remote`, with plain iterators."""

    def __init__(self, addresses: Sequence[str], patience_s: float = failover.PATIENCE_S) -> None:
        self._servers = failover.Servers(addresses)
        self._patience_s = patience_s
        self._channels: dict[str, grpc.Channel] = {}

    def close(self) -> None:
        while self._channels:
            self._channels.popitem()[1].close()

    def _channel(self) -> tuple[str, Any]:
        address = self._servers.addresses[0]
        if address not in self._channels:
            self._channels[address] = grpc.insecure_channel(address, failover.CHANNEL_OPTIONS)
        return address, self._channels[address]

    def call(self, method: Unary[Request, Response], request: Request) -> Response:
        data = bridge.encode(failover.with_request_id(request))
        attempts = failover.Attempts(self._servers, self._patience_s)
        while True:
            address, channel = self._channel()
            try:
                reply: bytes = channel.unary_unary(method.path)(
                    data, timeout=failover.attempt_timeout(request)
                )
            except grpc.RpcError as failure:
                time.sleep(attempts.pause_after(address, error_of(failure, address)))
            else:
                self._servers.note(address)
                return bridge.decode(reply, method.response)

    def feed(
        self, method: Feed[Request, Response], request: Request
    ) -> Generator[Response, None, None]:
        data = bridge.encode(request)
        return self._stream(method.response, lambda at: at.unary_stream(method.path)(data))

    def duplex(
        self, method: Duplex[Request, Response], requests: Iterable[Request]
    ) -> Generator[Response, None, None]:
        frames = map(bridge.encode, requests)
        return self._stream(method.response, lambda at: at.stream_stream(method.path)(frames))

    def _stream(
        self, response: type[Response], start: Callable[[Any], Any]
    ) -> Generator[Response, None, None]:
        # Requests cannot be sent twice, so first find a server that answers.
        self.call(cluster.STATUS, cluster.StatusRequest())
        address, channel = self._channel()
        call = start(channel)
        try:
            for reply in call:
                yield bridge.decode(reply, response)
        except grpc.RpcError as failure:
            error = error_of(failure, address)
            self._servers.note(address, error)
            raise error from None
        finally:
            call.cancel()
