"""Names and records, as `dig` sees them."""

import pytest

from steppe_model.api import namespaces
from tests.server.dns.conftest import offer, resolving, shop
from tests.support.dig import needs_dig
from tests.support.records import open_namespace

pytestmark = needs_dig

ONE, TWO = "1 1 80 0a000001.addr.steppe.", "1 1 81 0a000002.addr.steppe."


async def test_addresses_of_passing_instances_over_udp_and_tcp(server, resolver):
    failing = shop("10.0.0.3", passing=False)
    both = shop("10.0.0.1"), shop("10.0.0.1", 81)
    await offer(server, *both, shop("10.0.0.2"), shop("fd00::1"), failing)
    for transport in ("+notcp", "+tcp"):
        reply = await resolver.dig(f"shop.service.steppe A {transport}")
        assert (reply.flags, reply.data) == (["qr", "aa", "rd"], ["10.0.0.1", "10.0.0.2"])
        assert reply.answer[0][:4] == ["shop.service.steppe.", "1", "IN", "A"]
        assert (await resolver.dig(f"shop.service.steppe AAAA {transport}")).data == ["fd00::1"]


async def test_srv_targets_come_with_their_addresses_and_resolve(server, resolver):
    await offer(
        server, shop("10.0.0.1"), shop("10.0.0.1", 81), shop("fd00::1"), shop("10.0.0.9", 0)
    )
    reply = await resolver.dig("shop.service.steppe SRV")
    six = "fd000000000000000000000000000001.addr.steppe."
    assert reply.data == [ONE, f"1 1 80 {six}", "1 1 81 0a000001.addr.steppe."]
    expected = [("0a000001.addr.steppe.", "A", "10.0.0.1"), (six, "AAAA", "fd00::1")]
    assert sorted((each[0], *each[3:]) for each in reply.additional) == expected
    for name, kind, address in expected:
        assert (await resolver.dig(f"{name} {kind}")).data == [address]


async def test_tags_namespaces_and_datacenters(server, resolver):
    await server.add_node("far", datacenter="West")
    await server.api.call(namespaces.PUT, open_namespace("Team"))
    await offer(server, shop("10.0.0.1", 80, "Blue", "v1.2"), datacenters=("dc1",))
    await offer(server, shop("10.0.0.2", 81), job="far", datacenters=("West",))
    await offer(server, shop("10.0.0.3", name="Shop"), namespace="Team", datacenters=("dc1",))
    three = "1 1 80 0a000003.addr.steppe."
    expected = {
        "shop.service": [ONE, TWO],
        "sHoP.SERVICE": [ONE, TWO],
        "blue.shop.service": [ONE],
        "v1.2.shop.service": [ONE],
        "_shop._tcp.service": [ONE, TWO],
        "_shop._tcp": [ONE, TWO],
        "_shop._blue.service": [ONE],
        "shop.service.west": [TWO],
        "shop.service.west.dc": [TWO],
        "shop.service.default.ns": [ONE, TWO],
        "shop.service.team.ns": [three],
        "_shop._tcp.service.team.ns.dc1.dc": [three],
        "shop.service.dc1.dc.team.ns": [three],
        "shop.service.team.ns.west.dc": [],
        "blue.shop.service.west": [],
    }
    assert {it: (await resolver.dig(f"{it}.steppe SRV")).data for it in expected} == expected


@pytest.mark.parametrize("name", ["service", "ns", "dc", "addr"])
async def test_a_service_may_be_named_like_a_part_of_a_name(server, resolver, name):
    await offer(server, shop("10.0.0.1", 80, name, name=name))
    for each in (f"{name}.service", f"{name}.{name}.service", f"{name}.service.default.ns"):
        assert (await resolver.dig(f"{each}.steppe SRV")).data == [ONE]


async def test_of_two_spellings_the_one_in_lower_case_answers(server, resolver):
    await server.api.call(namespaces.PUT, open_namespace("Default"))
    await offer(server, shop("10.0.0.1"), shop("10.0.0.2", name="Shop"))
    await offer(server, shop("10.0.0.3"), namespace="Default")
    assert (await resolver.dig("Shop.service.Default.ns.steppe")).data == ["10.0.0.1"]


