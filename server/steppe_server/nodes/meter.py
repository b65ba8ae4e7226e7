"""Measures nodes when someone asks, through whichever servers they are on. Nothing is logged."""

import asyncio
from collections.abc import Mapping, Sequence
from itertools import islice

import msgspec

from steppe_model.base import SECOND, Duration, Record
from steppe_model.errors import InvalidError, SteppeError
from steppe_model.node_protocol.calls import Measure, MeasuredTask, NodeCall, NodeReply
from steppe_server.nodes.relay import Relay
from steppe_server.nodes.streams import NodeStreams
from steppe_server.pacing import BatchLimiter
from steppe_server.raft.interface import Consensus

METHOD = "usage.measure"
NODES_AT_ONCE = 250  # in one batch
STARTED_AT_ONCE = 16
ANSWER_S = 4.0  # that a node has, beyond the interval
MAX_REASON = 200

NOT_CONNECTED = "it is not connected to a server that answers"
NO_ANSWER = "it did not answer in time"
TOO_OLD = "it runs an older release"
MAX_FIGURE = 1e15  # MHz or bytes

Requests = Mapping[str, Measure]  # by node id


class NodeFigures(Record, frozen=True):
    tasks: tuple[MeasuredTask, ...] = ()
    cpu_mhz: float = 0.0  # as the next, of the whole machine, if that was asked for
    memory_bytes: int = 0
    failure: str = ""  # why there are no figures


_decode_requests = msgspec.msgpack.Decoder(dict[str, Measure]).decode
_decode_figures = msgspec.msgpack.Decoder(dict[str, NodeFigures]).decode


def batches(requests: Requests) -> list[Requests]:
    left = iter(requests.items())
    return [dict(islice(left, NODES_AT_ONCE)) for _ in range(0, len(requests), NODES_AT_ONCE)]


class Meter:
    def __init__(self, consensus: Consensus, streams: NodeStreams, relay: Relay) -> None:
        self._consensus, self._streams, self._relay = consensus, streams, relay
        self._starting = BatchLimiter(STARTED_AT_ONCE)
        consensus.serve_members(METHOD, self._serve)

    async def measure(self, batch: Requests) -> dict[str, NodeFigures]:
        """An answer for every node, if only the reason that it has no figures."""
        consensus = self._consensus
        elsewhere = {key: each for key, each in batch.items() if key not in self._streams}
        others = [each.id for each in consensus.members if each.id != consensus.me.id]
        asking = [asyncio.create_task(self._measure_own(batch))]
        if elsewhere:
            asking += [asyncio.create_task(self._ask_server(each, elsewhere)) for each in others]
        found: dict[str, NodeFigures] = {}
        try:
            for answer in asyncio.as_completed(asking):
                for node_id, figures in (await answer).items():
                    if node_id not in found or found[node_id].failure:
                        found[node_id] = figures
                if len(found) == len(batch):  # a server that is down has nothing to add
                    break
        finally:
            for task in asking:
                task.cancel()
        absent = NodeFigures(failure=NOT_CONNECTED)
        return {node_id: found.get(node_id, absent) for node_id in batch}

    async def measure_in_turns(
        self, alloc_ids: Mapping[str, Sequence[str]], interval: Duration
    ) -> list[MeasuredTask]:
        """One batch of nodes per interval, so more nodes make it longer, not heavier."""
        requests = {node_id: Measure(tuple(ids), interval) for node_id, ids in alloc_ids.items()}
        measured = []
        for batch in batches(requests) or [{}]:
            pause = asyncio.sleep(interval / SECOND)  # a batch may fail at once
            answers, _ = await asyncio.gather(self.measure(batch), pause)
            measured += [task for answer in answers.values() for task in answer.tasks]
        return measured

    async def _ask_server(self, member_id: str, batch: Requests) -> dict[str, NodeFigures]:
        takes_s = max(each.interval for each in batch.values()) / SECOND + ANSWER_S
        payload = msgspec.msgpack.encode(batch)
        try:
            answer = await self._consensus.call_member(member_id, METHOD, payload, takes_s)
        except SteppeError:
            return {}
        return _decode_figures(answer)

    async def _serve(self, payload: bytes) -> bytes:
        return msgspec.msgpack.encode(await self._measure_own(_decode_requests(payload)))

    async def _measure_own(self, batch: Requests) -> dict[str, NodeFigures]:
        own = [node_id for node_id in batch if node_id in self._streams]
        answers = await asyncio.gather(*(self._ask_node(each, batch[each]) for each in own))
        return dict(zip(own, answers, strict=True))

    async def _ask_node(self, node_id: str, request: Measure) -> NodeFigures:
        await self._starting.enter()
        if not (stream := self._streams.get(node_id)):
            return NodeFigures(failure=NOT_CONNECTED)
        try:
            async with asyncio.timeout(request.interval / SECOND + ANSWER_S):
                reply = await self._relay.ask(stream, NodeCall(node_id, measure=request))
        except TimeoutError:
            return NodeFigures(failure=NO_ANSWER)
        except InvalidError:  # to such a node, the call asks for nothing
            return NodeFigures(failure=TOO_OLD)
        except SteppeError as error:
            return NodeFigures(failure=str(error)[:MAX_REASON])
        return _figures(request, reply)


def _figures(request: Measure, reply: NodeReply) -> NodeFigures:
    """A node speaks only for what it was asked about, and only in numbers that can be added up."""
    asked = set(request.alloc_ids)
    tasks = tuple(
        each
        for each in reply.measured
        if each.alloc_id in asked and _are_sound(each.cpu_mhz, each.memory_bytes)
    )
    if not request.host:
        return NodeFigures(tasks)
    host = reply.host_usage
    if host is None or not _are_sound(host.cpu_mhz, host.memory_used):
        return NodeFigures(failure="it gave no figures")
    return NodeFigures(tasks, host.cpu_mhz, host.memory_used)


def _are_sound(*figures: float) -> bool:
    return all(0 <= each <= MAX_FIGURE for each in figures)
