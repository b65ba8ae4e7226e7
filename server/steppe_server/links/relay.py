"""Carries a call to a node and its answer back, through whichever server the node is on."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import aclosing

from msgspec.structs import replace

from steppe_model.api import nodes
from steppe_model.api.method import Api, Entrance
from steppe_model.errors import (
    NotFoundError,
    OverloadedError,
    UnavailableError,
    error_named,
)
from steppe_model.node_calls import NodeCall, NodeReply
from steppe_model.node_link import AnswerFrame
from steppe_server.links.link import Link, Links
from steppe_server.store import Store

MAX_CALLS = 2000
PICK_UP_S = 15.0


class Exchange:
    """A caller and the node's Answer stream read each other's frames, so nothing is buffered."""

    def __init__(self, inputs: AsyncIterator[NodeCall]) -> None:
        self.inputs = inputs
        self.answers: asyncio.Future[AsyncIterator[AnswerFrame]] = asyncio.Future()
        self.over = asyncio.Event()


class Relay:
    def __init__(self, store: Store, links: Links, peer: Callable[[str], Entrance]) -> None:
        self._store = store
        self._links = links
        self._peer = peer
        self._exchanges: dict[str, Exchange] = {}

    async def call(
        self, first: NodeCall, inputs: AsyncIterator[NodeCall], token: str
    ) -> AsyncGenerator[NodeReply, None]:
        """A server that was asked by another, and does not have the node, gives no frame."""
        link, consensus = self._links.get(first.node_id), self._store.consensus
        if link:
            ways = [self._ask_node(link, first, inputs)]
        elif first.relayed:
            return
        else:
            others = (each.address for each in consensus.members if each.id != consensus.me.id)
            ways = [
                self._ask_server(self._peer(address).acting_as(token), first, inputs)
                for address in others
            ]
        answered = False
        for way in ways:
            async with aclosing(way) as replies:
                async for reply in replies:
                    answered = True
                    yield reply
            if answered:
                return
        raise UnavailableError(f"node {first.node_id} is not connected to any server")

    async def _ask_server(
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

    async def _ask_node(
        self, link: Link, first: NodeCall, inputs: AsyncIterator[NodeCall]
    ) -> AsyncGenerator[NodeReply, None]:
        if len(self._exchanges) >= MAX_CALLS:
            raise OverloadedError(f"this server already relays {MAX_CALLS} calls to nodes")
        call_id = self._store.rng.randbytes(16).hex()
        exchange = self._exchanges[call_id] = Exchange(inputs)
        try:
            link.ask(call_id, first)
            done, _ = await asyncio.wait([exchange.answers], timeout=PICK_UP_S)
            if not done:
                raise UnavailableError(f"node {link.node_id} does not answer")
            async for frame in exchange.answers.result():
                if frame.error_kind:
                    raise error_named(frame.error_kind, frame.error)
                if frame.reply:
                    yield frame.reply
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
