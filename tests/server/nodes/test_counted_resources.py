"""What the servers store of a node's counted resources."""

import pytest
from msgspec.structs import replace

from steppe_model.api import nodes
from steppe_model.errors import InvalidError
from tests.scheduler.gpus import LICENCES
from tests.server.scripted_node import registration
from tests.server.state.test_levels import mixed_servers
from tests.support.servers import running_server


def with_devices(*devices):
    plain = registration(instance="")
    return replace(plain, facts=replace(plain.facts, devices=devices))


async def test_at_level_1_the_node_is_let_in_with_one_unit(tmp_path, monkeypatch):
    async with mixed_servers(tmp_path, monkeypatch) as (server, _):
        await server.remote.call(nodes.REGISTER, with_devices(LICENCES))
        assert server.state.level == 1
        assert server.state.nodes["node"].facts.device_thousandths() == {"matlab": 1000}


async def test_a_malformed_one_is_refused(tmp_path):
    async with running_server(tmp_path) as server:
        for fields in ({"count": -1}, {"count": 2**62}, {"ids": ("a", "b")}, {"type": "gpu"}):
            with pytest.raises(InvalidError, match="a counted resource has one id"):
                await server.remote.call(nodes.REGISTER, with_devices(replace(LICENCES, **fields)))
        assert not server.state.nodes
