"""Real sockets, files and threads."""

import asyncio
import random
import socket
from contextlib import nullcontext

import grpc
import pytest

from steppe_model.errors import DeniedError
from steppe_server.raft.config import RaftConfig
from steppe_server.raft.interface import MAX_COMMAND_BYTES
from steppe_server.raft.node import RaftNode
from steppe_server.raft.storage.disk import FileDisk
from steppe_server.raft.transport.grpc_network import SERVICE, GrpcNetwork
from tests.server.raft.ledger import Ledger
from tests.support.waiting import eventually


class Server:
    def __init__(self, path):
        self.path, self.node = path, None
        # Bound but not listening: it holds the port while the server is down.
        self.socket = socket.socket()
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self.socket.bind(("127.0.0.1", 0))
        self.port = self.socket.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"

    async def start(self, admit=nullcontext, **settings):
        network, self.ledger = GrpcNetwork(admit=admit), Ledger()
        self.grpc = grpc.aio.server(options=[("grpc.max_receive_message_length", 64 << 20)])
        self.grpc.add_generic_rpc_handlers([network.handler()])
        self.grpc.add_insecure_port(self.address)
        config = RaftConfig(self.path.name, self.address, leader_wait_s=30, **settings)
        self.node = RaftNode(config, self.ledger, FileDisk(self.path), network, random.Random())
        await self.node.start()
        await self.grpc.start()

    async def stop(self):
        if self.node:
            await self.node.stop()
            await self.grpc.stop(None)
            assert self.node.replica.failure is None
            self.node = None


@pytest.fixture
async def servers(tmp_path):
    made = [Server(tmp_path / name) for name in "abc"]
    yield made
    for server in made:
        await server.stop()
        server.socket.close()


async def start_three(servers, **settings):
    join = (f"localhost:{servers[0].port}",)  # spelt differently, and only one of the three
    for server in servers:
        await server.start(bootstrap_expect=3, retry_join=join, **settings)


async def test_one_server_keeps_its_writes_and_identity_across_a_restart(servers):
    server = servers[0]
    await server.start()
    identity = server.node.me.id
    await server.node.propose(b"kept")
    await server.stop()
    await server.start()
    await server.node.read_barrier()
    assert list(server.ledger.entries) == [b"kept"]
    assert server.node.leader.id == identity


async def test_three_servers_agree_and_outlive_their_leader(servers):
    await start_three(servers)
    await asyncio.gather(*(server.node.propose(server.address.encode()) for server in servers))
    leader = await eventually(
        lambda: next((each for each in servers if each.node.leader == each.node.me), None),
        "a leader",
    )
    await leader.stop()
    await next(each for each in servers if each.node).node.propose(b"after")
    await leader.start(bootstrap_expect=3)
    for server in servers:
        await server.node.read_barrier()
        assert len(server.ledger.entries) == 4
        assert server.ledger.entries == servers[0].ledger.entries


async def test_the_largest_command_replicates_and_a_late_server_gets_it_by_snapshot(servers):
    await start_three(servers, snapshot_after_bytes=1 << 20, trailing_bytes=0)
    await servers[2].node.propose(b"first")
    late = servers[2].node.me.id
    await servers[2].stop()

    def is_missed():
        """Until then, the leader would keep its log for the late one."""
        engines = (each.node.replica.engine for each in servers[:2])
        return any(each.leads and late not in each.responsive() for each in engines)

    await eventually(is_missed, "the leader to miss the third server")
    large = random.Random(1).randbytes(MAX_COMMAND_BYTES)
    await servers[0].node.propose(large)
    for server in servers[:2]:
        await eventually(lambda s=server: s.node.replica.log.first_index > 3, "a trimmed log")
    await servers[2].start(bootstrap_expect=3)
    await servers[2].node.read_barrier()
    assert list(servers[2].ledger.entries) == [b"first", large]


async def test_frames_that_are_not_messages_change_nothing(servers):
    server = servers[0]
    await server.start()
    await server.node.propose(b"before")
    frames = [b"\x80\x04N.", b"\xc1", b"\x96\x01\xa0\xa0\xa0\xa0\x91\x91\xa3Ack", b""]
    async with grpc.aio.insecure_channel(
        server.address, [("grpc.enable_http_proxy", 0)]
    ) as channel:
        call = channel.stream_stream(f"/{SERVICE}/Stream")(iter(frames))
        assert [answer async for answer in call] == [b""]  # the ping behind them is answered
    await server.node.propose(b"after")
    assert list(server.ledger.entries) == [b"before", b"after"]


async def test_a_caller_that_is_not_admitted_is_refused(servers):
    def refuse(context):
        raise DeniedError("not a server")

    await servers[0].start(admit=refuse)
    options = [("grpc.enable_http_proxy", 0)]
    async with grpc.aio.insecure_channel(servers[0].address, options) as channel:
        call = channel.stream_stream(f"/{SERVICE}/Stream")()
        assert await call.code() == grpc.StatusCode.PERMISSION_DENIED
