"""The table of operations, and what each is given to work with."""

from asyncio import Semaphore
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from steppe_model.api.common import ALL_NAMESPACES
from steppe_model.api.method import DelegatingApi, Duplex, Feed, Method, Request, Response, Unary
from steppe_model.errors import InvalidError
from steppe_scheduler.scheduler import Scheduler
from steppe_server.access.certificates import Revocations
from steppe_server.access.identity import Caller, Identity
from steppe_server.access.open_calls import OpenCalls
from steppe_server.access.rights import Rights
from steppe_server.config import LeaderConfig
from steppe_server.history.history import History
from steppe_server.keys.manager import KeyManager
from steppe_server.metrics import Metrics
from steppe_server.nodes.admission import NodeAdmission
from steppe_server.nodes.heartbeats import HeartbeatBatcher
from steppe_server.nodes.meter import Meter
from steppe_server.nodes.relay import Relay
from steppe_server.nodes.streams import NodeStreams
from steppe_server.operations.queue_snapshots import QueueSnapshots
from steppe_server.operations.top_turns import TopTurns
from steppe_server.pacing import Pacer
from steppe_server.results.blobs import Blobs
from steppe_server.state.event_log import EventLog
from steppe_server.state.store import Store

Handler = TypeVar("Handler")

MAX_REBALANCE_PLANS = 4  # at once


@dataclass
class Context:
    store: Store
    scheduler: Scheduler
    pacer: Pacer
    events: EventLog
    streams: NodeStreams
    heartbeats: HeartbeatBatcher
    relay: Relay
    meter: Meter
    node_admission: NodeAdmission
    peer: Callable[[str], DelegatingApi]
    config: LeaderConfig
    keys: KeyManager
    revocations: Revocations
    node_calls: OpenCalls
    metrics: Metrics
    history: History | None
    blobs: Blobs
    queue_snapshots: QueueSnapshots = field(default_factory=QueueSnapshots)
    rebalance_planners: Semaphore = field(default_factory=lambda: Semaphore(MAX_REBALANCE_PLANS))
    top_turns: TopTurns = field(default_factory=TopTurns)
    # The rest is set for each call.
    caller: Caller = field(default_factory=Caller)
    identify: Callable[[], Identity] = field(default=lambda: Identity(Rights("nobody")))

    @property
    def identity(self) -> Identity:
        """By the tokens and policies as they are now, so do not keep it across a wait."""
        return self.identify()

    @property
    def author(self) -> str:
        """The caller, as a job's history names it."""
        token, origin, via = self.identity.token, self.caller.origin, self.caller.via
        parts = [f"{token.name} (token {token.id[:8]})".strip() if token else "anonymous"]
        if origin.holder:
            parts.append(f"with the certificate of {origin.holder}")
        if origin.address:
            parts.append(f"from {origin.address}")
        if via:
            parts.append(f"through {via.holder or via.address}")
        return " ".join(parts)

    def visible(self, namespace: str, capability: str = "read-job") -> Callable[[str], bool]:
        """Whether a list for `namespace` shows the rows of some namespace to this caller."""
        rights = self.identity.rights
        return lambda each: (
            namespace in (each, ALL_NAMESPACES) and rights.allows("namespace", each, capability)
        )


OPERATIONS: dict[Method[Any, Any], Any] = {}


def _adder(method: Method[Any, Any]) -> Callable[[Handler], Handler]:
    def add(handler: Handler) -> Handler:
        OPERATIONS[method] = handler
        return handler

    return add


def unary(
    method: Unary[Request, Response],
) -> Callable[[Callable[[Context, Request], Awaitable[Response]]], object]:
    return _adder(method)


def feed(
    method: Feed[Request, Response],
) -> Callable[[Callable[[Context, Request], AsyncGenerator[Response, None]]], object]:
    return _adder(method)


def duplex(
    method: Duplex[Request, Response],
) -> Callable[
    [Callable[[Context, AsyncIterator[Request]], AsyncGenerator[Response, None]]], object
]:
    return _adder(method)


async def first_of(requests: AsyncIterator[Request]) -> Request:
    async for request in requests:
        return request
    raise InvalidError("the stream ended before its first message")
