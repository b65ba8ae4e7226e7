"""Carries a call to a node and its answer back, through whichever server the node is on."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator
from contextlib import aclosing, contextmanager
from enum import Enum, auto

from msgspec.structs import replace

from steppe_model.api import nodes
from steppe_model.api.method import Api, DelegatingApi
from steppe_model.errors import (
    ConflictError,
    NotFoundError,
    OverloadedError,
    SteppeError,
    UnavailableError,
    error_named,
)
from steppe_model.node_protocol.calls import NodeCall, NodeReply
from steppe_model.node_protocol.stream import AnswerFrame
from steppe_server.access.authorizers import is_probe
from steppe_server.access.identity import Caller
from steppe_server.nodes.streams import NodeStream, NodeStreams
from steppe_server.raft.interface import Member
from steppe_server.state.store import Store

MAX_CALLS = 2000
PICK_UP_S = 15.0
PROBE_S = 2.0
PROBE_HOP_S = 0.5  # more, through another server


class Presence(Enum):
    """What asking every server for a node has found."""

    ANSWERS = auto()
    ABSENT = auto()  # no server has its stream
    SILENT = auto()  # its stream gives no answer, or a minority of the servers gives none
    UNKNOWN = auto()  # too few servers answer


async def _frames(*calls: NodeCall) -> AsyncIterator[NodeCall]:
    for call in calls:
        yield call


class Exchange:
    """A caller and the node's Answer stream read each other's frames, so nothing is buffered."""

    def __init__(self, inputs: AsyncIterator[NodeCall]) -> None:
        self.inputs = inputs
        self.answers: asyncio.Future[AsyncIterator[AnswerFrame]] = asyncio.Future()
        self.over = asyncio.Event()


class Relay:
    def __init__(
        self, store: Store, streams: NodeStreams, peer: Callable[[str], DelegatingApi]
    ) -> None:
        self._store = store
        self._streams = streams
        self._peer = peer
        self._exchanges: dict[str, Exchange] = {}

    async def call(
        self, first: NodeCall, inputs: AsyncIterator[NodeCall], caller: Caller
    ) -> AsyncGenerator[NodeReply, None]:
        """A server that was asked by another, and does not have the node, gives no frame."""
        stream, consensus = self._streams.get(first.node_id), self._store.consensus
        if stream and is_probe(first):
            await self._probe(stream)
            yield NodeReply()
            return
        if stream:
            routes = [self._call_node(stream, first, inputs)]
        elif first.relayed:
            return
        else:
            origin = replace(caller.origin, role=caller.role or "")
            others = (each.address for each in consensus.members if each.id != consensus.me.id)
            routes = [
                self._call_through_server(
                    self._peer(address).acting_as(caller.token, origin), first, inputs
                )
                for address in others
            ]
        answered = False
        for route in routes:
            async with aclosing(route) as replies:
                async for reply in replies:
                    answered = True
                    yield reply
            if answered:
                return
        raise UnavailableError(f"node {first.node_id} is not connected to any server")

    async def ask(self, stream: NodeStream, call: NodeCall) -> NodeReply:
        """A server's own question to one of its nodes, which answers in one frame."""
        async with aclosing(self._call_node(stream, call, _frames())) as replies:
            async for reply in replies:
                return reply
        raise UnavailableError(f"node {stream.node_id} was cut off before it answered")

    async def presence(self, node_id: str) -> Presence:
        members = self._store.consensus.members
        asking = [asyncio.create_task(self._presence_at(each, node_id)) for each in members]
        try:
            found = []
            for answer in asyncio.as_completed(asking):
                found.append(await answer)
                if found[-1] is Presence.ANSWERS:
                    return Presence.ANSWERS
        finally:
            for task in asking:
                task.cancel()
        if 2 * found.count(Presence.UNKNOWN) > len(found):
            return Presence.UNKNOWN
        return Presence.ABSENT if set(found) == {Presence.ABSENT} else Presence.SILENT

    async def _presence_at(self, member: Member, node_id: str) -> Presence:
        probe = NodeCall(node_id, relayed=True)
        if member.id == self._store.consensus.me.id:
            asked = self.call(probe, _frames(), Caller())
        else:
            asked = self._peer(member.address).duplex(nodes.CALL, _frames(probe))
        try:
            async with asyncio.timeout(PROBE_S + PROBE_HOP_S), aclosing(asked) as replies:
                reply = await anext(replies, None)
        except ConflictError:
            return Presence.SILENT
        except (SteppeError, TimeoutError):
            return Presence.UNKNOWN
        return Presence.ABSENT if reply is None else Presence.ANSWERS

    async def _probe(self, stream: NodeStream) -> None:
        """That the node picks a call up shows that it lives; its answer does not matter."""
        with self._exchange(stream, NodeCall(stream.node_id, stats=True), _frames()) as exchange:
            done, _ = await asyncio.wait([exchange.answers], timeout=PROBE_S)
        if not done:  # not UnavailableError, which the asker could not tell from a lost server
            raise ConflictError(f"node {stream.node_id} holds a stream, but does not answer")

    async def _call_through_server(
        self, server: Api, first: NodeCall, inputs: AsyncIterator[NodeCall]
    ) -> AsyncGenerator[NodeReply, None]:
        answered = asyncio.Event()

        async def frames() -> AsyncIterator[NodeCall]:
            yield replace(first, relayed=True)
            await answered.wait()  # input taken for the wrong server would be lost
            async for frame in inputs:
                yield frame

        try:
            async with aclosing(server.duplex(nodes.CALL, frames())) as replies:
                async for reply in replies:
                    answered.set()
                    yield reply
        except UnavailableError:
            if answered.is_set():
                raise

    async def _call_node(
        self, stream: NodeStream, first: NodeCall, inputs: AsyncIterator[NodeCall]
    ) -> AsyncGenerator[NodeReply, None]:
        with self._exchange(stream, first, inputs) as exchange:
            done, _ = await asyncio.wait([exchange.answers], timeout=PICK_UP_S)
            if not done:
                raise UnavailableError(f"node {stream.node_id} does not answer")
            more = False
            async for frame in exchange.answers.result():
                more = frame.more
                if frame.error_kind:
                    raise error_named(frame.error_kind, frame.error)
                if frame.reply:
                    yield frame.reply
            if more:
                raise UnavailableError(f"node {stream.node_id} was cut off before its answer ended")

    @contextmanager
    def _exchange(
        self, stream: NodeStream, first: NodeCall, inputs: AsyncIterator[NodeCall]
    ) -> Iterator[Exchange]:
        if len(self._exchanges) >= MAX_CALLS:
            raise OverloadedError(f"this server already relays {MAX_CALLS} calls to nodes")
        call_id = self._store.rng.randbytes(16).hex()
        exchange = self._exchanges[call_id] = Exchange(inputs)
        try:
            stream.ask(call_id, first)
            yield exchange
        finally:
            del self._exchanges[call_id]
            exchange.over.set()

    async def answer(
        self, call_id: str, frames: AsyncIterator[AnswerFrame]
    ) -> AsyncGenerator[NodeCall, None]:
        """Lends the node's frames to the caller, and gives the node the caller's input."""
        exchange = self._exchanges.get(call_id)
        if exchange is None or exchange.answers.done():
            raise NotFoundError("the caller has gone")
        exchange.answers.set_result(frames)
        yield NodeCall()  # the node acts only once it hears that the caller still waits
        over = asyncio.ensure_future(exchange.over.wait())
        frame = asyncio.ensure_future(anext(exchange.inputs, None))
        try:
            while True:
                await asyncio.wait([over, frame], return_when=asyncio.FIRST_COMPLETED)
                if not frame.done() or frame.cancelled() or frame.exception():
                    break
                if (call := frame.result()) is None:
                    break
                yield call
                frame = asyncio.ensure_future(anext(exchange.inputs, None))
            await over
        finally:
            over.cancel()
            frame.cancel()
