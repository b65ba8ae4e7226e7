"""Streams over real gRPC."""

import pytest

from steppe_model.api import nodes
from steppe_model.errors import NotFoundError
from steppe_model.node_calls import NodeCall
from tests.support.servers import running_server


async def test_a_stream_ends_as_the_server_said_even_while_input_is_being_written(tmp_path):
    async def frames():
        yield NodeCall(alloc_id="unknown")
        for _ in range(1000):
            yield NodeCall(stdin=b"x" * 1000)

    async with running_server(tmp_path) as server:
        for _ in range(100):
            with pytest.raises(NotFoundError):
                await anext(server.remote.duplex(nodes.CALL, frames()))