async def test_a_name_that_does_not_exist_differs_from_one_with_no_such_record(server, resolver):
    await offer(server, shop("10.0.0.1", 80, "v1.2"), shop("10.0.0.2", name="sick", passing=False))
    no_data = [
        *(f"shop.service.steppe {kind}" for kind in ("AAAA", "TXT", "HTTPS", "SOA")),
        *(f"{name}.steppe" for name in ("service", "ns", "team.ns", "service.team.ns", "addr")),
        *(f"{name}.steppe" for name in ("dc1", "service.dc1", "_tcp.service", "2.shop.service")),
        "0a000001.addr.steppe AAAA",
        "steppe A",
    ]
    absent = ["nobody.service", "sick.service", "red.shop.service", "shop.service.nowhere.ns"]
    absent += ["a.b", "0a0001.addr", r"\255\000.service", r"shop.service.\255.ns", "*.service"]
    expected = dict.fromkeys(no_data, "NOERROR") | {f"{it}.steppe": "NXDOMAIN" for it in absent}
    for question, status in expected.items():
        reply = await resolver.dig(f"{question} +noidnin +noidnout")
        assert (reply.status, reply.answer, "aa" in reply.flags) == (status, [], True), question
        ((zone, ttl, _, kind, *_, negative_ttl),) = reply.authority
        assert (zone, ttl, kind, negative_ttl) == ("steppe.", "1", "SOA", "1")


async def test_an_address_that_is_a_host_name(server, resolver):
    await offer(server, shop("db.example.com"), shop("not a name"), shop("a..b"), shop(""))
    assert (await resolver.dig("shop.service.steppe SRV")).data == ["1 1 80 db.example.com."]
    (record,) = (await resolver.dig("shop.service.steppe A")).answer
    assert record[3:] == ["CNAME", "db.example.com."]


async def test_each_instance_comes_first_at_times(server, resolver):
    await offer(server, shop("10.0.0.1"), shop("10.0.0.2"))
    firsts = set()
    for _ in range(60):
        firsts.add((await resolver.dig("shop.service.steppe")).answer[0][4])
        if len(firsts) == 2:
            break
    assert firsts == {"10.0.0.1", "10.0.0.2"}


async def test_a_long_answer_is_cut_to_what_the_caller_takes(server, resolver):
    await offer(server, *(shop(f"10.0.0.{n}") for n in range(200)))
    for option, most in (("+noedns", 512), ("+bufsize=700", 700), ("+bufsize=4096", 1232)):
        for kind in ("A", "SRV"):
            reply = await resolver.dig(f"shop.service.steppe {kind} {option} +ignore")
            assert "tc" in reply.flags
            assert most - 40 < reply.size <= most
    reply = await resolver.dig("shop.service.steppe SRV")
    assert "retrying in TCP mode" in reply.text
    assert (len(set(reply.data)), len(reply.additional)) == (200, 200)


async def test_addresses_that_do_not_fit_beside_their_srv_records_truncate_nothing(
    server, resolver
):
    await offer(server, *(shop(f"10.0.0.{n}") for n in range(10)))
    reply = await resolver.dig("shop.service.steppe SRV +noedns +ignore")
    assert ("tc" in reply.flags, len(reply.answer)) == (False, 10)
    assert len(reply.additional) < 10


async def test_an_answer_over_tcp_has_a_limit_and_is_never_marked_as_truncated(server):
    await offer(server, *(shop(f"fd00::{n:x}") for n in range(1500)))
    async with resolving(server.api, domain="services.example.com") as resolver:
        reply = await resolver.dig("shop.service.services.example.com AAAA +tcp")
        assert len(reply.answer) == 1000
        reply = await resolver.dig("shop.service.services.example.com SRV +tcp")
        assert "tc" not in reply.flags
        assert 800 < len(reply.answer) < 1000


async def test_what_is_not_served_is_refused_and_nothing_is_forwarded(resolver):
    expected = {
        "example.com": "REFUSED",
        "-x 10.0.0.1": "REFUSED",
        "shop.service.notsteppe": "REFUSED",
        "version.steppe CH TXT": "REFUSED",
        "steppe SOA +opcode=update": "NOTIMP",
        "steppe SOA +edns=1 +noednsnegotiation": "BADVERS",
        "+header-only": "FORMERR",
    }
    for question, status in expected.items():
        reply = await resolver.dig(question)
        assert (reply.status, reply.answer, "ra" in reply.flags) == (status, [], False), question


async def test_another_domain_ttl_and_address(server):
    await offer(server, shop("10.0.0.1"))
    hosts = "127.0.0.1", "127.0.0.2"
    async with resolving(server.api, hosts=hosts, domain="Consul.", ttl_s=0) as resolver:
        for host in hosts:
            reply = await resolver.dig("shop.service.consul", host=host)
            assert reply.answer == [["shop.service.consul.", "0", "IN", "A", "10.0.0.1"]]
        (name_server,) = (await resolver.dig("consul NS")).data
        assert (await resolver.dig(name_server)).data == ["127.0.0.1"]
        assert (await resolver.dig("shop.service.steppe")).status == "REFUSED"
