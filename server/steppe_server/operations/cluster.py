"""Members, snapshots, settings and garbage collection."""

import asyncio
import io
from collections.abc import AsyncGenerator, AsyncIterator, Sequence

from steppe_fsm.codec import snapshot
from steppe_fsm.commands import AdoptNodes, SetSchedulerConfig
from steppe_fsm.handlers.gc import COLLECTABLE
from steppe_fsm.store.state import SCHEDULER_KEY, State
from steppe_model.api import cluster
from steppe_model.api.common import DeleteRequest, Empty, Read, Written
from steppe_model.errors import (
    ConflictError,
    InvalidError,
    NotFoundError,
    SteppeError,
    quoted,
    suggestion,
)
from steppe_model.ids import is_uuid
from steppe_model.state.cluster import Server
from steppe_server.leader.gc import collect_garbage
from steppe_server.operations.registry import Context, duplex, feed, unary
from steppe_server.pacing import yield_to_loop
from steppe_server.raft.interface import Member
from steppe_server.raft.storage import snapshot_file

ALGORITHMS = ("binpack", "spread")
PROBE_S = 1.0


@unary(cluster.STATUS)
async def status(context: Context, request: cluster.StatusRequest) -> cluster.ClusterStatus:
    consensus = context.store.consensus
    leader, members = consensus.leader, consensus.members

    async def is_alive(member: Member) -> bool:
        if member.id == consensus.me.id:
            return True
        if not request.probe:
            return False
        try:
            async with asyncio.timeout(PROBE_S):
                answer = await context.peer(member.address).call(
                    cluster.STATUS, cluster.StatusRequest()
                )
        except (TimeoutError, SteppeError):
            return False
        return answer.server_id == member.id

    alive = await asyncio.gather(*map(is_alive, members))
    servers = (
        Server(m.id, m.name, m.address, m.voter, bool(leader and leader.id == m.id), lives, m.tags)
        for m, lives in zip(members, alive, strict=True)
    )
    return cluster.ClusterStatus(
        consensus.me.id,
        leader.address if leader else "",
        tuple(servers),
        context.config.acl_enabled,
        context.store.state.index,
    )


@unary(cluster.METRICS)
async def metrics(context: Context, request: Empty) -> cluster.MetricsText:
    return cluster.MetricsText(context.metrics.text())


async def _member_id(context: Context, label: str) -> str:
    consensus = context.store.consensus
    await consensus.read_barrier()
    return find_member(consensus.members, label).id


def find_member(members: Sequence[Member], label: str) -> Member:
    found = [each for each in members if label in (each.id, each.name, each.address)]
    if not found:
        hint = suggestion(label, (each.name for each in members))
        raise NotFoundError(f'no server has the id, name or address "{label}"{hint}')
    if len(found) > 1:
        ids = ", ".join(each.id for each in found)
        raise InvalidError(f'"{label}" names several servers; give one id: {ids}')
    return found[0]


@unary(cluster.REMOVE_SERVER)
async def remove_server(context: Context, request: DeleteRequest) -> Written:
    await context.store.consensus.remove_member(await _member_id(context, request.id))
    return Written(context.store.state.index)


@unary(cluster.TRANSFER)
async def transfer(context: Context, request: cluster.TransferRequest) -> Written:
    member_id = await _member_id(context, request.id) if request.id else ""
    await context.store.consensus.transfer_leadership(member_id)
    return Written(context.store.state.index)


@feed(cluster.SAVE)
async def save(context: Context, request: Read) -> AsyncGenerator[cluster.SnapshotChunk, None]:
    if not request.stale:
        await context.store.consensus.read_barrier()
    for chunk in context.store.consensus.save_snapshot():
        yield cluster.SnapshotChunk(chunk)
        await yield_to_loop()


@duplex(cluster.RESTORE)
async def restore(
    context: Context, chunks: AsyncIterator[cluster.SnapshotChunk]
) -> AsyncGenerator[Written, None]:
    content, without_keys = bytearray(), False
    async for chunk in chunks:
        content += chunk.data
        without_keys |= chunk.without_keys
        if len(content) > cluster.MAX_SNAPSHOT_BYTES:
            raise InvalidError(f"a snapshot has at most {cluster.MAX_SNAPSHOT_BYTES >> 30} GiB")
    whole = bytes(content)
    if not without_keys:
        context.keys.check_restorable(await asyncio.to_thread(_variables_in, whole))
    await context.store.restore(whole)
    yield Written(context.store.state.index)


def _variables_in(content: bytes) -> State:
    with snapshot_file.refusing_damage("The file"):
        parts = snapshot_file.Reader(io.BytesIO(content), "The file").parts()
        return snapshot.load(parts, only=("variables", "keys"))


@unary(cluster.ADOPT_NODES)
async def adopt_nodes(context: Context, request: cluster.AdoptNodesRequest) -> Written:
    if not is_uuid(request.id):
        raise InvalidError(f"{quoted(request.id)} is not a cluster id; a refused node logs its own")
    return await context.store.write(AdoptNodes(request.id), request.request_id)


@unary(cluster.GET_SCHEDULER)
async def get_scheduler(context: Context, request: Read) -> cluster.SchedulerConfigResponse:
    store = context.store
    index = await store.row_ready(request, store.state.settings, SCHEDULER_KEY)
    return cluster.SchedulerConfigResponse(store.state.scheduler_config, index)


@unary(cluster.SET_SCHEDULER)
async def set_scheduler(context: Context, request: cluster.SetSchedulerConfigRequest) -> Written:
    if (name := request.config.algorithm) not in ALGORITHMS:
        raise InvalidError(f'"{name}" is not a scheduler algorithm; use binpack or spread')
    return await context.store.write(SetSchedulerConfig.of(request), request.request_id)


@unary(cluster.COLLECT)
async def collect_now(context: Context, request: Empty) -> Written:
    store = context.store
    await store.consensus.read_barrier()
    if store.state.cluster.restore:
        raise ConflictError("nothing is collected while a restore waits for the nodes; try later")
    await collect_garbage(store, dict.fromkeys(COLLECTABLE, store.now()), store.write)
    return Written(store.state.index)
