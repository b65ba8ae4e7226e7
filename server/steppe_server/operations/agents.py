"""What node agents say to servers."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

from steppe_fsm.commands import CatchUp, ReportAllocations, ReportAsHolder, encode
from steppe_fsm.handlers.identities import holder
from steppe_fsm.handlers.restore_merge import is_behind
from steppe_fsm.store.state import State
from steppe_model.api import nodes
from steppe_model.api.common import Written
from steppe_model.base import ALL_POOLS
from steppe_model.errors import ConflictError, InvalidError, SteppeError, UnavailableError
from steppe_model.node_protocol.calls import NodeCall
from steppe_model.node_protocol.stream import (
    MAX_REPORTS,
    MAX_UNLISTED,
    AnswerFrame,
    FromNode,
    Registration,
    ToNode,
)
from steppe_model.state.allocation import AllocationReport
from steppe_model.state.node import GPU, MAX_UNITS
from steppe_server.nodes.admission import NodeRefusedError
from steppe_server.nodes.limits import MAX_AMOUNT, MAX_CORE_ID, MAX_NAME, REPORTED_STATUSES
from steppe_server.nodes.offers import Offers
from steppe_server.nodes.streams import NodeStream
from steppe_server.operations.limits import check_scope
from steppe_server.operations.registry import Context, duplex, first_of, unary
from steppe_server.state.store import Store

MAX_REGISTRATION_BYTES = 1 << 20


def _check(registration: Registration) -> None:
    facts = registration.facts
    capacity, reserved = facts.capacity, facts.reserved
    names = {
        "id": registration.node_id,
        "secret": registration.secret,
        "name": facts.name,
        "datacenter": facts.datacenter,
    }
    for field, name in names.items():
        if not (0 < len(name) <= MAX_NAME and name.isprintable()):
            raise InvalidError(f"a node's {field} must be 1 to {MAX_NAME} printable characters")
    optional = {
        "cluster_id": registration.cluster_id,
        "instance": registration.instance,
        "http_address": registration.http_address,
    }
    for field, name in optional.items():
        if not (len(name) <= MAX_NAME and name.isprintable()):
            raise InvalidError(f"a node's {field} has at most {MAX_NAME} printable characters")
    check_scope("node pool", facts.pool)
    if facts.pool == ALL_POOLS:
        raise InvalidError(f'a node cannot be in the pool "{ALL_POOLS}", which means every pool')
    topology = facts.topology
    amounts = [topology.core_mhz] if topology else []
    for each in (capacity, reserved):
        amounts += each.cpu, each.memory_mb, each.disk_mb
    if not all(0 <= amount <= MAX_AMOUNT for amount in amounts):
        raise InvalidError(f"a node's capacity and reservations must be from 0 to {MAX_AMOUNT}")
    if not 0 < capacity.min_dynamic_port <= capacity.max_dynamic_port < 65_536:
        raise InvalidError("a node's dynamic ports must be a range within 1 to 65535")
    numa_nodes = topology.numa_nodes if topology else ()
    cores = [core for numa in numa_nodes for core in numa.cores]
    if len(set(cores)) < len(cores) or not all(0 <= core < MAX_CORE_ID for core in cores):
        raise InvalidError(f"a node's cores must have distinct ids below {MAX_CORE_ID}")
    instances = [instance for group in facts.devices for instance in group.ids]
    if len(set(instances)) < len(instances):
        raise InvalidError("a node's devices must have distinct ids")
    for group in (each for each in facts.devices if each.count):
        if len(group.ids) != 1 or group.type == GPU or not 0 < group.count <= MAX_UNITS:
            raise InvalidError(f"a counted resource has one id, 1 to {MAX_UNITS} units, and no GPU")
    if len(encode(registration)) > MAX_REGISTRATION_BYTES:
        raise InvalidError(f"a node's facts have at most {MAX_REGISTRATION_BYTES} bytes")


@unary(nodes.REGISTER)
async def register(context: Context, request: Registration) -> Written:
    _check(request)
    try:
        written = await context.node_admission.admit(request, context.caller.origin.serial)
    except NodeRefusedError as refused:
        raise ConflictError(str(refused)) from None
    context.heartbeats.add(request.node_id, context.heartbeats.next_ttl())
    return written


def _refusal_message(state: State, refusal: str = "") -> ToNode:
    level = state.level if state.level > 1 else 0
    return ToNode(level=level, cluster_id=state.cluster.id, refusal=refusal)


async def _ask_for_offers(store: Store, registration: Registration) -> Offers | None:
    node_id, instance = registration.node_id, registration.instance
    if not is_behind(store.state, node_id):
        return None
    if instance and registration.cluster_id not in store.state.cluster.adopted:
        return Offers(store, node_id, instance)
    await store.write(CatchUp(node_id, instance))  # it cannot offer, or has nothing of ours
    return None


@duplex(nodes.CONNECT)
async def connect(
    context: Context, messages: AsyncIterator[FromNode]
) -> AsyncGenerator[ToNode, None]:
    first, store = await first_of(messages), context.store
    registration = first.registration
    if registration is None:
        raise InvalidError("a node's first message must have its registration")
    _check(registration)
    await store.levels.catch_up()
    if await context.node_admission.must_learn_level(registration):
        yield _refusal_message(store.state)
        return
    try:
        await context.node_admission.admit(registration, context.caller.origin.serial)
    except NodeRefusedError as refused:
        yield _refusal_message(store.state, refused.refusal)
        return
    offers = await _ask_for_offers(store, registration)
    node = store.state.nodes.get(registration.node_id)
    if node is None or node.status != "ready":
        raise UnavailableError("the node was given up and must register again")
    if holder(store.state, node.id) != registration.instance:
        raise UnavailableError("another agent has taken over this node's id")
    stream = NodeStream(
        node.id, registration.instance, store.state, context.heartbeats.next_ttl(), offers
    )
    stream.facts = registration.facts
    stream.end_if_overwritten(node.facts)
    context.streams.add(stream)
    listener = asyncio.create_task(_receive_messages(context, stream, first, messages))
    try:
        while True:
            await stream.has_updates.wait()
            await context.streams.sending.enter()
            if stream.error:
                raise stream.error
            servers = tuple(member.address for member in store.consensus.members)
            yield stream.next_message(store.state, servers)
    finally:
        listener.cancel()
        context.streams.discard(stream)


async def _receive_messages(
    context: Context, stream: NodeStream, first: FromNode, messages: AsyncIterator[FromNode]
) -> None:
    admission, serial = context.node_admission, context.caller.origin.serial
    latest = first.registration
    try:
        await _handle_message(context, stream, first)
        async for message in messages:
            await context.streams.receiving.enter()
            if again := message.registration:
                if (again.node_id, again.instance) != (stream.node_id, stream.instance):
                    raise InvalidError("a stream belongs to the node that opened it")
                _check(again)
                latest, stream.facts = again, again.facts
            if latest and (again or admission.must_record(stream.node_id, serial)):
                await admission.update(latest, serial)
            await _handle_message(context, stream, message)
    except SteppeError as error:
        stream.end(error)
    finally:
        stream.end(UnavailableError("the node's stream has ended"))


async def _handle_message(context: Context, stream: NodeStream, message: FromNode) -> None:
    if len(message.reports) > MAX_REPORTS:
        raise InvalidError(f"a message has at most {MAX_REPORTS} reports")
    if any(each.client_status not in REPORTED_STATUSES for each in message.reports):
        raise InvalidError(f"a report's status is one of {', '.join(REPORTED_STATUSES)}")
    if max(len(message.unlisted), len(message.jobs)) > MAX_UNLISTED:
        raise InvalidError(f"a message has at most {MAX_UNLISTED} unlisted allocations")
    if any(len(each.id) > MAX_NAME for each in message.unlisted):
        raise InvalidError(f"an allocation's id has at most {MAX_NAME} characters")
    stream.heard_at = asyncio.get_running_loop().time()
    # The node keeps to the interval that it was last told, which may be longer than the next.
    before = stream.ttl
    if message.sequence:
        stream.ttl = context.heartbeats.next_ttl()
    ttl = stream.leader_ttl = max(before, stream.ttl)
    if message.reports:
        context.heartbeats.add(stream.node_id, ttl).add_done_callback(stream.end_if_undelivered)
        await _report(context.store, stream, message.reports)
    else:
        await context.heartbeats.send(stream.node_id, ttl)
    if stream.offers:
        await stream.offers.take(message)
        if message.complete:
            await stream.offers.finish()
            raise UnavailableError("the restored servers have this node's allocations; reconnect")
    else:
        stream.answer_for([each.id for each in message.unlisted])
    if message.sequence:
        stream.acknowledge(message.sequence)


async def _report(store: Store, stream: NodeStream, reports: tuple[AllocationReport, ...]) -> None:
    report = ReportAllocations(stream.node_id, reports)
    await store.write(ReportAsHolder(report, stream.instance) if store.state.level >= 2 else report)


@duplex(nodes.ANSWER)
async def answer(
    context: Context, frames: AsyncIterator[AnswerFrame]
) -> AsyncGenerator[NodeCall, None]:
    first = await first_of(frames)
    async with aclosing(context.relay.answer(first.call_id, frames)) as inputs:
        async for frame in inputs:
            yield frame
