"""Following the log of this server, of another, or of a node."""

from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

from msgspec.structs import replace

from steppe_fsm.store.lookup import find
from steppe_model.api import cluster
from steppe_model.api.cluster import LogLines, MonitorRequest
from steppe_model.errors import InvalidError, UnavailableError
from steppe_model.node_protocol.calls import Monitor, NodeCall
from steppe_model.state.node import LEVEL_ATTRIBUTE
from steppe_server.operations.cluster import find_member
from steppe_server.operations.registry import Context, feed
from steppe_server.raft.interface import Consensus, Member
from steppe_wire import agent_log


@feed(cluster.MONITOR)
def monitor(context: Context, request: MonitorRequest) -> AsyncGenerator[LogLines, None]:
    agent_log.check_level(request.level)
    if request.node_id and request.server_id:
        raise InvalidError("name a node or a server, not both")
    if request.node_id:
        return _node_log(context, request)
    consensus = context.store.consensus
    server = _server(consensus, request.server_id)
    if server.id == consensus.me.id:
        return _own_log(context, request)
    caller = context.caller
    origin = replace(caller.origin, role=caller.role or "")
    peer = context.peer(server.address).acting_as(caller.token, origin)
    return peer.feed(cluster.MONITOR, replace(request, server_id=""))


def _server(consensus: Consensus, label: str) -> Member:
    if not label:
        return consensus.me
    if label != "leader":
        return find_member(consensus.members, label)
    if consensus.leader is None:
        raise UnavailableError("the cluster has no leader")
    return consensus.leader


async def _own_log(context: Context, request: MonitorRequest) -> AsyncGenerator[LogLines, None]:
    agent = {"server": context.store.consensus.me.name}
    batches = agent_log.follow(request.level, agent, lambda: context.identity.rights.is_management)
    async with aclosing(batches):
        async for lines in batches:
            yield LogLines(lines)


async def _no_input() -> AsyncIterator[NodeCall]:
    frame: NodeCall
    for frame in ():
        yield frame


async def _node_log(context: Context, request: MonitorRequest) -> AsyncGenerator[LogLines, None]:
    node = find(context.store.state.nodes, request.node_id, "node")
    if LEVEL_ATTRIBUTE not in node.facts.attributes:
        raise InvalidError(f"node {node.id} runs the first release, which cannot send its log")
    call = NodeCall(node.id, monitor=Monitor(request.level))
    async with aclosing(context.relay.call(call, _no_input(), context.caller)) as replies:
        async for reply in replies:
            yield LogLines(reply.log_lines)
    raise UnavailableError(f"node {node.id} ended its log")
