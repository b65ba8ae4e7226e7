"""Long lists over real gRPC."""

import asyncio

import pytest

from steppe_model.api import allocations
from steppe_model.api.common import Read
from steppe_model.base import MILLISECOND
from steppe_model.errors import OverloadedError
from steppe_server import pacing
from steppe_server.rpc import services
from steppe_wire import bridge, pages, remote
from tests.support.records import make_job, make_task
from tests.support.servers import running_server
from tests.support.waiting import eventually

COUNT = 300
EVERYTHING = allocations.ListAllocationsRequest()


@pytest.fixture
async def server(tmp_path):
    async with running_server(tmp_path) as running:
        for number in range(COUNT // 10):
            await running.add_node(f"node{number}")
        await running.submit(make_job(count=COUNT, task=make_task(cpu=10, memory_mb=10)))
        await eventually(lambda: len(running.state.allocs) == COUNT, "the allocations")
        yield running


async def test_a_long_answer_is_encoded_over_many_turns_of_the_loop(server, monkeypatch):
    encode, rows_in_turn = bridge.encode, [0]

    def counting(record):
        rows_in_turn[-1] += len(getattr(record, "allocations", ()))
        return encode(record)

    monkeypatch.setattr(bridge, "encode", counting)
    monkeypatch.setattr(pacing, "TURN_S", 1e-9)
    monkeypatch.setattr(remote, "LONG_REPLY_BYTES", 0)
    asking = asyncio.create_task(server.remote.call(allocations.LIST, EVERYTHING))
    while not asking.done():
        rows_in_turn.append(0)
        await asyncio.sleep(0)
    assert asking.result() == await server.api.call(allocations.LIST, EVERYTHING)
    assert (sum(rows_in_turn), max(rows_in_turn)) == (COUNT, bridge.PIECE_ROWS)


async def test_a_list_too_long_for_a_message_is_refused_but_comes_in_pages(server, monkeypatch):
    monkeypatch.setattr(services, "MAX_MESSAGE_BYTES", 30_000)
    with pytest.raises(OverloadedError, match="ask for pages"):
        await server.remote.call(allocations.LIST, EVERYTHING)
    direct = await server.api.call(allocations.LIST, EVERYTHING)
    paged = await pages.await_whole(server.remote, allocations.LIST, EVERYTHING)
    assert (paged.allocations, paged.node_names) == (direct.allocations, direct.node_names)
    assert (paged.index, paged.next_token) == (direct.index, "")
    monkeypatch.setattr(services, "MAX_MESSAGE_BYTES", 10)
    with pytest.raises(OverloadedError, match="ask for pages"):
        await pages.await_whole(server.remote, allocations.LIST, EVERYTHING)


async def test_only_the_first_page_waits_for_a_change(server, monkeypatch):
    monkeypatch.setattr(pages, "PAGE_ROWS", 100)
    call, asked = server.remote.call, []

    async def noting(method, request):
        asked.append(request.read)
        return await call(method, request)

    monkeypatch.setattr(server.remote, "call", noting)
    read = Read(server.state.index, MILLISECOND, stale=True)
    request = allocations.ListAllocationsRequest(read=read)
    await pages.await_whole(server.remote, allocations.LIST, request)
    assert asked == [read, Read(stale=True), Read(stale=True)]
