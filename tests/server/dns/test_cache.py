"""How recent an answer is, with a leader, without one, and with no server."""

import asyncio

import pytest

from steppe_cli.agent.file import DnsBlock
from steppe_fsm.handlers.handovers import DISCOVERY_TIME
from steppe_model.base import SECOND
from steppe_model.spec.shutdown import DEFAULT_SHUTDOWN_DELAY
from steppe_server.dns import cache
from steppe_server.dns.cache import ServiceCache
from tests.server.dns.conftest import offer, resolving, shop
from tests.support.dig import needs_dig
from tests.support.servers import running_server, running_servers
from tests.support.waiting import eventually

pytestmark = needs_dig

SHOP = "shop.service.steppe"


@pytest.fixture
def always_reading(monkeypatch):
    monkeypatch.setattr(cache, "FRESH_S", 0)


async def test_answers_follow_the_checks(server, resolver):
    assert (await resolver.dig(SHOP)).status == "NXDOMAIN"
    await offer(server, shop("10.0.0.1"), shop("10.0.0.2"))
    await resolver.until(SHOP, "NOERROR", ["10.0.0.1", "10.0.0.2"])
    await offer(server, shop("10.0.0.1", passing=False), shop("10.0.0.2"))
    await resolver.until(SHOP, "NOERROR", ["10.0.0.2"])
    await offer(server)
    await resolver.until(SHOP, "NXDOMAIN")


def test_caches_have_forgotten_an_instance_before_it_stops_and_found_its_replacement():
    oldest = cache.FRESH_S * SECOND + DnsBlock().ttl
    assert oldest < min(DEFAULT_SHUTDOWN_DELAY, DISCOVERY_TIME)


async def test_many_queries_share_one_read(server, monkeypatch):
    monkeypatch.setattr(cache, "LEADER_WAIT_S", 60)
    await offer(server, shop("10.0.0.1"))
    services = ServiceCache(server.remote)
    entries = await asyncio.gather(*(services.get(("default", "shop")) for _ in range(50)))
    assert len({id(each) for each in entries}) == len(entries[0].instances) == 1


@pytest.mark.parametrize("through", ["api", "remote"])
async def test_a_server_without_a_leader_answers_but_claims_no_absence(tmp_path, through):
    async with running_servers(tmp_path, 3) as (last, *others):
        await last.add_node()
        await offer(last, shop("10.0.0.1"))
        for each in others:
            await each.stop()
        await eventually(lambda: last.api.store.consensus.leader is None, "the loss of the leader")
        async with resolving(getattr(last, through)) as resolver:
            assert (await resolver.dig(SHOP)).data == ["10.0.0.1"]
            assert (await resolver.dig("other.service.steppe")).status == "SERVFAIL"


async def test_with_no_server_the_last_answer_stands(server, always_reading, monkeypatch):
    monkeypatch.setattr(cache, "MAX_SERVICES", 2)
    await offer(server, shop("10.0.0.1"), shop("10.0.0.2", name="other"))
    async with resolving(server.remote) as resolver:
        assert (await resolver.dig(SHOP)).data == ["10.0.0.1"]
        for number in range(3):
            assert (await resolver.dig(f"typo{number}.service.steppe")).status == "NXDOMAIN"
        await server.server.stop()
        server.stopped = True
        assert (await resolver.dig(SHOP)).data == ["10.0.0.1"]
        assert (await resolver.dig("other.service.steppe")).status == "SERVFAIL"
        assert (await resolver.dig("typo0.service.steppe")).status == "SERVFAIL"
    await server.remote.close()


async def test_a_replica_that_is_behind_does_not_take_an_answer_back(tmp_path, always_reading):
    key = "default", "shop"
    async with (
        running_server(tmp_path / "ahead") as ahead,
        running_servers(tmp_path / "behind", 2) as (behind, other),
    ):
        await behind.add_node()
        await offer(behind, shop("10.0.0.1"))
        await other.stop()
        await ahead.add_node()
        while ahead.state.index <= behind.state.index:
            await offer(ahead, shop("10.0.0.1"))
        await offer(ahead, shop("10.0.0.2"))
        await eventually(lambda: behind.api.store.consensus.leader is None, "no leader")
        services = ServiceCache(ahead.api)
        await services.get(key)
        services.api = behind.api
        assert [str(each.host) for each in (await services.get(key)).instances] == ["10.0.0.2"]
        await services.close()
